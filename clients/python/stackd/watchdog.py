"""Times tests from another process, since one that hangs in C code may never give up the GIL.

It runs as a script. Each line of its input replaces the last: a test's limit, or null."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Optional

INTERRUPT = signal.SIGRTMAX - 3  # SIGALRM and SIGUSR1 belong to tests, and to other plugins.
INTERRUPT_COUNT = 2  # The second is for clean-up that hangs in its turn.
GRACE_SECONDS = 2.5
DUMP_SECONDS = 120


class Watchdog:
    def __init__(self, pid: int, python_stacks: int, dump_command: list[str]) -> None:
        self.pid = pid
        self.pidfd = os.pidfd_open(pid)
        self.python_stacks = python_stacks
        self.dump_command = dump_command

    def hears_within(self, seconds: Optional[float]) -> bool:
        ready = select.select([0, self.pidfd], [], [], seconds)[0]
        if self.pidfd in ready:
            sys.exit()
        return bool(ready)

    def dump(self, *options: str, messages: int = subprocess.STDOUT) -> bytes:
        try:
            return subprocess.run([*self.dump_command, *options, "--tree", str(self.pid)],
                                  stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=messages,
                                  timeout=DUMP_SECONDS).stdout
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{error}\n".encode()

    def time_out(self, limit: Any) -> None:
        report = Path(limit["report"])
        stacks = self.dump()
        if self.hears_within(0):
            return
        report.write_bytes(stacks)
        for _ in range(INTERRUPT_COUNT):
            os.ftruncate(self.python_stacks, 0)
            signal.pidfd_send_signal(self.pidfd, INTERRUPT)
            if self.hears_within(GRACE_SECONDS):
                return
        last_words = b"\n".join([
            f"{limit['failure']}, and cannot be interrupted, so its process is killed.\n".encode(),
            os.pread(self.python_stacks, 1 << 20, 0), stacks])
        report.write_bytes(last_words)
        with contextlib.suppress(OSError):
            sys.stderr.buffer.write(b"\n\n" + last_words)
            sys.stderr.flush()
        self.kill_tree()

    def kill_tree(self) -> None:
        """A child that stayed would keep a CI job's output open."""
        tree = self.dump("--json", "--symbols=none", "--max-frames=1", messages=subprocess.DEVNULL)
        with contextlib.suppress(ValueError):
            for process in reversed(json.loads(tree)["processes"]):
                with contextlib.suppress(OSError):
                    os.kill(process["pid"], signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, signal.SIGKILL)

    def watch(self) -> None:
        limit = None
        with open(0, "rb", buffering=0) as lines:
            while True:
                if limit and not self.hears_within(limit["seconds"]):
                    self.time_out(limit)
                self.hears_within(None)
                if not (line := lines.readline()):
                    return
                limit = json.loads(line)


def main() -> None:
    watchdog = Watchdog(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
    # As a child, it would be in every report, and in the way of a test's own `os.wait`.
    if child := os.fork():
        print(child, flush=True)
    else:
        watchdog.watch()


if __name__ == "__main__":
    main()
