"""Programs of every architecture under qemu-user, against the return addresses that they print, a
shadow stack, gdb, and their own tables."""

import itertools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from assembled_core import assemble_core
from cores import dump_core, dumping, gdb_batch
from corpus import judge, share
from cross import VARIANTS
from harness import addresses, functions, run
from stepper import step_through
from wiping import wipe

OWN_FUNCTIONS = ["leaf", "wrapped", "dynamic", "large", "on_second", "on_first", "signal_self",
                 "wrapped", "dynamic", "large", "main"]
ONE_OF_EACH = [name for name in VARIANTS if "-" not in name]
SCANNED = ["aarch64", "arm", "thumb", "riscv64", "ppc", "ppc64", "ppc64le"]
LINKINGS = pytest.mark.parametrize("linking", ["static", "dynamic"])


@dataclass
class Guest:
    root: Path
    program: Path
    command: list


@pytest.fixture
def install(build, directory):
    numbers = itertools.count()

    def install_program(name, linking, *flags, is_wiped=False, source="frames", compiler=None):
        variant = VARIANTS[name]
        root = variant.make_root(directory / str(next(numbers)), is_wiped)
        built = build(f"unwind/{source}.c", *variant.flags, *flags,
                      *["-static"] * (linking == "static"),
                      compiler=compiler or variant.compiler)
        program = Path((wipe if is_wiped else shutil.copy)(built, root / "frames"))
        return Guest(root, program, variant.command(root, program))

    return install_program


@pytest.fixture
def crash(network, client):
    """Runs a guest to its crash. Gives the thread, and the return addresses that it printed."""
    def run_to_crash(guest, *arguments, sysroot=None, **options):
        running = network.qemu(guest.root / "socket", *guest.command, *arguments)
        target = client.call("attach", remote=f"unix:{guest.root}/socket",
                             sysroot=str(sysroot or guest.root))["target"]
        client.call("resume", target=target)
        assert client.call("wait", target=target)["signal"] == "SIGSEGV"
        (thread,) = client.call("stacks", target=target, **options)["threads"]
        client.call("detach", target=target)
        printed = [] if arguments else running.read_line().split()
        return thread, [int(word, 16) & ~1 for word in printed]

    return run_to_crash


def gdb_top_frames(guest, core):
    output = run(*gdb_batch("-ex", "set backtrace limit 5", "-ex", "frame apply all -q p/x $pc",
                            guest.program, core, gdb="gdb-multiarch"))
    return [int(word, 16) for word in re.findall(r"^\$\d+ = (\w+)", output, re.MULTILINE)]


def places(thread):
    """qemu 10 loads modules elsewhere each time."""
    return [None if frame.get("module") in (None, "[vdso]") else (frame["module"], frame["offset"])
            for frame in thread["frames"]]


def methods_of(frames):
    return {frame["method"] for frame in frames}


def assert_is_whole(thread, truth):
    """The C library's frames lie between those that the program knows of."""
    assert [pc for pc in addresses(thread) if pc in truth] == truth
    assert [frame["method"] for frame in thread["frames"]].count("signal") == 2
    assert sum(frame.get("signal", False) for frame in thread["frames"]) == 2
    assert not any(frame.get("gap") for frame in thread["frames"])
    assert thread["end"] == {"reason": "outermost"}


@LINKINGS
@pytest.mark.parametrize("name", VARIANTS)
def test_the_stack_is_exact_with_tables_and_without(install, crash, name, linking):
    thread, truth = crash(install(name, linking))
    assert_is_whole(thread, truth)
    assert [name for name in functions(thread) if name in OWN_FUNCTIONS] == OWN_FUNCTIONS
    assert methods_of(frame for frame in thread["frames"] if frame.get("function") == "main") == {
        "ehabi" if name.endswith("ehabi") else "cfi"}

    bare, truth = crash(install(name, linking, is_wiped=True))
    assert_is_whole(bare, truth)
    assert places(bare) == places(thread)
    assert methods_of(bare["frames"][1:]) <= {"signal", "analysis", "frameChain"}


@pytest.mark.parametrize("name", [name for name in ONE_OF_EACH if name not in ("thumb", "alpha")])
def test_the_frame_chain_alone_leads_to_the_handler(install, crash, name):
    guest = install(name, "static", "-fno-omit-frame-pointer", is_wiped=True)
    thread, truth = crash(guest, methods=["frameChain"])
    assert addresses(thread)[1:5] == truth[:4]
    assert methods_of(thread["frames"][1:]) == {"frameChain"}


@pytest.mark.parametrize("name", SCANNED)
def test_the_scan_alone_invents_nothing(install, crash, name):
    whole, _ = crash(install(name, "static"))
    thread, _ = crash(install(name, "static", is_wiped=True), methods=["scan"])
    assert len(thread["frames"]) > 1 and set(places(thread)) <= set(places(whole))


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_library_that_is_copied_from_memory_has_its_exported_names(install, crash, name):
    thread, truth = crash(install(name, "dynamic"), sysroot="/")
    assert_is_whole(thread, truth)
    assert {"raise", "__libc_start_main"} <= set(functions(thread))


@pytest.mark.parametrize("how", ["crash", "return"])
@pytest.mark.parametrize("name", SCANNED)
def test_a_smashed_stack_is_picked_up_above_the_lost_frame(install, crash, name, how):
    thread, _ = crash(install(name, "dynamic", "-fno-stack-protector", source="mishaps"), how)
    names = functions(thread)
    (above,) = [index for index, frame in enumerate(thread["frames"]) if frame.get("gap")]
    # Where the return address is at the bottom of a frame, the damage is to the next one's.
    survivors = ["middle"] * (name != "aarch64") + ["outer", "main"]
    assert names[above:above + len(survivors)] == survivors
    assert how == "crash" or above == 1
    assert thread["end"] == {"reason": "outermost"}


def test_a_stale_frame_that_fills_the_gap_but_leads_nowhere_is_not_taken(install, crash):
    thread, _ = crash(install("alpha", "dynamic", source="mishaps"), "crash")
    assert functions(thread) == ["leaf", "smash", "padded"]
    assert thread["end"] == {"reason": "noRule"}


def test_a_caller_that_clang_does_not_record_leaves_a_gap(install, crash):
    guest = install("arm", "dynamic", "--target=arm-linux-gnueabihf", source="mishaps",
                    compiler="clang")
    thread, _ = crash(guest, "forever")
    assert functions(thread)[:2] == ["leaf", "forever"]
    assert thread["frames"][2].get("gap") and functions(thread)[2:5] == ["middle", "outer", "main"]


@pytest.mark.parametrize("name", ["sparc", "sparc64"])
@pytest.mark.parametrize("is_wiped", [False, True])
def test_windows_that_are_not_flushed_end_the_stack(install, crash, name, is_wiped):
    thread, _ = crash(install(name, "static", is_wiped=is_wiped), "unflushed")
    assert thread["end"] == {"reason": "unflushed"}
    assert len(thread["frames"]) == 2
    assert is_wiped or functions(thread) == OWN_FUNCTIONS[:2]


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize("flag", ["-static", "-Os"])
def test_every_instruction_gives_the_shadow_stack(client, network, directory, name, flag):
    count, wrong = step_through(client, network, directory / "root", VARIANTS[name], flag,
                                is_wiped=True, limit=400)
    assert (count, wrong) == (400, [])


@pytest.mark.parametrize("name", [name for name in ONE_OF_EACH if name != "arm"])
def test_analysis_agrees_with_the_tables_of_glibc(directory, name):
    stride = 1 if name in ("thumb", "sparc", "sparc64") else 8
    counts = judge(VARIANTS[name].libc, directory, stride)
    assert sum(counts["calls"].values()) > 400
    assert share(counts["calls"], "right") >= 99
    # In a sample, one large function with misleading tables can be a thousandth of the whole.
    assert share(counts["registers"], "wrong") <= (0.1 if stride == 1 else 0.2)


@LINKINGS
@pytest.mark.parametrize("name", ["aarch64", "aarch64-signed", "arm", "thumb", "ppc", "ppc64",
                                  "ppc64le"])
def test_qemus_core_gives_the_live_stack(install, crash, start, name, linking):
    guest = install(name, linking)
    live, _ = crash(guest)
    start(*dumping(*guest.command, memory_filter=0), ready=None, cwd=guest.root).process.wait(60)
    (core,) = guest.root.glob("qemu_frames_*.core")
    (dead,) = dump_core(core, "--sysroot", guest.root)["threads"]
    assert places(dead) == places(live)
    for in_core, frame in zip(dead["frames"], live["frames"]):
        assert in_core["method"] == frame["method"] and not in_core.get("gap")
        assert frame.get("signal") or in_core.get("function") == frame.get("function")
    assert (dead["end"], dead["signal"]) == (live["end"], "SIGSEGV")
    if linking == "static" and "signed" not in name:  # gdb gets no further than the trampoline.
        assert addresses(dead)[:5] == gdb_top_frames(guest, core)


def test_gdbs_core_stands_in_where_qemu_writes_none(install, crash, network):
    guest = install("riscv64", "static")
    live, _ = crash(guest)
    network.qemu(guest.root / "again", *guest.command)
    core = guest.root / "core"
    run(*gdb_batch("-ex", f"target remote {guest.root}/again", "-ex",
                   "handle SIGUSR1 SIGUSR2 nostop", "-ex", "continue", "-ex", f"gcore {core}",
                   guest.program, gdb="gdb-multiarch"))
    (dead,) = dump_core(core, "--executable", guest.program)["threads"]
    assert addresses(dead)[:5] == addresses(live)[:5]
    # It leaves out the page of qemu 7's trampoline.
    assert len(dead["frames"]) in (5, len(live["frames"]))


@pytest.mark.parametrize("name", ["sparc", "sparc64", "alpha"])
def test_a_core_in_the_kernels_layout_gives_the_live_stack(install, network, client, name):
    guest = install(name, "static")
    network.qemu(guest.root / "socket", *guest.command)
    target = client.call("attach", remote=f"unix:{guest.root}/socket",
                         executable=str(guest.program))["target"]
    client.call("resume", target=target)
    client.call("wait", target=target)
    (live,) = client.call("stacks", target=target, registers=True)["threads"]
    core = assemble_core(client, target, name, live, guest.program, guest.root / "core")
    (dead,) = dump_core(core, "--executable", guest.program)["threads"]
    assert (addresses(dead), dead["end"]) == (addresses(live), {"reason": "outermost"})
    assert (dead["signal"], dead["faultAddress"]) == ("SIGBUS", "0x1234")
    # gdb reads these only on their own hosts, and elfutils has Alpha's pc in the wrong word.
    register = "sp" if name == "alpha" else "pc"
    value = re.search(rf"\b{register}: +(\w+)", run("eu-readelf", "-n", core))
    assert int(value[1], 0) == int(dead["frames"][0][register], 16)
