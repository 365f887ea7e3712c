"""A real Emacs in a terminal, with the settings that docs/editors.md gives."""

import os
import re

import pytest
from harness import (BUILD, PROGRAMS, ROOT, dump, functions, oldest_first, run, task_status,
                     thread_states, wait_until)


class Terminal:
    def __init__(self, directory):
        self.tmux = ["tmux", "-f", "/dev/null", "-S", directory / "tmux.sock"]

    def screen(self):
        return run(*self.tmux, "capture-pane", "-p")

    def wait_until(self, condition, what):
        try:
            return wait_until(condition, what)
        except TimeoutError as error:
            pytest.fail(f"{error}:\n{self.screen()}")

    def expect(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.screen()), pattern)

    def press(self, *keys):
        run(*self.tmux, "send-keys", *keys)

    def command(self, name):
        self.press("M-x")
        self.expect(r"\nM-x\s*(\[.*\]\s*)?$")  # A late message shows in brackets.
        self.press(name, "Enter")


@pytest.fixture
def emacs(cleanup, directory):
    settings = re.search("```elisp\n(.*?)```", (ROOT / "docs" / "editors.md").read_text(), re.S)[1]
    (directory / ".emacs").write_text(settings)
    terminal = Terminal(directory)
    # Compiling in the background would take up the machine, and hints would hide messages.
    (directory / ".emacs.d").mkdir()
    (directory / ".emacs.d" / "early-init.el").write_text(
        "(setq native-comp-deferred-compilation nil native-comp-jit-compilation nil"
        " suggest-key-bindings nil)")
    run(*terminal.tmux, "new-session", "-d", "-x", 160, "-y", 40, "emacs", "-nw", cwd=directory,
        env={**os.environ, "HOME": str(directory), "PATH": f"{BUILD}:{os.environ['PATH']}"})
    cleanup.callback(run, *terminal.tmux, "kill-server")
    terminal.expect("Welcome to GNU Emacs")
    return terminal


def test_emacs_attaches_pauses_and_opens_a_source(emacs, start, build):
    pid = start(build("parked.c"), 1, 3).wait_until_blocked().pid
    worker = next(tid for tid in thread_states(pid) if tid != pid)
    source = (PROGRAMS / "parked.c").read_text().splitlines()
    names = functions(oldest_first(dump(pid))[1])

    def open_frame(function, code):
        number = names.index(function) + 1
        emacs.command("dap-switch-stack-frame")
        emacs.expect("Select active frame:")
        emacs.press(f"{number}:", "Tab")
        emacs.expect(f"Select active frame: {number}: {function} ")
        emacs.press("Enter")
        line = next(index for index, text in enumerate(source, 1) if code in text)
        emacs.expect(rf"parked\.c .* L{line} ")
        assert code in emacs.screen()

    emacs.command("stackd-attach")
    emacs.expect("Process id:")
    emacs.press(str(pid), "Enter")
    emacs.wait_until(lambda: "0" not in task_status(pid, "TracerPid").values(), "the attach")
    emacs.command("dap-stop-thread")
    emacs.expect("Select active thread:")
    emacs.press(f"parked ({worker})", "Enter")
    # Later releases of dap-mode go on to the first frame that has a source.
    sign_of_stop = emacs.expect(rf"No source code for .*{names[0]}|parked\.c(?= .* L\d+ )")[0]
    assert set(thread_states(pid).values()) == {"t"}
    open_frame("park", "        pause();")

    emacs.command("dap-next")
    emacs.expect("stackd: there is no stepping")
    emacs.expect(re.escape(sign_of_stop))
    open_frame("descend", "return depth > 1 ?")

    emacs.command("dap-continue")
    emacs.wait_until(lambda: set(thread_states(pid).values()) == {"S"}, "the process to run")
    emacs.command("dap-disconnect")
    emacs.wait_until(lambda: set(task_status(pid, "TracerPid").values()) == {"0"}, "the detach")
