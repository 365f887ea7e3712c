"""What the tests of names share: the chain program, and what its stack should look like."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAMS, oldest_first, run, thread_states, wait_until, with_kernel_headers

SOURCES = PROGRAMS / "names"
BUILD_ID = "-Wl,--build-id"
NO_BUILD_ID = "-Wl,--build-id=none"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to set this up")


def place(file, mark, function=None, inline=False):
    """The frame expected at the line that ends with "@mark"."""
    lines = (SOURCES / file).read_text().splitlines()
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"@{mark}")]
    return (function or mark, str(SOURCES / file), number, inline)


INLINED = [place("chain.h", "inner", inline=True), place("chain.h", "middle", inline=True)]
CHAIN = [place("chain.c", "chain_wait"), *INLINED, place("chain.c", "hidden"),
         place("chain.c", "chain_enter"), place("chain_main.c", "main")]


def bare(*names):
    """Frames that have at most a function's name."""
    return [(name, None, None, False) for name in names]


SYMBOLS_ONLY = bare("chain_wait", "hidden", "chain_enter", "main")
NAMELESS = bare(None, None, None, None)


def describe(frames):
    return [(frame.get("function"), frame.get("file"), frame.get("line"),
             frame.get("inline", False)) for frame in frames]


def own_frames(stacks):
    """The main thread's frames, less libc's and the entry point."""
    frames = oldest_first(stacks)[0]["frames"]
    return describe(frame for frame in frames[:-1] if frame.get("module") != "libc.so.6")


class View:
    """A process as one client sees it."""

    def __init__(self, client, pid, **options):
        wait_until(lambda: thread_states(pid)[pid] == "S", "the program to block")
        self.client = client
        self.target = client.attach(pid, **options)

    def stacks(self, **options):
        return self.client.call("stacks", target=self.target, **options)

    def chain(self, **options):
        return own_frames(self.stacks(**options))

    def module(self, name="chain"):
        modules = self.client.call("modules", target=self.target)["modules"]
        (module,) = [module for module in modules if module["name"] == name]
        return module

    def faults(self, name="chain"):
        return "\n".join(self.module(name).get("faults", []))


def compile_objects(directory, *flags, compiler="gcc", sources=("chain_main.c", "chain.c")):
    directory.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-c", *with_kernel_headers(compiler, flags),
        *[SOURCES / name for name in sources], cwd=directory)
    return [directory / Path(name).with_suffix(".o") for name in sources]


def build_chain(directory, *flags, compiler="gcc", **options):
    objects = compile_objects(directory, *flags, compiler=compiler, **options)
    run(compiler, "-O2", "-g", *flags, *objects, "-o", "chain", cwd=directory)
    return directory / "chain"


def build_library(directory, *flags):
    objects = compile_objects(directory, "-fPIC", *flags, sources=["chain.c"])
    run("gcc", "-shared", *flags, *objects, "-o", directory / "libchain.so")
    return directory / "libchain.so"


def build_chain_with_library(directory, *flags):
    build_library(directory, *flags)
    objects = compile_objects(directory, sources=["chain_main.c"])
    run("gcc", *flags, *objects, "-L.", "-lchain", "-Wl,-rpath,$ORIGIN", "-o", "chain",
        cwd=directory)
    return directory / "chain"


def split_off_debug_file(program, debug_file, link=False):
    """Moves the symbols and debug info out of `program`."""
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug_file}"] * link, program)
    return debug_file


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path))[1]


def build_id_path(root, program):
    identity = build_id(program)
    return root / ".build-id" / identity[:2] / f"{identity[2:]}.debug"


def section_span(path, name):
    """A section's offset and size in its file."""
    found = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", path))
    return int(found[1], 16), int(found[2], 16)


def install(file, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(file, destination))


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def with_mount(source, target):
    """A command prefix. The command sees `source` at `target`, in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", 'mount --bind "$1" "$2"; shift 2; exec "$@"', "sh",
            source, target]
