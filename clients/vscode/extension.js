'use strict';

const fs = require('fs');
const path = require('path');
const vscode = require('vscode');

function describeProcess(pid) {
  try {
    const command = fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim();
    return command ? [{ label: pid, description: command }] : []; // A kernel thread has none.
  } catch {
    return []; // It has exited.
  }
}

async function pickProcess() {
  const pids = fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  const choices = pids.sort((a, b) => b - a).flatMap(describeProcess);
  return (await vscode.window.showQuickPick(choices, { matchOnDescription: true }))?.label;
}

function isProgram(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

// Left to itself, VS Code gives up without a word on a name that is not in PATH.
function findProgram() {
  const name = vscode.workspace.getConfiguration('stackd').get('path');
  const folders = name.includes('/') ? [''] : (process.env.PATH ?? '').split(':');
  const program = folders.map((folder) => path.join(folder, name)).filter(path.isAbsolute).find(isProgram);
  if (!program) {
    throw new Error(`Cannot find the program "${name}". Put stackd in PATH, or set stackd.path to its full path.`);
  }
  return program;
}

function createDebugAdapterDescriptor(session) {
  const cwd = session.workspaceFolder?.uri.fsPath;
  return new vscode.DebugAdapterExecutable(findProgram(), ['dap'], { cwd });
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.commands.registerCommand('stackd.pickProcess', pickProcess),
    vscode.debug.registerDebugAdapterDescriptorFactory('stackd', { createDebugAdapterDescriptor }),
  );
};
