"""What `stackd run` adds to a real build, and at worst: to tiny processes, and to many signals.

A machine's speed drifts by more than the effect. So the build is a short one, which if anything
overstates the cost, and each wrapped turn is set against the bare turns on either side of it."""

import os
from pathlib import Path

from harness import ROOT, STACKD, Word, compile_program
from harness import run as output_of
from measure import Contender, command, compare, slowdown

WRAPPERS: dict[str, list[Word]] = {
    "bare": [],
    "timeout": ["timeout", "1h"],
    "stackd run": [STACKD, "run", "--timeout", "1h", "--"],
    "stackd run --catch": [STACKD, "run", "--timeout", "1h", "--catch", "--"],
}
BUILDS_PER_ROUND = 3
COUNT = 300


def wrapped(*words: Word) -> list[Contender]:
    return [Contender(name, command(name, *wrapper, *words).action)
            for name, wrapper in WRAPPERS.items()]


def measure_build(directory: Path, rounds: int) -> None:
    output_of("cmake", "-S", ROOT, "-B", directory, "-G", "Unix Makefiles",
              "-DCMAKE_C_COMPILER_LAUNCHER=")
    bare, _, *others = wrapped("cmake", "--build", directory, "--clean-first", "--target",
                               "support", "-j", os.cpu_count() or 1)
    ratios: dict[str, list[float]] = {other.name: [] for other in others}
    bare.time()
    before = bare.time()
    for _turn in range(BUILDS_PER_ROUND * rounds):
        others.reverse()
        times = {other.name: other.time() for other in others}
        after = bare.time()
        for name, seconds in times.items():
            ratios[name].append(seconds / ((before + after) / 2))
        before = after
    print(f"\nSlowdown of a {before:.2f} s build of stackd's lowest library, with its 95% interval")
    for name, values in ratios.items():
        print(f"  {name:44} {slowdown(values)}", flush=True)


def run(directory: Path, rounds: int) -> None:
    measure_build(directory / "build", rounds)
    compare("One run of true", wrapped("true"), 10 * rounds)
    crashing = compile_program("crashing.c", directory / "crashing")
    worst_cases: list[tuple[str, list[Word]]] = [
        ("process", ["sh", "-c", f"for i in $(seq {COUNT}); do /bin/true; done"]),
        ("handled SIGSEGV", [crashing, f"survive {COUNT}"]),
    ]
    for what, words in worst_cases:
        medians = compare(f"One {what} after another, {COUNT} times", wrapped(*words), rounds)
        added = medians["stackd run --catch"] - medians["stackd run"]
        print(f"  --catch adds {added / COUNT * 1e6:.0f} us for each {what}")
