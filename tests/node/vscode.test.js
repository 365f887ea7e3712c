'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const Module = require('node:module');
const path = require('node:path');
const { test } = require('node:test');
const { Editor, given, start } = require('./editor');
const manifest = require('../../clients/vscode/package.json');

const [contribution] = manifest.contributes.debuggers;
const samples = { string: '/nowhere', integer: 2 ** 31 - 1, boolean: true, array: ['a'], object: { a: 'b' } };

for (const [request, { properties }] of Object.entries(contribution.configurationAttributes)) {
  test(`the schema of ${request} has the names and types that the adapter takes`, async (t) => {
    const help = execFileSync(given.stackd, ['dap', '--help'], { encoding: 'utf8' });
    const names = help.match(`${request} takes: ([^.]*)`)[1].split(/,\s+/);
    assert.deepEqual(Object.keys(properties).sort(), names.sort());
    const editor = new Editor(t);
    for (const [name, { type }] of Object.entries(properties)) {
      for (const [sampleType, sample] of Object.entries(samples)) {
        // No request here is whole, so each fails: on the type, or later.
        const settings = { [name]: sampleType === 'string' && name === 'pid' ? `${samples.integer}` : sample };
        const failure = await editor.send(request, settings).then(assert.fail, (error) => error.message);
        assert.equal(!failure.includes(`"${name}" must be`), [type].flat().includes(sampleType), `${name}: ${failure}`);
      }
    }
  });
}

test('the extension picks a process and starts the adapter, given a stand-in for VS Code', async (t) => {
  const { pid } = await start(t, given.parked, 1, 1);
  const configuration = { 'stackd.path': given.stackd };
  const registered = {};
  const register = (name, value) => (registered[name] = value);
  const vscode = {
    commands: { registerCommand: register },
    debug: { registerDebugAdapterDescriptorFactory: register },
    window: { showQuickPick: async (items) => items.find((item) => item.description === `${given.parked} 1 1`) },
    workspace: { getConfiguration: (section) => ({ get: (key) => configuration[`${section}.${key}`] }) },
    DebugAdapterExecutable: function (command, args) {
      this.words = [command, ...args];
    },
  };
  const load = Module._load;
  Module._load = (name, ...rest) => (name === 'vscode' ? vscode : load(name, ...rest));
  require(`../../clients/vscode/${manifest.main}`).activate({ subscriptions: [] });

  const [settings] = contribution.initialConfigurations;
  const picked = await registered[contribution.variables[settings.pid.match(/command:(\w+)/)[1]]]();
  const { words } = registered[contribution.type].createDebugAdapterDescriptor({});
  const editor = await new Editor(t, words).begin(settings.request, { ...settings, pid: picked });
  assert.equal((await editor.next('stopped')).threadId, pid);

  const describe = () => registered[contribution.type].createDebugAdapterDescriptor({});
  const { PATH } = process.env;
  t.after(() => (process.env.PATH = PATH));
  configuration['stackd.path'] = 'stackd';
  process.env.PATH = `/nowhere:${path.dirname(given.stackd)}`;
  assert.equal(describe().words[0], given.stackd);
  process.env.PATH = '/nowhere';
  assert.throws(describe, /Cannot find the program "stackd".*stackd\.path/);
});
