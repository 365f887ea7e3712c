#!/usr/bin/python3
"""Fuzzes the parsers: tests/fuzz/fuzz.py [--seconds N] [TARGET...]

It builds in build-fuzz, and keeps each target's corpus and findings there. Once a fault is fixed,
its input belongs in tests/fuzz/inputs/TARGET/, which the tests replay."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from fuzz_seeds import SEEDS, write_seeds  # noqa: E402
from harness import ROOT, run  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description="Fuzz stackd's parsers.")
    parser.add_argument("--seconds", type=int, default=300, help="for each target (default 300)")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    options = parser.parse_args()
    if unknown := set(options.targets) - set(SEEDS):
        parser.error(f"there is no target {unknown.pop()}; they are {', '.join(SEEDS)}")
    build = ROOT / "build-fuzz"
    run("cmake", "-S", ROOT, "-B", build, "-DCMAKE_C_COMPILER=clang", "-DSTACKD_TESTS=ON",
        "-DSTACKD_SANITIZE=ON", "-DSTACKD_FUZZ=ON", "-DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link")
    for name in options.targets or SEEDS:
        run("cmake", "--build", build, "--parallel", os.cpu_count() or 1, "-t", f"fuzz_{name}")
        corpus = build / "corpus" / name
        write_seeds(name, corpus)
        subprocess.run([build / "tests" / f"fuzz_{name}", f"-max_total_time={options.seconds}",
                        "-timeout=20", f"-artifact_prefix={corpus}-", corpus], check=True)


if __name__ == "__main__":
    main()
