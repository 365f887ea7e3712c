"""How much sampling at 100 Hz slows a busy thread, by its own clock, beside 16 blocked ones.

A machine's speed drifts by more than the effect. So two twins take short turns at the same work,
one of them sampled, and the tool is stopped during the other's turn. One twin can be quicker by its
layout in memory alone, so each ratio is the mean of two, for which they swap parts."""

import contextlib
import math
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator

from harness import STACKD, Program, Word, compile_program
from measure import on_cores, require, slowdown

START_SECONDS = 0.1  # For a tool to get going.
PAIRS_PER_ROUND = 6
Tool = Callable[[int], list[Word]]


@contextlib.contextmanager
def started(words: list[Word]) -> Iterator[int]:
    with subprocess.Popen([str(word) for word in words], stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                          start_new_session=True) as process:
        try:
            time.sleep(START_SECONDS)
            yield process.pid
            require(process.poll() is None, f"{words[0]} ended early")
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGCONT)
                process.terminate()


def paired_turns(tool: Tool, sampled: Program, spared: Program) -> list[float]:
    with started(tool(sampled.pid)) as group:
        def turn(program: Program) -> int:
            os.killpg(group, signal.SIGCONT if program is sampled else signal.SIGSTOP)
            return int(program.ask("work"))

        turn(sampled)  # The tool reads the symbols once, however long it runs.
        orders = [(sampled, spared), (spared, sampled)] * (PAIRS_PER_ROUND // 2)
        pairs = [{program: turn(program) for program in order} for order in orders]
    return [pair[sampled] / pair[spared] for pair in pairs]


def measure(title: str, workload: Path, core: int, tools: dict[str, Tool], rounds: int) -> None:
    ratios: dict[str, list[float]] = {name: [] for name in tools}
    with Program(workload, 16) as one, Program(workload, 16) as other:
        for twin in (one, other):
            os.sched_setaffinity(twin.pid, {core})
        for _ in range(0, rounds, 2):
            for name, tool in tools.items():
                both_ways = zip(paired_turns(tool, one, other), paired_turns(tool, other, one))
                ratios[name] += [math.sqrt(first * second) for first, second in both_ways]
    print(f"\nSlowdown of a busy thread sampled at 100 Hz, {title}, with its 95% interval")
    for name, values in ratios.items():
        print(f"  {name:44} {slowdown(values)}", flush=True)


def run(directory: Path, rounds: int) -> None:
    workload = compile_program("waits/workload.c", directory / "workload")
    profile = directory / "profile"
    sample: list[Word] = [STACKD, "sample", "--duration", 0]
    tools: dict[str, Tool] = {
        "nothing (the noise)": lambda pid: ["sleep", "1h"],
        "stackd sample": lambda pid: [*sample, "-o", profile, pid],
        "stackd sample --running": lambda pid: [*sample, "--running", pid],
        "stackd sample --stop": lambda pid: [*sample, "--stop", pid],
        "eu-stack in a loop, 10 ms apart": lambda pid: [
            "sh", "-c", f"trap exit TERM; while :; do eu-stack -p {pid}; sleep 0.01; done"],
    }
    cores = os.sched_getaffinity(0)
    core = max(cores)
    require(len(cores) > 1, "it needs two cores")
    for title, place in [("with a core to spare", cores - {core}), ("on the tool's core", {core})]:
        with on_cores(place):
            measure(title, workload, core, tools, rounds)
        require(";sort_numbers;" in profile.read_text(), "the profile lacks the work")
