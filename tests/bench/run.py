#!/usr/bin/python3
"""Measures stackd against its peers: tests/bench/run.py [--rounds N] [SCENARIO...]

A scenario is a file here named bench_SCENARIO.py, with a function `run(directory, rounds)`. It
gets a scratch directory, prints its tables, and raises if stackd and a peer disagree."""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "")


def main() -> None:
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description="Measure stackd against its peers.")
    parser.add_argument("--rounds", type=int, default=11, help="turns for each tool (default 11)")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(known))
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(known):
        parser.error(f"there is no scenario {unknown.pop()}; they are {', '.join(known)}")
    sys.path.insert(0, str(HERE.parent))
    print(f"{processor()}, {os.cpu_count()} cores; medians of {options.rounds} alternating rounds")
    for name in options.scenarios or known:
        with tempfile.TemporaryDirectory(prefix="stackd-bench-") as directory:
            importlib.import_module(f"bench_{name}").run(Path(directory), options.rounds)


if __name__ == "__main__":
    main()
