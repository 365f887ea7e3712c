"""Programs and addresses on which stackd's `symbolize` is compared with other tools."""

import functools
import json
import os
import random
import re
import shutil
from pathlib import Path
from typing import Callable

from harness import PROGRAMS, Json, build_program, make_once, run

GLIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
PYTHON = Path("/usr/bin/python3-dbg").resolve()


def build_cpp(directory: Path) -> Path:
    program = build_program("names/shop.cpp", "-DLARGE", compiler="clang++")
    return Path(shutil.copy(program, directory / "shop-cpp"))


def build_rust(directory: Path, *flags: str) -> Path:
    program = make_once("shop-rust", flags, lambda output: run(
        "/usr/bin/rustc", "-O", "-g", *flags, PROGRAMS / "names/shop.rs", "-o", output))
    return Path(shutil.copy(program, directory))


SUBJECTS: dict[str, Callable[[Path], Path]] = {
    "glibc": lambda _: GLIBC,
    "python3-dbg": lambda _: PYTHON,
    "C++": build_cpp,
    "Rust": build_rust,
}


def random_code_addresses(path: Path, count: int) -> list[str]:
    """The same ones on each run, from anywhere in .text, padding included."""
    text = re.search(r" \.text +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", path))
    assert text
    start, size = int(text[1], 16), int(text[2], 16)
    return [hex(address) for address in random.Random(1).sample(range(start, start + size), count)]


def llvm_frames(path: Path, addresses: list[str]) -> list[list[Json]]:
    output = run("llvm-symbolizer", "--output-style=JSON", f"--obj={path}",
                 input="\n".join(addresses))
    return [json.loads(line)["Symbol"] for line in output.splitlines()]


@functools.cache
def real_path(path: str) -> str:
    return os.path.realpath(path)


def same_place(ours: Json, theirs: Json) -> bool:
    if ours.get("line", 0) != theirs["Line"]:
        return False
    # With no line table, llvm-symbolizer gives the name of the object file's STT_FILE symbol.
    if "file" not in ours:
        return not theirs["Line"] and "/" not in theirs["FileName"]
    # LLVM 14 joins a relative DWARF 5 compilation directory to itself: "./io/./io/read.c".
    file = re.sub(r"^(\./.+/)\1", r"\1", theirs["FileName"])
    return bool(real_path(ours["file"]) == real_path(file))


def differences(ours: list[Json], theirs: list[list[Json]]) -> list[tuple[Json, list[Json]]]:
    """The answers that differ in inline depth, or in any frame's file or line."""
    return [(answer, frames) for answer, frames in zip(ours, theirs, strict=True)
            if len(answer["frames"]) != len(frames)
            or not all(map(same_place, answer["frames"], frames))]
