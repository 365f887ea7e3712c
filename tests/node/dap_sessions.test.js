'use strict';

const assert = require('node:assert/strict');
const { spawn, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { Editor, attach, given, hasEnded, isFree, launch, sourceLine, start, status, until } = require('./editor');

const shell = (t, script, settings) => launch(t, { program: 'sh', args: ['-c', script], ...settings });

const endings = {
  disconnect: (editor) => editor.disconnectRequest({}),
  'the death of the editor': (editor) => [editor.adapter.stdout.destroy(), editor.adapter.stdin.destroy()],
  SIGTERM: (editor) => editor.adapter.kill('SIGTERM'),
  SIGKILL: (editor) => editor.adapter.kill('SIGKILL'),
};

async function expectFault(editor) {
  const { threadId, ...stop } = await editor.next('stopped');
  const [top] = await editor.frames(threadId, { levels: 1 });
  assert.match(sourceLine(top), /\*bad_pointer = 1/);
  assert.deepEqual([stop.reason, stop.text, stop.allThreadsStopped], ['exception', 'SIGSEGV', true]);
  const { exceptionId, description, breakMode } = await editor.ask('exceptionInfo', { threadId });
  assert.deepEqual([exceptionId, breakMode], ['SIGSEGV', 'unhandled']);
  return { threadId, description };
}

async function expectDeath(editor, threadId) {
  await editor.continueRequest({ threadId });
  assert.deepEqual(await editor.next('exited'), { exitCode: 139 });
  await editor.next('terminated');
  assert.match(editor.output('console'), /ended by SIGSEGV/);
  assert(!editor.events.some(({ event }) => event === 'stopped'));
}

async function gdbserver(t, pid, port) {
  const stub = spawn('gdbserver', ['--once', '--attach', `127.0.0.1:${port}`, String(pid)]);
  t.after(() => stub.kill('SIGKILL'));
  let said = '';
  stub.stderr.on('data', (data) => (said += data));
  await until(() => said.includes('Listening'), 'gdbserver');
  return { stub, remote: `127.0.0.1:${port}` };
}

for (const [name, end] of Object.entries(endings)) {
  test(`${name} leaves an attached process running`, async (t) => {
    const { pid } = await start(t, given.crashing);
    const editor = await attach(t, { pid: ` ${pid}`, stopOnEntry: true });
    assert.equal((await editor.next('stopped')).threadId, pid);
    assert.equal(status(pid, 'State'), 't');
    await end(editor);
    await editor.ended;
    await until(() => isFree(pid), 'it to run on');
  });

  test(`${name} ends a launched program and its children`, async (t) => {
    const editor = await shell(t, 'sleep 300 & echo $!; wait');
    const child = Number(await until(() => editor.output('stdout'), 'a pid'));
    await editor.pause();
    await end(editor);
    await until(() => hasEnded(editor.pid) && hasEnded(child), 'them to end');
  });
}

test('an attached process is never ended', async (t) => {
  const { pid } = await start(t, given.crashing);
  const editor = await attach(t, { pid });
  assert.deepEqual(await editor.next('capabilities'), { capabilities: { supportTerminateDebuggee: false } });
  await editor.disconnectRequest({ terminateDebuggee: true });
  await editor.ended;
  await until(() => isFree(pid), 'it to run on');
  assert.match(editor.output('console'), /left running/);
});

test('a launched program that is spared can go on writing', async (t) => {
  const cwd = fs.mkdtempSync(path.join(given.directory, 'spared'));
  const editor = await shell(t, 'until [ -e go ]; do sleep 0.01; done; seq 99999 && seq 99999 >&2 && touch done', { cwd });
  await editor.pause();
  await editor.disconnectRequest({ terminateDebuggee: false });
  await editor.ended;
  fs.writeFileSync(path.join(cwd, 'go'), '');
  await until(() => fs.existsSync(path.join(cwd, 'done')), 'it to finish');
});

test('a program gets its arguments, directory and environment, and nothing of the adapter', async (t) => {
  const script = 'printf "%s|" "$0" "$1" "$PWD" "$WORD"; cat; ulimit -n; grep -E "Sig(Blk|Ign)" /proc/self/status; ls -1 /proc/$$/fd; exit 7';
  const editor = new Editor(t, ['prlimit', '--nofile=300:', given.stackd, 'dap']);
  await editor.begin('launch', { program: 'bash', args: ['-c', script, 'a "b"', '$é'], cwd: given.directory, env: { WORD: 'x y' } });
  assert.deepEqual(await editor.next('exited'), { exitCode: 7 });
  assert.equal(editor.output('stdout'), `a "b"|$é|${given.directory}|x y|300\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n0\n1\n2\n`);
  await editor.next('terminated');
  assert.deepEqual(await editor.ask('threads'), { threads: [] });
});

test('all output comes before the exit, as whole characters', async (t) => {
  const editor = await shell(t, 'yes é€😀 | head -n 50000; yes €é | head -n 50000 >&2; printf "a\\0b\\377"');
  await editor.next('terminated');
  assert(editor.output('stdout') === `${'é€😀\n'.repeat(50000)}a\ufffdb\ufffd`);
  assert(editor.output('stderr') === '€é\n'.repeat(50000));
  assert.equal(editor.events.at(-1).event, 'exited');
});

test('a launched program stops at its crash, with its output so far', async (t) => {
  const editor = await launch(t, {
    program: 'crashing', cwd: path.dirname(given.crashing), args: ['ids', 'fault'], env: { WORD: 'last' },
  });
  const { threadId, description } = await expectFault(editor);
  assert.equal(description, 'SIGSEGV at address 0x1234');
  assert.match(editor.output('stdout'), / last\n$/);
  await expectDeath(editor, threadId);
});

test('an attached process stops in the thread that crashed', async (t) => {
  const program = await start(t, given.crashing);
  const editor = await attach(t, { pid: program.pid });
  program.stdin.write('faulter\n');
  const { threadId } = await expectFault(editor);
  assert.notEqual(threadId, program.pid);
  await assert.rejects(editor.ask('exceptionInfo', { threadId: program.pid }), /has not crashed/);
  await expectDeath(editor, threadId);
});

test('without catch, a process is traced only while it is paused', async (t) => {
  const program = await start(t, given.crashing);
  const editor = await attach(t, { pid: program.pid, catch: false });
  assert(isFree(program.pid));
  await editor.pause();
  await editor.continueRequest({ threadId: program.pid });
  await until(() => isFree(program.pid), 'it to run on');
  await editor.pause();
  program.kill('SIGKILL');
  await editor.next('terminated');
});

test('a program that is run without debugging is not traced, and dies of its crash', async (t) => {
  const editor = await shell(t, 'grep TracerPid /proc/$$/status; kill -SEGV $$', { noDebug: true });
  assert.deepEqual(await editor.next('exited'), { exitCode: 139 });
  assert.equal(editor.output('stdout'), 'TracerPid:\t0\n');
});

test('a program that cannot be traced still pauses, and its exit is told', async (t) => {
  const editor = await launch(t, { program: given.sanitized, args: ['deadlock'] });
  await until(() => editor.output('stdout').includes('hung'), 'it to hang');
  await editor.pause();
  assert((await editor.frames(editor.pid)).some((frame) => frame.name === 'main'));
  await editor.continueRequest({ threadId: editor.pid });
  process.kill(editor.pid, 'SIGTERM');
  assert.deepEqual(await editor.next('exited'), { exitCode: 143 });
});

test('a process that a signal has stopped is shown, and left stopped', async (t) => {
  const program = await start(t, given.crashing);
  program.kill('SIGSTOP');
  await until(() => status(program.pid, 'State') === 'T', 'it to stop');
  const editor = await attach(t, { pid: program.pid });
  assert.equal((await editor.pause()).reason, 'pause');
  assert((await editor.frames(program.pid)).some((frame) => frame.name === 'main'));
  await editor.disconnectRequest({});
  await until(() => status(program.pid, 'State') === 'T', 'it to be left stopped');
});

test('a pause that races with a crash never hides it', async (t) => {
  for (let round = 0; round < 8; round++) {
    const program = await start(t, given.crashing);
    const editor = await attach(t, { pid: program.pid });
    program.stdin.write('fault\n');
    while ((await editor.pause()).reason !== 'exception') {
      await editor.continueRequest({ threadId: program.pid });
    }
    assert.equal((await editor.frames(program.pid))[0].name, 'fault');
  }
});

test('a core opens at its crash, and cannot continue', async (t) => {
  const editor = await attach(t, { core: given.core });
  const { threadId } = await expectFault(editor);
  await assert.rejects(editor.continueRequest({ threadId }), /cannot be resumed/);
  await expectFault(editor);
});

test('a remote process pauses, continues and stops at its crash', async (t) => {
  const program = await start(t, given.crashing);
  const editor = await attach(t, { remote: (await gdbserver(t, program.pid, 2001)).remote });
  assert.equal((await editor.next('stopped')).threadId, program.pid);
  await editor.continueRequest({ threadId: program.pid });
  await editor.pause();
  assert((await editor.frames(program.pid)).some((frame) => frame.name === 'main'));
  await editor.continueRequest({ threadId: program.pid });
  program.stdin.write('fault\n');
  await expectDeath(editor, (await expectFault(editor)).threadId);
});

test('a remote process runs on when the editor dies', async (t) => {
  const { pid } = await start(t, given.crashing);
  const editor = await attach(t, { remote: (await gdbserver(t, pid, 2002)).remote });
  await editor.next('stopped');
  endings['the death of the editor'](editor);
  await until(() => isFree(pid), 'it to run on');
});

test('the loss of a stub ends the session, with the reason', async (t) => {
  const { pid } = await start(t, given.crashing);
  const { stub, remote } = await gdbserver(t, pid, 2003);
  const editor = await attach(t, { remote });
  stub.kill('SIGKILL');
  await editor.next('terminated');
  assert.match(editor.output('console'), /127\.0\.0\.1:2003/);
});

test('steps, breakpoints and expressions are refused, and the session goes on', async (t) => {
  const { pid } = await start(t, given.crashing);
  const editor = await attach(t, { pid });
  const { breakpoints } = await editor.ask('setBreakpoints', { source: { path: '/a.c' }, breakpoints: [{ line: 3 }, { line: 9 }] });
  assert.deepEqual(breakpoints.map(({ verified, line }) => [verified, line]), [[false, 3], [false, 9]]);
  assert.match(breakpoints[0].message, /does not set breakpoints/);
  await editor.setExceptionBreakpointsRequest({ filters: [] });
  await editor.pause();
  const frames = await editor.frames(pid);
  for (const command of ['next', 'stepIn', 'stepOut']) {
    await assert.rejects(editor.send(command, { threadId: pid }), /does not step/);
    assert.equal((await editor.next('stopped')).threadId, pid);
  }
  await assert.rejects(editor.evaluateRequest({ expression: '1' }), /does not evaluate/);
  await assert.rejects(editor.send('disassemble', {}), /does not support the request "disassemble"/);
  assert.deepEqual(await editor.frames(pid), frames);
  assert.equal(status(pid, 'State'), 't');
});

test('bad settings name their cause, and can be put right', async (t) => {
  const editor = new Editor(t);
  const script = path.join(given.directory, 'from windows');
  fs.writeFileSync(script, '#!/bin/sh\r\n', { mode: 0o755 });
  for (const [request, settings, message] of [
    ['attach', { processId: 5 }, /exactly one of "pid", "remote", "core"/],
    ['attach', { pid: 'five' }, /"pid" must be an integer/],
    ['attach', { pid: 2 ** 31 - 1 }, /there is no process/],
    ['attach', { core: '/nowhere' }, /\/nowhere/],
    ['launch', undefined, /needs "program"/],
    ['launch', { program: '/nowhere' }, /cannot run \/nowhere: No such file/],
    ['launch', { program: script }, /its interpreter is missing.*CRLF/],
    ['launch', { program: given.directory }, /Is a directory/],
    ['launch', { program: __filename }, /Permission denied/],
    ['launch', { program: 'true', cwd: '/nowhere' }, /"cwd": No such file/],
    ['launch', { program: 'true', env: { 'A=B': '' } }, /"A=B" in "env"/],
    ['launch', { program: 'true', args: 'a b' }, /"args" must be a list/],
    ['stackTrace', { threadId: 1 }, /there is no process/],
  ]) {
    await assert.rejects(editor.send(request, settings), message);
  }
  const { pid } = await start(t, given.crashing);
  await editor.begin('attach', { pid });
  await assert.rejects(editor.attachRequest({ pid }), /has a target/);
  editor.adapter.stdin.write('Content-Length: 2\r\n\r\n{]');
  await editor.pause();
  assert.match(editor.output('console'), /not valid JSON/);
});

test('input that is not DAP ends the adapter, with the reason', () => {
  for (const input of ['help\n', 'Content-Length: many\r\n\r\n']) {
    const result = spawnSync(given.stackd, ['dap'], { input, encoding: 'utf8' });
    assert.deepEqual([result.status, result.stdout], [1, '']);
    assert.match(result.stderr, /^stackd: expected a Content-Length header.*\n$/);
  }
});
