"""The binaries on which instruction analysis is compared with the compiler's own tables."""

import json
import shutil
from pathlib import Path

from harness import BUILD, Json, build_program, run
from wiping import wipe

SOURCES = {"gcc": "unwind/images.c", "clang": "unwind/images.c",
           "g++": "unwind/patterns.cpp", "clang++": "unwind/patterns.cpp"}


def compile_sample(directory: Path, compiler: str, *flags: str) -> Path:
    program = build_program(SOURCES[compiler], "-g0", "-w", *flags, "-lm", compiler=compiler)
    return Path(shutil.copy(program, directory / "".join([compiler, *flags])))


def judge(binary: Path, directory: Path, every_nth_function: int = 1) -> Json:
    hidden = wipe(binary, directory / f"{binary.name}.hidden", hide_exports=True)
    return json.loads(run(BUILD / "tests/analysis_oracle", binary, hidden, every_nth_function))


def share(counts: Json, outcome: str) -> float:
    """In percent."""
    return float(100 * counts[outcome] / sum(counts.values()))
