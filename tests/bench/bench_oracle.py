"""Instruction analysis against each binary's own CFI, hidden from it, at every instruction."""

from pathlib import Path

from corpus import compile_sample, judge, share
from cross import VARIANTS
from harness import Json, compile_program

# Path, and which functions to take: every one, or every nth of a large binary.
DEBIAN = [("/usr/bin/bash", 1), ("/usr/bin/perl", 3), ("/usr/bin/python3", 3),
          ("/usr/lib/x86_64-linux-gnu/libc.so.6", 1), ("/usr/lib32/libc.so.6", 1),
          ("/usr/lib/x86_64-linux-gnu/libstdc++.so.6", 1), ("/usr/lib32/libstdc++.so.6", 1),
          ("/usr/bin/rg", 5)]


def total(results: list[Json]) -> Json:
    return {kind: {outcome: sum(result[kind][outcome] for result in results)
                   for outcome in results[0][kind]}
            for kind in ("instructions", "calls", "registers")}


def print_row(name: str, counts: Json) -> None:
    cells = [f"{share(counts['instructions'], outcome):9.2f}" for outcome in counts["instructions"]]
    print(f"  {name:42} {sum(counts['instructions'].values()):9} {' '.join(cells)}"
          f" {share(counts['calls'], 'right'):9.2f} {share(counts['registers'], 'right'):9.2f}",
          flush=True)


def run(directory: Path, rounds: int) -> None:
    print("\nAnalysis against CFI, in percent. Calls and their saved registers show only 'right'.")
    titles = ["right", "wrong", "none", "unlike", "calls", "saved"]
    print(f"  {'':42} {'count':>9} " + " ".join(f"{title:>9}" for title in titles))
    for word in ("-m64", "-m32"):
        for compilers in (("gcc", "clang"), ("g++", "clang++")):
            for level in ("-O0", "-O2", "-Os"):
                results = [judge(compile_sample(directory, compiler, level, word), directory)
                           for compiler in compilers]
                print_row(f"{' and '.join(compilers)} {level} {word}", total(results))
    for path, every in DEBIAN:
        print_row(path, judge(Path(path), directory, every))
    run_cross(directory)


def run_cross(directory: Path) -> None:
    for name, variant in VARIANTS.items():
        if "-" in name:
            continue
        if name != "arm":  # Debian's glibc is Thumb code.
            print_row(f"{name} glibc", judge(variant.libc, directory))
        samples = [compile_program("unwind/images.c", directory / f"{name}{level}", "-w", level,
                                   *variant.flags, "-idirafter", "/usr/include", "-lm",
                                   compiler=variant.compiler) for level in ("-O2", "-Os")]
        print_row(f"{name} gcc -O2 and -Os", total([judge(path, directory) for path in samples]))
