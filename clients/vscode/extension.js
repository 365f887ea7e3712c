'use strict';

const fs = require('fs');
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

function createDebugAdapterDescriptor(session) {
  const program = vscode.workspace.getConfiguration('stackd').get('path');
  const cwd = session.workspaceFolder?.uri.fsPath;
  return new vscode.DebugAdapterExecutable(program, ['dap'], { cwd });
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.commands.registerCommand('stackd.pickProcess', pickProcess),
    vscode.debug.registerDebugAdapterDescriptorFactory('stackd', { createDebugAdapterDescriptor }),
  );
};
