"""Times tools in turn, so that a noisy machine slows them all alike, and prints the table."""

import contextlib
import json
import math
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence

from harness import Client, Json, Server, Word


@dataclass
class Contender:
    name: str
    action: Callable[[], object]
    peak_kb: Callable[[], Optional[int]] = lambda: None
    repeats: int = 1  # Timings in each round, for an action that is too quick to time once.
    prepare: Callable[[], object] = lambda: None  # Before each action, and not timed.
    seconds: Optional[Callable[[], float]] = None  # After it: what counts in place of its time.

    def time(self) -> float:
        self.prepare()
        start = time.perf_counter()
        self.action()
        end = time.perf_counter()
        return self.seconds() if self.seconds else end - start


def command(name: str, *words: Word, **options: Any) -> Contender:
    """A program that is started afresh each time, with its output thrown away."""
    arguments = [str(word) for word in words]

    def run(*prefix: str) -> bytes:
        return bytes(subprocess.run([*prefix, *arguments], check=True, stdout=subprocess.DEVNULL,
                                    stderr=subprocess.PIPE, **options).stderr)

    # A child of this process would start with Python's own peak.
    return Contender(name, run, lambda: int(run("/usr/bin/time", "-f", "\n%M").split()[-1]))


def request(name: str, server: Server, client: Client, **parameters: Json) -> Contender:
    """`stacks`, timed from the request's first byte to the reply's last."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "stacks", "params": parameters}
    text = json.dumps(message).encode() + b"\n"
    buffer = bytearray(1 << 20)

    def ask() -> None:
        client.socket.sendall(text)
        while buffer[client.socket.recv_into(buffer) - 1] != ord("\n"):
            pass

    client.call("stacks", **parameters)
    return Contender(name, ask, lambda: resident_peak_kb(server.process.pid), repeats=10)


def resident_peak_kb(pid: int) -> int:
    """The peak memory of a process that is still running."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


@contextlib.contextmanager
def on_cores(cores: set[int]) -> Iterator[None]:
    """Confines this process, and those that it starts meanwhile."""
    earlier = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, earlier)


def compare(title: str, contenders: Sequence[Contender], rounds: int) -> dict[str, float]:
    """Prints a table, with ratios to the first contender. Returns each median in seconds."""
    times: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for contender in contenders:
        contender.time()
    for _ in range(rounds):
        for contender in contenders:
            times[contender.name] += [contender.time() for _ in range(contender.repeats)]
    medians = {name: statistics.median(values) for name, values in times.items()}
    print(f"\n{title}")
    for contender in contenders:
        median = medians[contender.name]
        peak = contender.peak_kb()
        print(f"  {contender.name:44} {median * 1000:10.2f} ms"
              f" {median / medians[contenders[0].name]:8.1f}x"
              + (f" {peak / 1024:8.1f} MB peak" if peak else ""), flush=True)
    return medians


def slowdown(ratios: Sequence[float]) -> str:
    """The median of paired turns, and the range that holds the true one with 95% confidence. That
    comes from ranks alone, so it assumes nothing about the shape of the noise."""
    ordered = sorted(ratios)
    rank = max(0, math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))) - 1)
    return (f"{statistics.median(ordered) - 1:+7.1%}"
            f" ({ordered[rank] - 1:+.1%} to {ordered[-1 - rank] - 1:+.1%}, {len(ordered)} ratios)")


def require(condition: bool, failure: str) -> None:
    """For the check that the tools gave the same answer."""
    if not condition:
        raise SystemExit(f"the benchmark is void: {failure}")
