'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const { attach, dump, given, launch, sourceLine, start, tids } = require('./editor');

const pcs = (frames) => frames.map((frame) => frame.instructionPointerReference);
const named = (frames, name) => frames.find((frame) => frame.name.split(' ')[0] === name);

async function pausedWorker(t, program, depth, settings, dialect) {
  const { pid } = await start(t, program, 1, depth);
  const editor = await attach(t, { pid, ...settings }, dialect);
  const tid = tids(pid).find((id) => id !== pid);
  assert.deepEqual(await editor.pause(tid), { reason: 'pause', threadId: tid, allThreadsStopped: true });
  return { editor, pid, tid };
}

test('every thread has the frames of a dump, with ids of their own', async (t) => {
  const { pid } = await start(t, given.parked, 5, 40);
  const expected = dump(pid).threads;
  const editor = await attach(t, { pid });
  await editor.pause();
  const { threads } = await editor.ask('threads');
  assert.deepEqual(threads, tids(pid).map((id) => ({ id, name: `parked (${id})` })));
  const ids = [];
  for (const thread of expected) {
    const { stackFrames, totalFrames } = await editor.ask('stackTrace', { threadId: thread.tid });
    assert.deepEqual(pcs(stackFrames), thread.frames.map((frame) => frame.pc));
    assert.deepEqual(stackFrames.map((frame) => frame.name.split(' ')[0]), thread.frames.map((frame) => frame.function));
    assert.equal(totalFrames, thread.frames.length);
    ids.push(...stackFrames.map((frame) => frame.id));
  }
  assert.equal(new Set(ids).size, ids.length);
  await assert.rejects(editor.frames(1), /has no thread 1;/);
});

test('a stack of 100,000 frames comes a page at a time, and none is hidden', async (t) => {
  const { editor, pid, tid } = await pausedWorker(t, given.parked, 50000);
  const expected = dump('--max-frames', 200000, pid).threads.find((thread) => thread.tid === tid).frames;
  assert(expected.length > 100000);
  const first = await editor.ask('stackTrace', { threadId: tid, startFrame: 0, levels: 20 });
  assert(first.totalFrames > 20 && first.totalFrames < 1000, 'the whole stack was walked');
  const frames = first.stackFrames;
  for (let total = first.totalFrames; frames.length < total; ) {
    const levels = frames.length < 200 ? 20 : 1999;
    const page = await editor.ask('stackTrace', { threadId: tid, startFrame: frames.length, levels });
    assert(page.stackFrames.length > 0);
    frames.push(...page.stackFrames);
    total = page.totalFrames;
  }
  assert.deepEqual(pcs(frames), expected.map((frame) => frame.pc));
  assert.deepEqual(await editor.ask('stackTrace', { threadId: tid, startFrame: 200000, levels: 5 }),
    { totalFrames: expected.length, stackFrames: [] });
});

test('a frame id holds until the process resumes, and no longer', async (t) => {
  const { editor, tid } = await pausedWorker(t, given.parked, 30);
  const [frame] = await editor.frames(tid, { startFrame: 3, levels: 1 });
  const registers = await editor.registers(frame);
  assert.deepEqual((await editor.frames(tid))[3], frame);
  await editor.pause(tid);
  assert.deepEqual(await editor.registers(frame), registers);
  await editor.continueRequest({ threadId: tid });
  await assert.rejects(editor.frames(tid), /pause it first/);
  await editor.pause(tid);
  await editor.frames(tid);
  await assert.rejects(editor.registers(frame), /lasts until the process resumes/);
});

test('a debug file that arrives during a stop shifts no frame', async (t) => {
  const directory = fs.mkdtempSync(path.join(given.directory, 'late'));
  const program = path.join(directory, 'program');
  execFileSync('objcopy', ['--strip-debug', given.parked, program]);
  const { editor, pid, tid } = await pausedWorker(t, program, 100, { debugDirs: [directory] });
  const expected = dump(pid).threads.find((thread) => thread.tid === tid).frames;
  const first = await editor.frames(tid, { levels: 20 });
  const registers = await editor.registers(first[19]);
  execFileSync('objcopy', ['--only-keep-debug', given.parked, `${program}.debug`]);
  const rest = await editor.frames(tid, { startFrame: 20 });
  assert(named(rest, 'descend') && !named(first, 'descend'), 'only later pages have inlined calls');
  assert.deepEqual(await editor.registers(first[19]), registers);
  assert.deepEqual(pcs([...first, ...rest].filter((frame) => frame.name !== 'descend')), expected.map((frame) => frame.pc));
  const [inlined, holder] = rest;
  assert.deepEqual([(await editor.registers(inlined)).rsp, (await editor.registers(holder)).rsp], [expected[20].sp, expected[20].sp]);
});

test('frames from two walks that differ are never joined', async (t) => {
  const { editor, pid, tid } = await pausedWorker(t, given.parked, 100);
  const first = await editor.frames(tid, { levels: 20 });
  const slot = Number((await editor.registers(first[10])).rsp) - 8;
  const memory = fs.openSync(`/proc/${pid}/mem`, 'r+');
  fs.writeSync(memory, Buffer.alloc(8), 0, 8, slot);
  fs.closeSync(memory);
  const rest = await editor.frames(tid, { startFrame: 20 });
  assert.deepEqual(rest.map((frame) => frame.presentationHint), ['label']);
  assert.match(rest[0].name, /a new walk finds other frames/);
  await assert.rejects(editor.registers(first[19]), /a new walk finds other frames/);
});

test("a frame's registers are those that gdb recovers", async (t) => {
  const editor = await attach(t, { core: given.core });
  const { threadId } = await editor.next('stopped');
  const frames = await editor.frames(threadId);
  const registers = await editor.registers(named(frames, 'main'));
  const names = ['rip', 'rsp', 'rbx', 'rbp', 'r12', 'r15'];
  const text = execFileSync('gdb', ['-q', '-nx', '-batch', '-iex', 'set debuginfod enabled off', '-ex', 'frame function main',
    '-ex', `info registers ${names.join(' ')}`, given.crashing, given.core], { encoding: 'utf8', stdio: 'pipe' });
  for (const name of names) assert.equal(registers[name], text.match(`\n${name} +(\\w+)`)[1], name);
  assert('rax' in (await editor.registers(frames[0])) && !('rax' in registers));
});

test('a source opens at the call, in the numbering and path format of the editor', async (t) => {
  const plain = await pausedWorker(t, given.parked, 2);
  const frame = named(await plain.editor.frames(plain.tid), 'park');
  assert.deepEqual([frame.name, frame.source.name, frame.presentationHint], ['park', 'parked.c', undefined]);
  assert.equal(sourceLine(frame).slice(frame.column - 1), 'pause();');

  const copy = path.join(fs.mkdtempSync(path.join(given.directory, 'é #1 ')), 'parked.c');
  fs.copyFileSync(frame.source.path, copy);
  const sourceMap = { [path.dirname(frame.source.path)]: path.dirname(copy) };
  const { editor, tid } = await pausedWorker(t, given.parked, 2, { sourceMap },
    { linesStartAt1: false, columnsStartAt1: false, pathFormat: 'uri' });
  const { source, line, column } = named(await editor.frames(tid), 'park');
  assert.deepEqual([source.path, line, column], [pathToFileURL(copy).href, frame.line - 1, frame.column - 1]);
});

test('a frame whose source is not here is subdued, and names the file', async (t) => {
  const { editor, tid } = await pausedWorker(t, given.parked, 2, { sourceMap: { '/': '/nowhere' } });
  const frame = named(await editor.frames(tid), 'park');
  assert.match(frame.name, /^park at \/nowhere\/.*parked\.c:\d+$/);
  assert.deepEqual([frame.source, frame.line, frame.column, frame.presentationHint], [undefined, 0, 0, 'subtle']);
});

test('frames that no table led to are marked', async (t) => {
  const { editor, pid, tid } = await pausedWorker(t, given.tableless, 4);
  const expected = dump(pid).threads.find((thread) => thread.tid === tid).frames;
  const marks = (await editor.frames(tid)).map((frame) => frame.name.match(/ \[guessed: (\w+)\]$/)?.[1]);
  assert.deepEqual(marks, expected.map(({ method }) => (['context', 'cfi'].includes(method) ? undefined : method)));
  assert(marks.filter(Boolean).length >= 4);
});

test('a stack that ends early says so', async (t) => {
  const editor = await attach(t, { core: given.cutCore });
  const last = (await editor.frames((await editor.next('stopped')).threadId)).at(-1);
  assert.match(last.name, /^the stack ends early: cannot read the memory at 0x/);
  assert.equal(last.presentationHint, 'label');
  assert.deepEqual(await editor.ask('scopes', { frameId: last.id }), { scopes: [] });
  assert.match(editor.output('console'), /^stackd: .*core/);
});

test('a signal trampoline is marked', async (t) => {
  const editor = await launch(t, { program: given.crashing, args: ['reraise', 'fault'] });
  const frames = await editor.frames((await editor.next('stopped')).threadId);
  assert.equal(frames[frames.findIndex((frame) => frame.name.endsWith(' [signal]')) + 1].name, 'fault');
});

test('modules are those of the maps file, and memory is read up to a hole', async (t) => {
  const { editor, pid, tid } = await pausedWorker(t, given.parked, 2);
  const regions = fs.readFileSync(`/proc/${pid}/maps`, 'utf8').trim().split('\n').map((line) => line.replace('-', ' ').split(/ +/));
  const { modules, totalModules } = await editor.ask('modules');
  const { moduleId } = named(await editor.frames(tid), 'park');
  const program = modules.find((module) => module.id === moduleId);
  const base = `0x${regions.find((region) => region.at(-1) === given.parked)[0]}`;
  assert.deepEqual([program.path, program.addressRange.split('-')[0], program.symbolStatus],
    [given.parked, base, 'Names and lines']);
  assert.deepEqual(await editor.ask('modules', { startModule: 1, moduleCount: 2 }),
    { modules: modules.slice(1, 3), totalModules });
  assert.equal(totalModules, modules.length);

  const read = (offset, count) => editor.ask('readMemory', { memoryReference: base, offset, count });
  const at = (offset) => `0x${(BigInt(base) + BigInt(offset)).toString(16)}`;
  assert.deepEqual(await read(1, 3), { address: at(1), data: btoa('ELF') });
  assert.deepEqual(await read(-8, 12), { address: at(-8), unreadableBytes: 8 });
  const stackEnd = `0x${regions.find((region) => region.at(-1) === '[stack]')[1]}`;
  const { data, unreadableBytes } = await editor.ask('readMemory', { memoryReference: stackEnd, offset: -4, count: 10 });
  assert.deepEqual([atob(data).length, unreadableBytes], [4, 6]);
});
