"""How much sampling at 100 Hz slows a busy thread, by its own clock, beside 16 blocked ones."""

import os
import signal
import statistics
import subprocess
import time
from pathlib import Path
from typing import Optional

from harness import STACKD, Program, Word, compile_program
from measure import require

START_SECONDS = 0.4  # For each tool to get going before the work starts.


def time_work(program: Program, tool: Optional[list[Word]]) -> tuple[float, float]:
    """The seconds that the work took, and the share of a core that the tool used."""
    if not tool:
        time.sleep(START_SECONDS)
        return int(program.ask("work")) / 1e6, 0
    start = time.monotonic()
    process = subprocess.Popen([str(word) for word in tool], stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        time.sleep(START_SECONDS)
        seconds = int(program.ask("work")) / 1e6
        require(process.poll() is None, f"{tool[0]} ended early")
    finally:
        os.kill(process.pid, signal.SIGTERM)
        usage = os.wait4(process.pid, 0)[2]
        process.returncode = 0
    return seconds, (usage.ru_utime + usage.ru_stime) / (time.monotonic() - start)


def run(directory: Path, rounds: int) -> None:
    workload = compile_program("waits/workload.c", directory / "workload")
    measure_slowdowns("with a core to spare", workload, directory, rounds)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        measure_slowdowns("on the same core as the tool", workload, directory, rounds)
    finally:
        os.sched_setaffinity(0, cores)


def measure_slowdowns(title: str, workload: Path, directory: Path, rounds: int) -> None:
    with Program(workload, 16) as program:
        profile = directory / "profile"
        sample: list[Word] = [STACKD, "sample", "--duration", 0, program.pid]
        loop = f"trap exit TERM; while :; do eu-stack -p {program.pid}; sleep 0.01; done"
        tools: dict[str, Optional[list[Word]]] = {
            "nothing": None,
            "nothing again (the noise)": None,
            "stackd sample": [*sample, "-o", profile],
            "stackd sample --running": [*sample, "--running"],
            "stackd sample --stop": [*sample, "--stop"],
            "perf record --call-graph dwarf": [
                "perf", "record", "-N", "-B", "--no-bpf-event", "-F", 100, "-e", "cpu-clock",
                "--call-graph", "dwarf", "-o", directory / "perf.data", "-p", program.pid],
            "eu-stack in a loop, 10 ms apart": ["sh", "-c", loop],
        }
        results: dict[str, list[tuple[float, float]]] = {name: [] for name in tools}
        for _ in range(rounds):
            for name, tool in tools.items():
                results[name].append(time_work(program, tool))
        require(";sort_numbers;" in profile.read_text(), "the profile lacks the work")
    print(f"\nA busy thread sampled at 100 Hz, {title}: time, slowdown, and the tool's load")
    for name, pairs in results.items():
        ratio = statistics.median(pair[0] / alone[0]
                                  for pair, alone in zip(pairs, results["nothing"]))
        seconds, load = (statistics.median(values) for values in zip(*pairs))
        print(f"  {name:44} {seconds * 1000:10.2f} ms {ratio - 1:+8.1%} {load:8.1%} of a core")
