"""Cores that are cut short or damaged, and files that are missing or wrong."""

import os
import random
import shutil
import struct
from pathlib import Path

import pytest
from cores import (HEADER_SIZE, NT_FILE, NT_PRSTATUS, SEGMENT, dump_core, dumping, gcore,
                   kernel_core, notes, segments)
from harness import (PATIENCE, STACKD, RpcError, addresses, compile_program, functions,
                     oldest_first, run)
from naming import NO_BUILD_ID

CRASH = ["store", "obey", "relay", "victim"]
NT_SIGINFO = 0x53494749


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def refusal(client, method="stacks", **parameters):
    with pytest.raises(RpcError) as caught:
        client.call(method, **parameters)
    return f"{caught.value.kind}: {caught.value.message}"


@pytest.fixture
def core(build, start, directory):
    program = start(*dumping(build("doomed.c")), cwd=directory).wait_until_blocked()
    return kernel_core(program, "store")


@pytest.fixture
def installed(build, start, directory):
    """Starts a copy of the program, with `relay` in a library, from a folder of their own."""
    def start_copy(*flags, **options):
        folder = directory / "café bin"
        folder.mkdir()
        library = build("doomed.c", "-DRELAY", "-shared", "-fPIC", "-Wl,-soname,relay.so", *flags)
        shutil.copy(library, folder / "relay.so")
        shutil.copy(build("doomed.c", "-DDOOMED", library, "-Wl,-rpath,$ORIGIN", *flags), folder)
        command = dumping(folder / "doomed", **options)
        return start(*command, cwd=directory).wait_until_blocked(), folder

    return start_copy


@pytest.mark.parametrize("flags, cause", [((), "its build-id differs"),
                                          ((NO_BUILD_ID,), "its bytes differ")])
def test_another_build_is_named_and_not_used(build, installed, flags, cause):
    program, folder = installed(*flags)
    core = kernel_core(program, "store")
    whole = dump_core(core)
    assert functions(whole["threads"][0])[:4] == CRASH and "warnings" not in whole
    shutil.copy(build("doomed.c", "-DRELAY", "-DPATCHED", "-shared", "-fPIC", *flags),
                folder / "relay.so")
    stacks = dump_core(core)
    assert stacks["warnings"][0].startswith(f"{folder}/relay.so was not used: {cause}")
    assert f"Warning: {stacks['warnings'][0]}\n" in run(STACKD, "dump", "--core", core)
    first = stacks["threads"][0]
    assert functions(first)[:2] == CRASH[:2] and "relay" not in functions(first)
    assert first["frames"][2]["module"] == "relay.so"
    assert {frame["pc"] for frame in first["frames"]} \
        <= {frame["pc"] for frame in whole["threads"][0]["frames"]}
    assert stacks["threads"][1:] == whole["threads"][1:]


@pytest.mark.parametrize("when", ["before the crash", "after it"])
def test_a_rebuild_that_the_core_cannot_rule_out_is_not_used(build, installed, directory, when):
    """It differs only where the core holds nothing of it."""
    program, folder = installed(NO_BUILD_ID)
    path = folder / "doomed"
    data = path.read_bytes()
    kept = Path(shutil.copy(path, directory / "kept"))
    if when == "before the crash":
        path.unlink()
        path.write_bytes(data)
    core = kernel_core(program, "store")
    path.write_bytes(data.replace(b"store\0", b"wrong\0"))
    age = -1 if when == "before the crash" else 1
    os.utime(path, (0, core.stat().st_mtime + age))
    os.utime(kept, (0, core.stat().st_mtime + 1))
    cause = "is newer than the core" if age > 0 else "was replaced while the process ran"
    for arguments in [], ["--executable", path], ["--sysroot", "/"]:
        stacks = dump_core(core, *arguments)
        assert f"was not used: it {cause}," in stacks["warnings"][0]
        assert stacks["warnings"][0].endswith("give the copy as the executable")
        assert functions(stacks["threads"][0])[0] is None
    stacks = dump_core(core, "--executable", kept)
    assert functions(stacks["threads"][0])[:4] == CRASH
    (warning,) = stacks["warnings"]
    assert warning.startswith(f"{kept} was used, but the core has too little of it")


def test_all_the_code_that_a_core_holds_is_compared(start, directory):
    (directory / "bulk.s").write_text('.section .note.GNU-stack\n.text\n.space 2 << 20\n'
                                      '.ascii "far end"\n')
    path = compile_program("doomed.c", directory / "doomed", NO_BUILD_ID, directory / "bulk.s")
    program = start(*dumping(path, memory_filter=0x3f), cwd=directory).wait_until_blocked()
    core = kernel_core(program, "store")
    os.utime(path, (0, core.stat().st_mtime + 1))
    assert "warnings" not in dump_core(core)
    path.write_bytes(path.read_bytes().replace(b"far end", b"changed"))
    assert "was not used: its bytes differ" in dump_core(core)["warnings"][0]


def test_a_wrong_executable_is_named_and_the_right_one_used(build, core):
    wrong = build("doomed.c", "-DPATCHED")
    stacks = dump_core(core, "--executable", wrong)
    assert stacks["warnings"] \
        == [f"{wrong} was not used: its build-id differs from the one in the core"]
    assert stacks["threads"] == dump_core(core)["threads"]


def test_moved_files_are_found_where_the_user_says(installed, directory, client):
    program, folder = installed()
    core = kernel_core(program, "store")
    whole = dump_core(core)
    moved = directory / "root" / folder.relative_to("/")
    os.renames(folder, moved)
    lost = client.call("stacks", core=str(core))
    assert f"found no file that matches {folder}/doomed" in lost["warnings"][0]
    assert lost["threads"][0]["frames"][0]["offset"] == whole["threads"][0]["frames"][0]["offset"]
    modules = client.call("modules", target=client.call("attach", core=str(core))["target"])
    assert {module["name"] for module in modules["modules"] if "faults" in module} \
        == {"doomed", "relay.so"}

    assert dump_core(core, "--sysroot", directory / "root") == whole
    assert dump_core(core, "--debug-dir", moved) == whole
    (moved / "relay.so").rename(core.with_name("relay.so"))
    assert dump_core(core, "--executable", moved / "doomed") == whole
    (moved / "doomed").rename(core.with_name("doomed"))
    assert client.call("stacks", core=str(core)) == whole


@pytest.mark.parametrize("writer", ["kernel", "gcore"])
def test_deleted_files_are_read_from_a_core_that_holds_them(installed, directory, writer):
    program, folder = installed("-rdynamic", memory_filter=0x3f if writer == "kernel" else 0x33)
    shutil.rmtree(folder)
    core = kernel_core(program) if writer == "kernel" else gcore(program.pid, directory / "core")
    stacks = dump_core(core)
    assert {"relay", "main"} <= {name for each in stacks["threads"] for name in functions(each)}
    assert {thread["end"]["reason"] for thread in stacks["threads"]} == {"outermost"}
    assert [warning.partition(", so")[0] for warning in stacks["warnings"]] \
        == [f"found no file that matches {folder}/{name}" for name in ("doomed", "relay.so")]


def test_a_file_that_is_overwritten_after_the_attach_is_dropped(build, installed, client):
    program, folder = installed()
    target = client.call("attach", core=str(kernel_core(program, "store")))["target"]
    assert "warnings" not in client.call("stacks", target=target)
    shutil.copy(build("doomed.c", "-DPATCHED"), folder / "doomed")
    stacks = client.call("stacks", target=target)
    assert "doomed was not used" in stacks["warnings"][0]
    assert functions(stacks["threads"][0])[0] is None


def test_a_short_core_gives_what_it_holds_and_says_what_it_lacks(core):
    whole = dump_core(core)
    size = core.stat().st_size
    sp = int(whole["threads"][0]["frames"][0]["sp"], 16)
    last, lost = next(pair for pair in zip(segments(core.read_bytes()),
                                           segments(core.read_bytes())[1:]) if pair[1][3] > sp)
    os.truncate(core, last[2] + last[5])
    stacks = dump_core(core)
    assert stacks["warnings"][0] == (f"the core is cut short, at {last[2] + last[5]} of {size} "
                                     f"bytes, and lacks memory from {lost[3]:#x} up")
    assert "libc.so.6 was used, but the core has too little of it" in stacks["warnings"][1]
    assert stacks["threads"][0] == whole["threads"][0]
    assert oldest_first(stacks)[1]["frames"][0] == oldest_first(whole)[1]["frames"][0]
    assert oldest_first(stacks)[1]["end"]["reason"] == "unreadable"


def test_a_core_that_ends_within_its_notes_or_headers(core, client):
    first, second, _ = notes(core.read_bytes(), NT_PRSTATUS)
    os.truncate(core, second + 100)
    stacks = client.call("stacks", core=str(core))
    assert [functions(thread) for thread in stacks["threads"]] == [["store"]]
    assert f"the notes from byte {second} on are cut off, so threads may be missing" \
        in stacks["warnings"]
    for size, cause in [(first + 100, "the registers of no thread: the core is cut short"),
                        (200, "end within its headers"), (20, "end within its headers"),
                        (0, "is empty")]:
        os.truncate(core, size)
        assert cause in refusal(client, core=str(core))


def test_the_crashing_thread_need_not_have_the_first_note(core):
    """qemu 10 writes the threads in order, and the signal for its taker alone."""
    crashed = dump_core(core)["threads"][0]
    data = core.read_bytes()
    first, second, third = notes(data, NT_PRSTATUS)
    size = 20 + struct.unpack_from("<I", data, first + 4)[0]
    patch(core, first, data[third:third + size])
    patch(core, third, data[first:first + size])
    for note in (first, second):
        patch(core, note + 20 + 12, bytes(2))
    patch(core, notes(data, NT_SIGINFO)[0] + 8, b"none")
    threads = dump_core(core)["threads"]
    assert [thread.get("signal") for thread in threads] == ["SIGSEGV", None, None]
    assert (threads[0]["tid"], threads[0]["frames"]) == (crashed["tid"], crashed["frames"])


def test_damaged_notes_cost_only_what_they_held(core):
    whole = dump_core(core)
    data = core.read_bytes()
    patch(core, notes(data, NT_FILE)[0] + 20, b"\xff" * 8)
    stacks = dump_core(core)
    assert stacks["warnings"] == ["a damaged NT_FILE note was left out"]
    assert stacks["threads"] == whole["threads"]
    patch(core, notes(data, NT_PRSTATUS)[2] + 4, b"\xff" * 4)
    stacks = dump_core(core)
    assert len(stacks["threads"]) == 2 and stacks["threads"][0] == whole["threads"][0]
    assert stacks["warnings"][1].endswith("are damaged, so threads may be missing")


def test_noise_in_the_headers_and_notes_never_harms_the_server(core, client):
    data = core.read_bytes()
    end = notes(data, NT_FILE)[0] + 600
    generator = random.Random(1)
    answered = 0
    for _ in range(300):
        head = bytearray(data[:end])
        for _ in range(12):
            head[generator.randrange(end)] = generator.choice([0, 1, 0x7f, 0x80, 0xff])
        patch(core, 0, head)
        try:
            target = client.call("attach", core=str(core))["target"]
        except RpcError as error:
            assert error.kind in ("badFile", "unsupported", "limitExceeded")
            continue
        answered += len(client.call("stacks", target=target, symbols="none")["threads"]) > 0
        client.call("detach", target=target)
    assert answered > 200


def test_more_segments_than_the_header_can_count(core):
    """A process may not have that many mappings by default, so they are added here, and laid out
    as the kernel would."""
    whole = dump_core(core)
    data = core.read_bytes()
    note, *loads = segments(data)
    fillers = [[1, 0, 0, (i + 1) << 13, 0, 0, 4096, 4096] for i in range(70000)]
    table = [note, *fillers, *loads]
    rest = data[note[2]:]
    for segment in table:
        segment[2] += len(fillers) * SEGMENT.size
    header = bytearray(data[:HEADER_SIZE])
    struct.pack_into("<Q", header, 40, note[2] + len(rest))
    struct.pack_into("<HHH", header, 56, 0xffff, 64, 1)
    core.write_bytes(header + b"".join(SEGMENT.pack(*segment) for segment in table) + rest
                     + struct.pack("<44xI16x", len(table)))
    assert f"({len(table)})" in run("readelf", "-h", core)
    assert dump_core(core) == whole
    os.truncate(core, core.stat().st_size - 64)
    assert dump_core(core) == whole


def test_a_handle_outlasts_deletion_but_not_shrinking(core, client):
    copy = Path(shutil.copy(core, core.with_name("copy")))
    deleted, shrunk = (client.call("attach", core=str(path))["target"] for path in (core, copy))
    whole = client.call("stacks", core=str(core))
    core.unlink()
    os.truncate(copy, 4096)
    assert client.call("stacks", target=deleted) == whole
    assert "No such file" in refusal(client, core=str(core))
    assert refusal(client, target=shrunk).startswith(f"badFile: {copy} has changed")


def test_both_kinds_of_signal_frame_are_crossed_without_the_vdso(build, start, directory):
    """qemu 10 leaves it out of every core. Here it is taken out of the kernel's."""
    program = start(*dumping(build("unwind/nested_traps.c", "-m32")), ready=None, cwd=directory)
    program.process.wait(PATIENCE)
    (core,) = directory.glob("core*")
    (whole,) = dump_core(core)["threads"]
    trampolines = [frame for frame in whole["frames"] if frame.get("signal")]
    assert [frame["module"] for frame in trampolines] == ["[vdso]"] * 2

    data = core.read_bytes()
    first, count = struct.unpack_from("<28xI12xH", data)
    for header in range(first, first + 32 * count, 32):
        address, size = struct.unpack_from("<8xI4xI", data, header)
        if 0 <= int(trampolines[0]["pc"], 16) - address < size:
            patch(core, header + 16, bytes(4))
    (thread,) = dump_core(core)["threads"]
    assert "[vdso]" not in str(thread)
    assert addresses(thread) == addresses(whole)
    assert [frame["method"] for frame in thread["frames"]].count("signal") == 2


def test_what_is_no_usable_core_is_told_apart(build, core, directory, client):
    run("zstd", core, "-o", directory / "core.zst")
    os.mkfifo(directory / "fifo")
    (directory / "text").write_text("hello\n")
    patch(core, 18, struct.pack("<H", 0x1234))
    for path, cause in [(directory / "core.zst", "compressed with zstd; unpack it first"),
                        (directory / "fifo", "not a regular file"),
                        (directory, "not a regular file"),
                        (directory / "text", "not a core file: it is not ELF"),
                        (build("doomed.c"), "not a core file: it is a program"),
                        (core, "not supported: ELF machine 4660")]:
        message = refusal(client, "attach", core=str(path))
        assert str(path) in message and cause in message
    assert "exactly one of" in refusal(client, core=str(core), pid=1)
