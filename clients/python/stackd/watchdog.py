"""Times tests from another process, since one that hangs in C code may never give up the GIL.

It runs as a script. Each line of its input replaces the last: a test's limit, or null."""

import contextlib
import json
import math
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

INTERRUPT = signal.SIGRTMAX - 3  # SIGALRM and SIGUSR1 belong to tests, and to other plugins.
INTERRUPT_COUNT = 2  # The second is for clean-up that hangs in its turn.
GRACE_SECONDS = 2.5
DUMP_SECONDS = 120


class Watchdog:
    def __init__(self, pid: int, python_stacks: int, dump_command: list[str]) -> None:
        self.pid = pid
        self.stat = os.open(f"/proc/{pid}/stat", os.O_RDONLY)  # Some Pythons have no pidfd_open.
        self.python_stacks = python_stacks
        self.dump_command = dump_command

    def leave_if_it_has_ended(self) -> None:
        """The end of the input is not enough, as a forked child may hold it open."""
        if os.pread(self.stat, 4096, 0).rpartition(b") ")[2].startswith(b"Z"):
            sys.exit()

    def hears_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            left = max(deadline - time.monotonic(), 0)
            has_heard = bool(select.select([0], [], [], min(left, 1))[0])
            self.leave_if_it_has_ended()
            if has_heard or not left:
                return has_heard

    def dump(self, *options: str) -> tuple[bytes, bytes]:
        """Its output, and its messages."""
        try:
            done = subprocess.run([*self.dump_command, *options, "--tree", str(self.pid)],
                                  stdin=subprocess.DEVNULL, capture_output=True,
                                  timeout=DUMP_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            return b"", f"{error}\n".encode()
        return done.stdout, done.stderr

    def time_out(self, limit: Any) -> None:
        report = Path(limit["report"])
        stacks = b"\n".join(self.dump())
        if self.hears_within(0):
            return
        report.write_bytes(stacks)
        for _ in range(INTERRUPT_COUNT):
            os.ftruncate(self.python_stacks, os.lseek(self.python_stacks, 0, os.SEEK_SET))
            os.kill(self.pid, INTERRUPT)
            if self.hears_within(GRACE_SECONDS):
                return
        last_words = b"\n".join([
            f"{limit['failure']}, and cannot be interrupted, so its process is killed.\n".encode(),
            os.pread(self.python_stacks, 1 << 20, 0), stacks])
        if limit["is_worker"]:
            report.write_bytes(last_words)
        else:
            shutil.rmtree(report.parent)
        with contextlib.suppress(OSError):
            sys.stderr.buffer.write(b"\n\n" + last_words)
            sys.stderr.flush()
        self.kill_tree()

    def kill_tree(self) -> None:
        """A child that stayed would keep a CI job's output open."""
        tree = self.dump("--json", "--symbols=none", "--max-frames=1")[0]
        with contextlib.suppress(ValueError):
            for process in reversed(json.loads(tree)["processes"]):
                with contextlib.suppress(OSError):
                    os.kill(process["pid"], signal.SIGKILL)
        self.leave_if_it_has_ended()
        os.kill(self.pid, signal.SIGKILL)

    def watch(self) -> None:
        limit = None
        with open(0, "rb", buffering=0) as lines:
            while True:
                if limit and not self.hears_within(limit["seconds"]):
                    self.time_out(limit)
                self.hears_within(math.inf)
                if not (line := lines.readline()):
                    return
                limit = json.loads(line)


def main() -> None:
    watchdog = Watchdog(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
    # As a child, it would be in every report, and in the way of a test's own `os.wait`.
    if child := os.fork():
        print(child, flush=True)
    else:
        with contextlib.suppress(ProcessLookupError):
            watchdog.watch()


if __name__ == "__main__":
    main()
