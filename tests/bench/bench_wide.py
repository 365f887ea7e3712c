"""Many kinds of program, each beside gdb and eu-stack. $STACKD_BENCH_ONLY picks some by name.

A peer is cut off at $STACKD_BENCH_LIMIT seconds (5 by default), and a slow tool gets few turns."""

import operator
import os
import re
import signal
import statistics
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, ContextManager, Optional

import subjects
from harness import STACKD, Client, Program, Server, Word, addresses, wait_until
from measure import request, require
from peers import eu_stack, gdb_command

LIMIT = float(os.environ.get("STACKD_BENCH_LIMIT", 5))
SECONDS_FOR_TURNS = 1.5
SUBJECTS: dict[str, Callable[[Path], ContextManager[Program]]] = {
    "C++ (Ceph)": subjects.ceph,
    "Rust": subjects.rust,
    "Go": subjects.go,
    "JVM": subjects.java,
    "PostgreSQL": subjects.postgres,
    "Frame pointers": lambda path: subjects.parked(path, 64, 30, "-fno-omit-frame-pointer"),
    "500 libraries, 20 on the stack": lambda path: subjects.libraries(path, 500, 20),
    "500 libraries, all on the stack": lambda path: subjects.libraries(path, 500, 500),
    "10,000 threads": lambda path: subjects.parked(path, 10_000, 30),
    "A million frames": lambda path: subjects.parked(path, 1, 1_000_000),
}


@dataclass
class Tool:
    words: list[Word]
    times: list[float] = field(default_factory=list)
    peak_mb: float = 0
    is_cut_off: bool = False

    def run(self, *prefix: Word) -> bytes:
        start = time.perf_counter()
        done = subprocess.run([str(word) for word in [*prefix, *self.words]],
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.times.append(time.perf_counter() - start)
        self.is_cut_off = done.returncode == 128 + signal.SIGKILL
        require(self.words[0] != STACKD or done.returncode == 0, f"stackd said {done.stderr!r}")
        return done.stderr

    def take_turn(self) -> None:
        """The first finds the peak. Its time counts only if the wrappers' share is negligible."""
        if not self.peak_mb:
            said = self.run("/usr/bin/time", "-f", "\n%M", "timeout", "--foreground", "-sKILL",
                            str(LIMIT))
            self.peak_mb = int(said.split()[-1]) / 1024
            self.times = [seconds for seconds in self.times if seconds > SECONDS_FOR_TURNS]
        if sum(self.times) < SECONDS_FOR_TURNS and not self.is_cut_off:
            self.run()


def agreeing_stacks(client: Client, target: int, pid: int) -> Optional[list[dict[int, list[int]]]]:
    """None while a runtime's own threads still move. Only the frames that both give are compared:
    eu-stack stops in generated code, and goes past the start of one of Go's threads."""
    ours = {thread["tid"]: addresses(thread)
            for thread in client.call("stacks", target=target, symbols="none")["threads"]}
    theirs = eu_stack(pid, check=False)
    agree = ours.keys() == theirs.keys() and all(
        stack and len(ours[tid]) >= len(stack) - 1 and all(map(operator.eq, ours[tid], stack))
        for tid, stack in theirs.items())
    return [ours, theirs] if agree else None


def measure(title: str, pid: int, server: Server, rounds: int) -> None:
    debug = subjects.DEBUG_DIRECTORY
    client = server.connect()
    target = client.attach(pid, debugDirs=[str(debug)])
    ours, theirs = wait_until(lambda: agreeing_stacks(client, target, pid),
                              f"stackd and eu-stack to find the same frames in {title}")
    print(f"\n{title}: {len(ours):,} threads, {sum(map(len, ours.values())):,} frames;"
          f" eu-stack finds {sum(map(len, theirs.values())):,}")
    warm = request("stackd stacks, warm", server, client, target=target)
    tools = {
        warm.name: Tool([]),
        "stackd dump": Tool([STACKD, "dump", "--debug-dir", debug, pid]),
        "eu-stack -s -i": Tool(["eu-stack", "-s", "-i", "-n", 0, "-p", pid,
                                f"--debuginfo-path=/usr/lib/debug:{debug}"]),
        "gdb -batch": Tool([*gdb_command(pid), "-batch", "-ex", "thread apply all bt",
                            "-iex", f"set debug-file-directory /usr/lib/debug:{debug}"]),
    }
    tools[warm.name].peak_mb = (warm.peak_kb() or 0) / 1024
    for _ in range(rounds):
        for tool in list(tools.values())[1:]:
            tool.take_turn()
            if tool.is_cut_off:
                os.kill(pid, signal.SIGCONT)
        warm.action()  # The peers have woken every thread.
        start = time.perf_counter()
        warm.action()
        tools[warm.name].times.append(time.perf_counter() - start)
    cold = statistics.median(tools["stackd dump"].times)
    for name, tool in tools.items():
        median = statistics.median(tool.times)
        print(f"  {name:44} {median * 1000:10.2f} ms {median / cold:8.2f}x {tool.peak_mb:8.1f} MB"
              " peak" + ", or more: cut off" * tool.is_cut_off, flush=True)


def run(directory: Path, rounds: int) -> None:
    for title, start in SUBJECTS.items():
        if re.search(os.environ.get("STACKD_BENCH_ONLY", ""), title):
            with start(directory) as program, Server(directory / "socket") as server:
                measure(title, program.wait_until_blocked().pid, server, rounds)
