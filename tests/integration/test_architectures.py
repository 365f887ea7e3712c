"""Programs of every architecture, under qemu-user, against the return addresses that they print."""

import json
import shutil

import pytest
from cross import VARIANTS
from harness import STACKD, addresses, functions, run
from wiping import wipe

OWN_FUNCTIONS = ["leaf", "wrapped", "dynamic", "large", "on_second", "on_first", "signal_self",
                 "wrapped", "dynamic", "large", "main"]
GUESSES = {"analysis", "frameChain", "scan"}
LINKINGS = pytest.mark.parametrize("linking", ["static", "dynamic"])


@pytest.fixture
def crash(network, build, directory):
    """Runs frames.c to its crash. Gives the thread, and the return addresses that it printed."""
    def run_to_crash(variant, linking, *arguments, is_wiped=False, flags=(), methods=None):
        place = directory / str(len(list(directory.iterdir())))
        root = variant.make_root(place, is_wiped)
        built = build("unwind/frames.c", *variant.flags, *flags,
                      *["-static"] * (linking == "static"), compiler=variant.compiler)
        program = (wipe if is_wiped else shutil.copy)(built, place / "frames")
        guest = network.qemu(place / "socket", *variant.command(root, program, *arguments))
        stacks = json.loads(run(*network.prefix, STACKD, "dump", "--json", "--continue", "--remote",
                                f"unix:{place}/socket", "--sysroot", root))["processes"][0]
        assert stacks["arch"] == variant.arch
        (thread,) = stacks["threads"]
        printed = [] if arguments else guest.read_line().split()
        return thread, [int(word, 16) & ~1 for word in printed]

    return run_to_crash


def own(thread):
    return [name for name in functions(thread) if name in OWN_FUNCTIONS]


def assert_is_whole(thread, truth):
    """The C library's frames lie between those that the program knows of."""
    assert [pc for pc in addresses(thread) if pc in truth] == truth
    assert [frame["method"] for frame in thread["frames"]].count("signal") == 2
    assert sum(frame.get("signal", False) for frame in thread["frames"]) == 2
    assert not any(frame.get("gap") for frame in thread["frames"])
    assert thread["end"] == {"reason": "outermost"}


@LINKINGS
@pytest.mark.parametrize("name", VARIANTS)
def test_the_stack_is_exact_with_tables_and_without(crash, name, linking):
    thread, truth = crash(VARIANTS[name], linking)
    assert_is_whole(thread, truth)
    assert own(thread) == OWN_FUNCTIONS
    table_method = "ehabi" if name.endswith("ehabi") else "cfi"
    assert {frame["method"] for frame in thread["frames"]
            if frame.get("function") in ("dynamic", "large", "main")} <= {
        table_method, *["frameChain"] * name.startswith("sparc")}

    bare, truth = crash(VARIANTS[name], linking, is_wiped=True)
    assert_is_whole(bare, truth)
    assert addresses(bare) == addresses(thread)
    assert {frame["method"] for frame in bare["frames"][1:]} <= {"signal", "analysis", "frameChain"}


@pytest.mark.parametrize("name", ["sparc", "sparc64"])
@pytest.mark.parametrize("is_wiped", [False, True])
def test_windows_that_are_not_flushed_end_the_stack(crash, name, is_wiped):
    thread, _ = crash(VARIANTS[name], "static", "unflushed", is_wiped=is_wiped)
    assert thread["end"] == {"reason": "unflushed"}
    assert len(thread["frames"]) == 2
    assert is_wiped or functions(thread) == OWN_FUNCTIONS[:2]
