"""What `stackd run` adds to a real build, and at worst: to tiny processes, and to many signals."""

import os
import subprocess
from pathlib import Path

from harness import ROOT, STACKD, Word, compile_program
from harness import run as output_of
from measure import Contender, compare

WRAPPERS: dict[str, list[Word]] = {
    "bare": [],
    "timeout": ["timeout", "1h"],
    "stackd run": [STACKD, "run", "--timeout", "1h", "--"],
    "stackd run --catch": [STACKD, "run", "--timeout", "1h", "--catch", "--"],
}
COUNT = 2000


def measure(title: str, rounds: int, *words: Word) -> dict[str, float]:
    """Returns the seconds that each wrapper adds."""
    def contender(name: str) -> Contender:
        command = [str(word) for word in [*WRAPPERS[name], *words]]
        return Contender(name, lambda: subprocess.run(command, check=True, stdin=subprocess.DEVNULL,
                                                      stdout=subprocess.DEVNULL))

    medians = compare(title, [contender(name) for name in WRAPPERS], rounds)
    bare = medians.pop("bare")
    for name, median in medians.items():
        print(f"  {name} adds {(median - bare) * 1000:.1f} ms, or {median / bare - 1:.1%}")
    return {name: median - bare for name, median in medians.items()}


def run(directory: Path, rounds: int) -> None:
    output_of("cmake", "-S", ROOT, "-B", directory / "build", "-G", "Unix Makefiles",
              "-DCMAKE_C_COMPILER_LAUNCHER=")
    measure("Building stackd's three lowest libraries afresh, with make", rounds, "cmake",
            "--build", directory / "build", "--clean-first", "--target", "modules", "-j",
            os.cpu_count() or 1)
    measure("One run of true", 10 * rounds, "true")
    crashing = compile_program("crashing.c", directory / "crashing")
    worst_cases: list[tuple[str, list[Word]]] = [
        ("process", ["sh", "-c", f"for i in $(seq {COUNT}); do /bin/true; done"]),
        ("handled SIGSEGV", [crashing, f"survive {COUNT}"]),
    ]
    for what, words in worst_cases:
        added = measure(f"One {what} after another, {COUNT} times", rounds, *words)
        print(f"  --catch adds {added['stackd run --catch'] / COUNT * 1e6:.0f} us for each {what}")
