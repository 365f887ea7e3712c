"""Times tools in turn, so that a noisy machine slows them all alike, and prints the table."""

import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

from harness import Word


@dataclass
class Contender:
    name: str
    action: Callable[[], object]
    peak_kb: Callable[[], Optional[int]] = lambda: None
    repeats: int = 1  # Timings in each round, for an action that is too quick to time once.


def command(name: str, *words: Word, **options: Any) -> Contender:
    """A program that is started afresh each time, with its output thrown away."""
    arguments = [str(word) for word in words]

    def run(*prefix: str) -> bytes:
        return bytes(subprocess.run([*prefix, *arguments], check=True, stdout=subprocess.DEVNULL,
                                    stderr=subprocess.PIPE, **options).stderr)

    # A child of this process would start with Python's own peak.
    return Contender(name, run, lambda: int(run("/usr/bin/time", "-f", "\n%M").split()[-1]))


def resident_peak_kb(pid: int) -> int:
    """The peak memory of a process that is still running."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


def compare(title: str, contenders: Sequence[Contender], rounds: int) -> dict[str, float]:
    """Prints a table, with ratios to the first contender. Returns each median in seconds."""
    times: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for contender in contenders:
        contender.action()
    for _ in range(rounds):
        for contender in contenders:
            for _ in range(contender.repeats):
                start = time.perf_counter()
                contender.action()
                times[contender.name].append(time.perf_counter() - start)
    medians = {name: statistics.median(values) for name, values in times.items()}
    print(f"\n{title}")
    for contender in contenders:
        median = medians[contender.name]
        peak = contender.peak_kb()
        print(f"  {contender.name:44} {median * 1000:10.2f} ms"
              f" {median / medians[contenders[0].name]:8.1f}x"
              + (f" {peak / 1024:8.1f} MB peak" if peak else ""), flush=True)
    return medians


def require(condition: bool, failure: str) -> None:
    """For the check that the tools gave the same answer."""
    if not condition:
        raise SystemExit(f"the benchmark is void: {failure}")
