// The native protocol, through the library that VS Code's language clients use.
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const net = require('node:net');
const path = require('node:path');
const { test } = require('node:test');
const rpc = require('vscode-jsonrpc/node');
const { dump, given, start, status, tids } = require('./editor');

const transports = {
  async stdio(t) {
    const server = spawn(given.stackd, ['serve', '--stdio']);
    t.after(() => server.kill());
    return rpc.createMessageConnection(server.stdout, server.stdin);
  },
  async 'a Unix socket'(t) {
    const address = path.join(given.directory, `${Math.random()}.sock`);
    const server = spawn(given.stackd, ['serve', '--listen', `unix:${address}`]);
    t.after(() => server.kill());
    await once(server.stderr, 'data');
    const socket = net.connect(address);
    return rpc.createMessageConnection(socket, socket);
  },
};

for (const [name, connect] of Object.entries(transports)) {
  test(`requests, errors and cancellation over ${name}`, async (t) => {
    const { pid } = await start(t, given.parked, 8, 20);
    const connection = await connect(t);
    connection.listen();
    assert.equal((await connection.sendRequest('hello')).name, 'stackd');
    const { target } = await connection.sendRequest('attach', { pid });
    const threads = await Promise.all(tids(pid).map((tid) => connection.sendRequest('frames', { target, tid })));
    assert.deepEqual(threads.map(({ frames }) => frames), dump(pid).threads.map(({ frames }) => frames));
    await assert.rejects(connection.sendRequest('frames', { target, tid: 1 }),
      (error) => error instanceof rpc.ResponseError && error.code === -32004 && error.data.kind === 'noSuchThread');
    await assert.rejects(connection.sendRequest('é'), { code: rpc.ErrorCodes.MethodNotFound, message: /"é"/ });

    // The library sends $/cancelRequest, which must do no harm.
    const cancellation = new rpc.CancellationTokenSource();
    const wait = connection.sendRequest('wait', { target }, cancellation.token);
    cancellation.cancel();
    await connection.sendRequest('pause', { target });
    assert.deepEqual([await wait, status(pid, 'State')], [{ state: 'paused' }, 't']);
  });

  test(`notifications over ${name}`, async (t) => {
    const program = await start(t, given.crashing);
    const connection = await connect(t);
    const [stopped, exited] = ['stopped', 'exited'].map(
      (method) => new Promise((resolve) => connection.onNotification(method, resolve)));
    connection.listen();
    const { target } = await connection.sendRequest('attach', { pid: program.pid, catch: true });
    program.stdin.write('fault\n');
    assert.deepEqual(await stopped, { target, state: 'stopped', tid: program.pid, signal: 'SIGSEGV' });
    await connection.sendRequest('resume', { target });
    assert.deepEqual(await exited, { target, state: 'exited', signal: 'SIGSEGV' });
  });
}
