// What the tests share. tests/integration/test_node.py builds the programs, and runs each test file.
'use strict';

const assert = require('node:assert/strict');
const { spawn, execFileSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const readline = require('node:readline');
const { DebugClient } = require('@vscode/debugadapter-testsupport');

const PATIENCE_MS = 30000;
const given = JSON.parse(process.env.STACKD_TEST_FILES);

async function until(condition, what) {
  for (const deadline = Date.now() + PATIENCE_MS; ; ) {
    const value = await condition();
    if (value) return value;
    assert(Date.now() < deadline, `gave up waiting for ${what}`);
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
}

/** A field of /proc/PID/status, or undefined once the process has gone. */
function status(pid, field) {
  try {
    return fs.readFileSync(`/proc/${pid}/status`, 'utf8').split(`\n${field}:`)[1].trim().split(/\s/)[0];
  } catch {
    return undefined;
  }
}

const hasEnded = (pid) => [undefined, 'Z'].includes(status(pid, 'State'));
const isFree = (pid) => status(pid, 'State') === 'S' && status(pid, 'TracerPid') === '0';
const tids = (pid) => fs.readdirSync(`/proc/${pid}/task`).map(Number).sort((a, b) => a - b);

/** Starts a program that ends with the test, and waits until it is ready and blocked. */
async function start(t, program, ...words) {
  const child = spawn(program, words.map(String), { stdio: ['pipe', 'pipe', 'inherit'] });
  t.after(() => child.kill('SIGKILL'));
  await once(readline.createInterface(child.stdout), 'line');
  await until(() => tids(child.pid).every((tid) => status(tid, 'State') === 'S'), 'it to block');
  return child;
}

function dump(...words) {
  const text = execFileSync(given.stackd, ['dump', '--json', ...words.map(String)], { maxBuffer: 1 << 28 });
  return JSON.parse(text).processes[0];
}

/** Microsoft's client, with the events kept so that none is missed. */
class Editor extends DebugClient {
  constructor(t, command = [given.stackd, 'dap']) {
    super(command[0], command[1], 'stackd');
    this.defaultTimeout = PATIENCE_MS;
    this.events = [];
    for (const name of ['stopped', 'exited', 'terminated', 'output', 'process', 'capabilities']) {
      this.on(name, (event) => this.events.push(event));
    }
    this.adapter = spawn(command[0], command.slice(1));
    this.complaints = '';
    this.adapter.stderr.on('data', (data) => (this.complaints += data));
    this.adapter.stdin.on('error', () => {});
    this.ended = once(this.adapter, 'close');
    this.connect(this.adapter.stdout, this.adapter.stdin);
    // A sanitizer's report fails the test here.
    t.after(async () => {
      this.adapter.stdin.end();
      const [code, signal] = await this.ended;
      assert.deepEqual([signal === 'SIGKILL' ? 0 : code, this.complaints], [0, '']);
    });
  }

  async begin(request, settings, dialect = {}) {
    await Promise.all([
      this.waitForEvent('initialized'),
      this.initializeRequest({ adapterID: 'stackd', ...dialect }),
    ]);
    await this.send(request, { name: 'a test', type: 'stackd', request, ...settings });
    await this.configurationDoneRequest();
    this.pid = (await this.next('process')).systemProcessId;
    return this;
  }

  async ask(command, parameters) {
    return (await this.send(command, parameters)).body;
  }

  /** Takes the earliest event of this name, and returns its body. */
  async next(name) {
    const event = await until(() => this.events.find((item) => item.event === name), name);
    this.events.splice(this.events.indexOf(event), 1);
    return event.body;
  }

  output(category) {
    const bodies = this.events.filter((item) => item.event === 'output').map((item) => item.body);
    return bodies.filter((body) => body.category === category).map((body) => body.output).join('');
  }

  async pause(threadId = this.pid) {
    await this.pauseRequest({ threadId });
    return this.next('stopped');
  }

  async frames(threadId, range = {}) {
    return (await this.ask('stackTrace', { threadId, ...range })).stackFrames;
  }

  async registers(frame) {
    const { scopes } = await this.ask('scopes', { frameId: frame.id });
    const { variables } = await this.ask('variables', { variablesReference: scopes[0].variablesReference });
    return Object.fromEntries(variables.map(({ name, value }) => [name, value]));
  }
}

const attach = (t, settings, dialect) => new Editor(t).begin('attach', settings, dialect);
const launch = (t, settings) => new Editor(t).begin('launch', settings);
const sourceLine = (frame) => fs.readFileSync(frame.source.path, 'utf8').split('\n')[frame.line - 1];

module.exports = { Editor, attach, dump, given, hasEnded, isFree, launch, sourceLine, start, status, tids, until };
