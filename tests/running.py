"""What the tests of `stackd run` share."""

import json
import os
import pty
import select
import signal
import subprocess
from pathlib import Path
from typing import Any

from harness import PATIENCE, STACKD, Json, Word, thread_states


def stackd_run(*words: Word, **options: Any) -> "subprocess.CompletedProcess[str]":
    options = {"stdin": subprocess.DEVNULL, **options} if "input" not in options else options
    command = [str(word) for word in [STACKD, "run", "--timeout", PATIENCE, *words]]
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE,
                          start_new_session=True, **options)


def processes_in(report: Path) -> Json:
    return json.loads(report.read_text())["processes"]


def is_alive(pid: int) -> bool:
    try:
        return bool(set(thread_states(pid).values()) - {"Z", "X"})
    except (FileNotFoundError, ProcessLookupError):
        return False


class Terminal:
    """An interactive shell, with job control, on a pty."""

    def __init__(self) -> None:
        self.pid, self.master = pty.fork()
        if self.pid == 0:
            os.execvpe("bash", ["bash", "--norc", "--noediting", "+o", "history"],
                       {**os.environ, "PS1": "prompt> ", "LC_ALL": "C"})
        self.unread = b""
        self.expect("prompt> ")

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def expect(self, text: str) -> str:
        """Returns what came before the text."""
        while text.encode() not in self.unread:
            if not select.select([self.master], [], [], PATIENCE)[0]:
                raise TimeoutError(f"no {text!r} in {self.unread!r}")
            self.unread += os.read(self.master, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def close(self) -> None:
        os.kill(self.pid, signal.SIGHUP)
        os.close(self.master)
        os.waitpid(self.pid, 0)
