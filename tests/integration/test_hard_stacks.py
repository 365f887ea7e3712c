"""Stacks whose tables are missing or wrong, or that are damaged or littered, come back true."""

import re

import pytest
from harness import (PROGRAMS, addresses, build_go, dump, functions, oldest_first, run, task_status,
                     wait_until)
from wiping import wipe, wipe_with_libraries

BOTTOM = ["middle", "outer", "main"]
WORD_SIZES = pytest.mark.parametrize("word", ["-m64", "-m32"])


@pytest.fixture
def scene(start, build, client):
    """The first thread of trouble.c, blocked in a scene."""
    def walk(name, *flags, compiler="gcc", **options):
        if "-m32" not in flags:
            flags += ("-DWITH_ASSEMBLY", PROGRAMS / "unwind/assembly.S")
        program = start(build("unwind/trouble.c", *flags, compiler=compiler), name)
        program.wait_until_blocked()
        return oldest_first(client.call("stacks", pid=program.pid, symbols="names", **options))[0]

    return walk


def own(thread):
    """The functions from park down to main."""
    names = functions(thread)
    assert thread["end"] == {"reason": "outermost"}
    return names[names.index("park") + 1:names.index("main") + 1]


def frame_of(thread, function):
    return thread["frames"][functions(thread).index(function)]


def gaps(thread):
    return [frame["function"] for frame in thread["frames"] if frame.get("gap")]


@pytest.mark.parametrize("name", ["without_cfi", "wrong_cfi_on_data", "wrong_cfi_on_zero",
                                  "wrong_cfi_on_function", "wrong_cfi_on_stale_address"])
@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_assembly_with_no_cfi_or_wrong_cfi_is_analysed(scene, name, level):
    thread = scene(name, level)
    assert own(thread) == ["inner", name, *BOTTOM]
    assert frame_of(thread, "middle")["method"] == "analysis"
    assert frame_of(thread, "outer")["method"] == "cfi"
    assert gaps(thread) == []


def test_analysis_recovers_the_saved_registers(scene):
    thread = scene("without_cfi", "-O0", registers=True)
    assert frame_of(thread, "without_cfi")["registers"]["rbp"] == "0x0"
    middle = frame_of(thread, "middle")["registers"]
    assert int(middle["rbp"], 16) == int(frame_of(thread, "outer")["sp"], 16) - 16


@WORD_SIZES
@pytest.mark.parametrize("name", ["smash", "smash_with_zero", "smash_with_function"])
def test_the_stack_is_picked_up_above_a_smashed_return_address(scene, name, word):
    thread = scene(name, word)
    assert own(thread) == ["inner", "smash", "outer", "main"]
    assert gaps(thread) == ["outer"]
    assert frame_of(thread, "outer")["method"] == "scan"


@WORD_SIZES
@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_damage_is_seen_in_a_function_that_never_returns(scene, word, level):
    thread = scene("smash_and_abort", word, level, "-static")
    assert own(thread) == ["inner", "smash_and_abort", "outer", "main"]
    assert gaps(thread) == ["outer"]
    assert functions(thread)[-4:-2] == ["main", "__libc_start_call_main"]


@WORD_SIZES
def test_an_overflow_that_the_stack_protector_caught_shows_every_frame_that_is_left(scene, word):
    thread = scene("overflow", word, "-fstack-protector-all", "-static")
    *_, reporter, check, victim, outer, main = own(thread)
    assert (reporter, victim, outer, main) == ("__fortify_fail", "overflow", "outer", "main")
    assert check.startswith("__stack_chk_fail")
    assert gaps(thread) == ["outer"]


@WORD_SIZES
def test_a_return_to_an_overwritten_address_skips_no_frame_unmarked(scene, word):
    thread = scene("zero_return", word, "-fno-omit-frame-pointer")
    assert own(thread)[-3:] == [None, "outer", "main"]
    assert gaps(thread) == ["outer"]


def test_the_scan_works_as_the_only_method(scene):
    thread = scene("decoys", "-static", methods=["scan"])
    assert functions(thread) == functions(scene("decoys", "-static"))
    assert {frame["method"] for frame in thread["frames"][1:]} == {"scan"}


def test_a_scan_passes_over_stale_frames_in_dead_space(scene):
    thread = scene("opaque")
    assert own(thread) == ["inner", "opaque", *BOTTOM]
    assert frame_of(thread, "middle")["method"] == "scan"
    assert gaps(thread) == []


def test_a_scan_invents_nothing_when_stale_frames_join_at_a_call_through_a_pointer(scene):
    thread = scene("opaque_by_pointer")
    assert own(thread) == ["inner", "opaque", *BOTTOM]
    assert gaps(thread) == ["middle"]


@WORD_SIZES
def test_a_walk_without_tables_is_not_fooled_by_decoys(scene, word):
    thread = scene("decoys", word, "-static", methods=["cfi", "signal"])
    scanned = scene("decoys", word, "-static", methods=["scan", "analysis"])
    assert own(thread) == ["inner", "with_dead_space", *BOTTOM]
    assert functions(scanned) == functions(thread)


@WORD_SIZES
@pytest.mark.parametrize("name", ["null_call", "wild_call"])
def test_a_call_through_a_bad_pointer_keeps_its_caller(scene, name, word):
    thread = scene(name, word)
    names = own(thread)
    assert names[:2] == ["inner", "on_signal"] and names[3:] == [None, "call_through", *BOTTOM]
    wild = thread["frames"][functions(thread).index("call_through") - 1]
    assert wild["method"] == "signal" and (wild["pc"] == "0x0") == (name == "null_call")


@pytest.mark.parametrize("compiler, word", [("gcc", "-m64"), ("gcc", "-m32"), ("musl-gcc", "-m64")])
@pytest.mark.parametrize("name", ["signals", "thread", "decoys", "null_call"])
@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_a_static_program_gives_the_same_stacks_with_its_tables_wiped(
        start, build, client, directory, compiler, word, name, level):
    whole = build("unwind/trouble.c", word, level, "-static", compiler=compiler)
    found = []
    for path in (whole, wipe(whole, directory / "wiped")):
        program = start(path, name).wait_until_blocked()
        threads = oldest_first(client.call("stacks", pid=program.pid, symbols="names"))
        assert [thread["end"] for thread in threads] == [{"reason": "outermost"}] * len(threads)
        found.append(threads)
    offsets = [[[(frame.get("offset"), frame.get("signal")) for frame in thread["frames"]]
                for thread in threads] for threads in found]
    assert offsets[0] == offsets[1]
    names = [name for name in functions(found[0][0])
             if name in ("inner", "on_signal", "on_signal_with_information", *BOTTOM)]
    assert names == {"signals": ["inner", "on_signal", "on_signal_with_information"], "thread": [],
                     "decoys": ["inner"], "null_call": ["inner", "on_signal"]}[name] + BOTTOM


@WORD_SIZES
@pytest.mark.parametrize("how, base", [("makecontext", ["any"]), ("zero", []),
                                       ("function", ["fiber_end"])])
@pytest.mark.parametrize("is_wiped", [False, True], ids=["whole", "wiped"])
def test_a_fiber_ends_at_its_base_and_takes_nothing_from_its_neighbour(
        start, build, client, directory, word, how, base, is_wiped):
    whole = build("unwind/fibers.c", word, "-static")
    program = start(wipe(whole, directory / "wiped") if is_wiped else whole, how)
    thread = client.call("stacks", pid=program.wait_until_blocked().pid)["threads"][0]
    frames = [frame for frame in thread["frames"] if frame["module"] != "[vdso]"]
    assert thread["end"] == {"reason": "outermost"}
    lines = run("addr2line", "-f", "-e", whole, *(frame["offset"] for frame in frames)).splitlines()
    # From glibc 2.41 on, pause has helpers of its own.
    named = [name for name in lines[::2] if not re.search("syscall_cancel|do_syscall", name)]
    assert len(named) == 3 + len(base)
    assert named[1:3] == ["park", "fiber"] and base in (["any"], named[3:])


def test_a_row_for_generated_code_does_not_outlive_the_bytes(start, build, client):
    program = start(build("unwind/trouble.c", "-DWITH_ASSEMBLY", PROGRAMS / "unwind/assembly.S"),
                    "generated")
    target = client.attach(program.pid)
    for size in (16, 112):
        program.wait_until_blocked()
        thread = client.call("stacks", target=target, symbols="names")["threads"][0]
        index = functions(thread).index("wait_for_line") + 1
        generated, caller = thread["frames"][index:index + 2]
        assert functions(thread)[index:index + 5] == [None, "run_generated_code", *BOTTOM]
        assert int(caller["sp"], 16) - int(generated["sp"], 16) == size
        rule = client.call("explain", target=target, address=generated["pc"])
        assert rule["cfa"] == f"rsp+{size}"
        if size == 16:
            assert program.ask("") == "ready"


@WORD_SIZES
def test_the_frame_chain_does_not_skip_the_caller_of_a_frameless_top_frame(scene, word):
    flags = word, "-O0", "-DWAIT=syscall(SYS_pause)"  # Since glibc 2.41, `pause` makes calls.
    thread = scene("decoys", *flags, methods=["frameChain"])
    if word == "-m64":  # On i386, the C library's own frames come between, and have no links.
        assert functions(thread)[1:7] == ["park", "inner", "with_dead_space", *BOTTOM]
    whole = functions(scene("decoys", *flags))
    assert functions(thread) == whole[:len(thread["frames"])]
    assert {frame["method"] for frame in thread["frames"][1:]} == {"frameChain"}


@WORD_SIZES
@pytest.mark.parametrize("name", ["decoys", "array"])
def test_frame_pointers_are_worked_out_without_waking_the_thread(start, build, client, word, name):
    program = start(build("unwind/trouble.c", word, "-O0"), name).wait_until_blocked()
    switches = task_status(program.pid, "voluntary_ctxt_switches")
    thread = client.call("stacks", pid=program.pid)["threads"][0]
    assert functions(thread)[functions(thread).index("middle"):][:3] == BOTTOM
    if name == "array":  # It waits with a timeout, which not even all the registers are worth.
        assert client.call("stacks", pid=program.pid, registers=True)["threads"][0]["frames"]
    assert task_status(program.pid, "voluntary_ctxt_switches") == switches
    target = client.attach(program.pid)
    client.call("pause", target=target)
    assert addresses(thread) == addresses(client.call("stacks", target=target)["threads"][0])


def test_a_32_bit_process_has_its_own_registers_and_names(start, build, client):
    program = start(build("unwind/trouble.c", "-m32"), "decoys").wait_until_blocked()
    stacks = client.call("stacks", pid=program.pid, registers=True)
    top = stacks["threads"][0]["frames"][0]
    assert stacks["arch"] == "i386" and "i386" in client.call("hello")["architectures"]
    assert (top["registers"]["eip"], top["registers"]["esp"]) == (top["pc"], top["sp"])
    inner = frame_of(stacks["threads"][0], "inner")
    assert inner["file"].endswith("trouble.c") and inner["line"] > 0


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["whole", "stripped"])
def test_go_stacks_end_at_their_bases_with_nothing_invented(start, flags):
    program = start(build_go("unwind/goroutines.go", *flags))
    bases = {f"runtime.{name}" for name in ("goexit", "mstart", "mcall")}
    detours = {f"runtime.{name}" for name in ("systemstack", "morestack", "nanotime1")}

    def reader():
        threads = dump(program.pid, "--symbols", "names")["threads"]
        for thread in (thread for thread in threads if thread["state"] == "sleeping"):
            assert functions(thread)[-1] in (bases if thread["end"]["reason"] == "outermost"
                                             else detours)
        return next((thread for thread in threads if "syscall.read" in functions(thread)), None)

    assert functions(wait_until(reader))[-2:] == ["main.read", "runtime.goexit"]


def test_explain_shows_the_row_that_analysis_finds(build, client, directory):
    whole = build("unwind/trouble.c")
    wiped = wipe_with_libraries(whole, directory / "wiped")
    listing = run("objdump", "--disassemble=with_dead_space", whole)
    call = next(line for line in listing.splitlines() if "\tcall" in line)
    address = "0x" + call.split(":")[0].strip()
    by_table = client.call("explain", path=str(whole), address=address)
    by_analysis = client.call("explain", path=str(wiped), address=address)
    assert (by_table["source"], by_analysis["source"]) == ("ehFrame", "analysis")
    assert by_analysis["cfa"] == by_table["cfa"]
    assert by_analysis["registers"] == by_table["registers"]
