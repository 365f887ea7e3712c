"""Every stack through gdbserver, from connect to detach, over a link with and without latency.

gdb and lldb take minutes over the slow link, so they get one turn there and are cut off at
$STACKD_BENCH_LIMIT seconds (120 by default). $STACKD_BENCH_THREADS lists the thread counts."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Optional, Sequence

from harness import STACKD, Program, Word, compile_program, functions
from measure import require
from peers import BACKTRACES
from stubs import Network, hiding, with_own_libraries

LIMIT = float(os.environ.get("STACKD_BENCH_LIMIT", 120))
THREAD_COUNTS = [int(word) for word in os.environ.get("STACKD_BENCH_THREADS", "1 64 1000").split()]
DEPTH = 30


def command_of(tool: str, address: str, program: Path, has_files: bool) -> list[Word]:
    if tool == "stackd":
        return [STACKD, "dump", "--json", "--remote", address]
    if tool == "gdb":
        return ["gdb", "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                "-ex", "set sysroot " + ("/" if has_files else "target:"),
                "-ex", f"target remote {address}", "-ex", BACKTRACES, "-ex", "detach"]
    # With gdbserver's own list, lldb finds no libraries, and stops at each thread's first frame.
    return ["lldb-19", "--batch", "--no-lldbinit", *([program] if has_files else []),
            "-O", "settings set plugin.process.gdb-remote.use-libraries-svr4 false",
            "-o", f"gdb-remote {address}", "-o", "thread backtrace all", "-o", "detach"]


def step_count(tool: str, output: str) -> int:
    """How many of the program's own frames a tool has named."""
    if tool != "stackd":
        return sum(" step_" in line or "`step_" in line for line in output.splitlines()
                   if "#" in line and "[inlined]" not in line)
    return sum(str(name).startswith("step_")
               for thread in json.loads(output)["processes"][0]["threads"]
               for name in functions(thread))


def time_once(tool: str, program: Path, target: Program, latency_ms: int,
              hidden: Sequence[Word]) -> tuple[Optional[float], int, int]:
    """The seconds, or None if cut off; the round trips; and the frames that were named."""
    with Network() as network:
        address, relay = network.relay(network.gdbserver(target.pid), latency_ms)
        words = [*network.prefix, *hiding(*hidden), *command_of(tool, address, program, not hidden)]
        start = time.perf_counter()
        try:
            output = subprocess.run([str(word) for word in words], capture_output=True, text=True,
                                    errors="replace", timeout=LIMIT).stdout
        except subprocess.TimeoutExpired:
            return None, 0, 0
        return time.perf_counter() - start, int(relay.read_line()), step_count(tool, output)


def compare(program: Path, target: Program, steps: int, latency_ms: int, hidden: Sequence[Word],
            rounds: int) -> None:
    turns: dict[str, list[tuple[Optional[float], int, int]]] = {"stackd": [], "gdb": [], "lldb": []}
    for turn in range(rounds):
        for tool, results in turns.items():
            if turn == 0 or (results[0][0] or LIMIT) < 3:
                results.append(time_once(tool, program, target, latency_ms, hidden))
    require(all(result[2] == steps for result in turns["stackd"]), "stackd missed frames")
    medians = {tool: statistics.median(result[0] or LIMIT for result in results)
               for tool, results in turns.items()}
    for tool, ((seconds, round_trips, found), *_) in turns.items():
        detail = f"{round_trips:6} round trips, {found} of {steps} frames named"
        ratio = medians[tool] / medians["stackd"]
        print(f"  {tool:8} {medians[tool] * 1000:10.0f} ms {ratio:8.1f}x",
              detail if seconds else "or more: cut off", flush=True)


def run(directory: Path, rounds: int) -> None:
    files = directory / "files"
    environment = with_own_libraries(compile_program("parked.c", directory / "parked"), files)
    hidings: list[list[Word]] = [[], [files, "/usr/lib/debug"]]
    for thread_count in THREAD_COUNTS:
        with Program(files / "parked", thread_count, DEPTH, env=environment) as target:
            for latency_ms in (0, 20):
                for hidden in hidings:
                    print(f"\nRemote: {thread_count} threads, {latency_ms} ms,",
                          "no local files" if hidden else "local files")
                    compare(files / "parked", target, thread_count * DEPTH, latency_ms, hidden,
                            rounds)
