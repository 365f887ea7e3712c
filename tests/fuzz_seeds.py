"""The first inputs of each fuzz target, made from our own test programs."""

import json
import random
import struct
import tempfile
from pathlib import Path
from typing import Callable, Iterator

from cores import dumping, kernel_core
from cross import VARIANTS
from harness import PROGRAMS, Program, compile_program, run
from scripted_stub import frame, packet
from wiping import wipe

Seeds = Callable[[Path], Iterator[bytes]]


def small_library(directory: Path, compiler: str, *flags: str) -> Path:
    run(compiler, "-O2", *flags, "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code",
        "-Wl,-z,norelro,-z,max-page-size=256,-z,common-page-size=256",
        PROGRAMS / "unwind/frames.c", "-o", directory / "library")
    return directory / "library"


def section(path: Path, name: str, objcopy: str = "objcopy") -> bytes:
    run(objcopy, "--dump-section", f"{name}={path}.section", path, f"{path}.copy")
    return Path(f"{path}.section").read_bytes()


def cfi(directory: Path) -> Iterator[bytes]:
    for kind, flags in enumerate([(), ("-g", "-fno-asynchronous-unwind-tables")]):
        for word in ("-m64", "-m32"):
            program = compile_program("unwind/varied.c", directory / "varied", word, *flags)
            yield bytes([kind + 2 * (word == "-m32")]) \
                + section(program, ".debug_frame" if flags else ".eh_frame")


def ehabi(directory: Path) -> Iterator[bytes]:
    triple = VARIANTS["arm"].triple
    library = small_library(directory, f"{triple}-gcc", "-funwind-tables")
    yield section(library, ".ARM.exidx", f"{triple}-objcopy")
    yield struct.pack("<2I56x3I", 0x100, 60, 0x8102c981, 0xb108b203, 0x8400b0b0)


def walk(directory: Path) -> Iterator[bytes]:
    generator = random.Random(1)
    compilers = [("gcc", ("-m64",)), *((each.compiler, each.flags) for each in VARIANTS.values())]
    for compiler, flags in compilers:
        library = small_library(directory, compiler, *flags)
        for path in (library, wipe(library, directory / "wiped")):
            size = path.stat().st_size
            yield struct.pack("<64H", *(generator.randrange(size // 4, size * 2 // 3) & 0x7ffc
                                        for _ in range(64))) + path.read_bytes()


def packets(_: Path) -> Iterator[bytes]:
    yield b"+" + frame(b"OK") + b"-" + packet(b"0" * 40 + b"}#$*") + b"%Stop:T05thread:1;#00"
    yield from (b"T0b06:40000000;thread:p20e1.20e2;reason:exec;", b"W00;process:1", b"O6869")


def core(directory: Path) -> Iterator[bytes]:
    for word in ("-m64", "-m32"):
        program = compile_program("doomed.c", directory / "doomed", word)
        with Program(*dumping(program, memory_filter=0), cwd=directory) as running:
            yield kernel_core(running, "store").read_bytes()[:8192]


def maps(_: Path) -> Iterator[bytes]:
    yield run("cat", "/proc/self/maps").encode()
    yield "100 80 LazyCompile:*naïve shop.js:1\r\n\n0x140 0x200 other\n180 10 last".encode()


def requests(_: Path) -> Iterator[bytes]:
    calls = [("stacks", {"pid": 1, "symbols": "names", "exclude": ["a", {"from": "0x1", "to": 2}]}),
             ("attach", {"core": "é", "sourceMap": {"a": "b"}, "debugDirs": ["x"]}),
             ("unwind", {"arch": "arm", "registers": {"pc": "0x1"}, "modules": [{"base": "0x0"}],
                         "memory": [{"address": "0x0", "data": "AAAA"}]})]
    texts = [json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
             for method, parameters in calls]
    yield "\n".join(texts).encode()
    yield f"[{texts[0]},1]\r\n".encode()
    yield f"Content-Length: {len(texts[1])}\r\n\r\n{texts[1]}".encode()


SEEDS: dict[str, Seeds] = {seeds.__name__: seeds for seeds in
                           (cfi, ehabi, walk, packets, core, maps, requests)}


def write_seeds(name: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="stackd-seeds-") as directory:
        for number, seed in enumerate(SEEDS[name](Path(directory))):
            (corpus / f"seed-{number}").write_bytes(seed)
