"""The limits on what a target's files, a core or a stub may ask of the server. Past each, the
answer names it. Every server here is under a cap on memory and processor time."""

import itertools
import lzma
import re
import struct

import pytest
from cores import HEADER_SIZE, NT_FILE, NT_PRSTATUS, SEGMENT, dumping, kernel_core, notes, segments
from frontend import piece
from harness import RpcError, functions, run, symbol_address
from naming import NAMELESS, NO_BUILD_ID, build_chain
from scripted_stub import HOSTED, ScriptedStub, packet
from strain import CappedServer

MIB = 1 << 20
GIB = 1 << 30
DEPTH = 20_000
DEEP_THREADS = 8_000_000 // DEPTH + 2


@pytest.fixture
def server(cleanup, directory):
    return cleanup.enter_context(CappedServer(directory / "server.sock"))


@pytest.fixture
def program(build, start):
    """With no build-id, it has to be fetched from a stub."""
    return start(build("calls.c", NO_BUILD_ID)).wait_until_blocked()


@pytest.fixture
def stub(directory):
    """`answer` gives the body of a reply, or None to leave it as it is."""
    numbers = itertools.count()

    def start_stub(pid, answer, features=""):
        return ScriptedStub(directory / f"stub{next(numbers)}", pid,
                            lambda request, reply: packet(answer(request, reply) or reply),
                            HOSTED + features).address

    return start_stub


def part_of(data, request):
    """What a qXfer request asks for."""
    offset, size = (int(word, 16) for word in request.rpartition(":")[2].split(","))
    return (b"m" if offset + size < len(data) else b"l") + data[offset:offset + size]


def serving(path, data):
    """An answer that gives one file through vFile."""
    def answer(request, _):
        if request.startswith(f"vFile:open:{path.encode().hex()},"):
            return b"F5"
        if request.startswith("vFile:pread:5,"):
            size, offset = (int(word, 16) for word in request.split(",")[1:])
            return b"F%x;%s" % (len(part := data[offset:offset + size]), part)

    return answer


def first_page(code_size):
    """Of a library whose one segment has that size."""
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 3, 62, 1, 0, HEADER_SIZE, 0, 0,
                         HEADER_SIZE, SEGMENT.size, 1)
    return (header + SEGMENT.pack(1, 5, 0, 0, 0, code_size, code_size, 4096)).ljust(4096, b"\0")


def test_mini_debug_info_size(directory, look):
    """A stream's blocks may be repeated, as long as nobody reads on to its index."""
    whole = lzma.compress(bytes(4 * MIB), preset=0)
    index_size = 4 * (struct.unpack("<I", whole[-8:-4])[0] + 1)
    (directory / "packed").write_bytes(whole[:12] + whole[12:-12 - index_size] * 1000)
    program = build_chain(directory)
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={directory}/packed", program)
    view = look(program)
    assert view.chain() == NAMELESS and "inflates past the 256 MiB limit" in view.faults()


@pytest.mark.parametrize("depth, innermost", [(255, "f0"), (300, "f0"), (600, None)])
def test_inlined_calls(directory, client, look, depth, innermost):
    """Function number n is on line n + 1. Whatever is left out, no frame has another's line."""
    inline = "static inline __attribute__((always_inline)) void"
    lines = [f'{inline} f0(void) {{ __asm__ volatile("mark: nop"); }}',
             *(f"{inline} f{n}(void) {{ f{n - 1}(); }}" for n in range(1, depth)),
             f"void f{depth}(void) {{ f{depth - 1}(); }}",
             "#include <unistd.h>", 'int main(void) { write(1, "ready\\n", 6); pause(); }']
    (directory / "deep.c").write_text("\n".join(lines))
    path = directory / "deep"
    run("gcc", "-O1", "-g", "-no-pie", directory / "deep.c", "-o", path)
    view = look(path)
    (answer,) = client.call("symbolize", target=view.target,
                            addresses=[symbol_address(path, "mark")])["addresses"]
    placed = [(frame["function"], frame["line"]) for frame in answer["frames"] if "line" in frame]
    assert len(answer["frames"]) == 256 and len(placed) == 256 - (innermost is None)
    assert all(function == f"f{line - 1}" for function, line in placed)
    assert placed[-1][0] == f"f{depth}" and innermost in (None, placed[0][0])
    assert view.module("deep").get("faults", []) == [
        "inlined calls were left out: an address has more than the limit of 256"] * (depth > 255)


def test_a_linker_name_past_its_limit_stays_mangled(directory, client):
    names = [f"_Z{size}{'x' * size}v" for size in (8185, 8186)]
    (directory / "long.c").write_text("".join(f"void {name}(void) {{}}" for name in names))
    path = directory / "long.so"
    run("gcc", "-shared", "-nostdlib", directory / "long.c", "-o", path)
    answers = client.call("symbolize", path=str(path),
                          addresses=[symbol_address(path, name) for name in names])["addresses"]
    assert len(names[0]) == 8192
    assert [functions(answer) for answer in answers] == [["x" * 8185 + "()"], [names[1]]]


def test_a_copy_from_a_live_process(directory, start, client):
    """The file is no ELF file, so only the process's memory has the module."""
    (directory / "blank").write_bytes(bytes(4096))
    program = start("/usr/bin/python3", "-uc", f"""import ctypes, mmap, os
page = mmap.mmap(os.open("{directory}/blank", os.O_RDONLY), 0, mmap.MAP_PRIVATE, 7)
page.write({first_page(GIB + 1)})
print(ctypes.addressof(ctypes.c_char.from_buffer(page)))
input()""", ready=None)
    address = int(program.read_line())
    answer = client.call("symbolize", target=client.attach(program.pid), addresses=[address])
    assert answer["warnings"] \
        == [f"{directory}/blank was not copied from memory: it is over the limit of 1 GiB"]


def test_copies_from_supplied_memory(client):
    answer = client.call("unwind", arch="x86_64", registers={"pc": 0x10800, "sp": 0x1000},
                         modules=[{"base": 0x10000}], memory=[piece(0x10000, first_page(9 * MIB))])
    assert "over the limit of 8 MiB" in answer["warnings"][0]


def write_core(path, note_bytes, loads):
    """What a load's bytes leave of its saved size is a hole in the file."""
    offset = HEADER_SIZE + SEGMENT.size * (1 + len(loads))
    table = SEGMENT.pack(4, 0, offset, 0, 0, len(note_bytes), 0, 4)
    with path.open("wb") as file:
        file.seek(offset)
        offset += file.write(note_bytes)
        for flags, address, data, saved_size, size in loads:
            table += SEGMENT.pack(1, flags, offset, address, 0, saved_size, size, 1)
            file.seek(offset)
            file.write(data)
            offset += saved_size
        file.truncate(offset)
        file.seek(0)
        file.write(struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 4, 62, 1, 0, HEADER_SIZE, 0, 0,
                               HEADER_SIZE, SEGMENT.size, 1 + len(loads)) + table)
    return str(path)


def note(kind, body):
    return struct.pack("<3I8s", 5, len(body), kind, b"CORE") + body + bytes(-len(body) % 4)


def small_core(path, bases, loads=()):
    """One thread, at the first of the bases. A file is mapped at each."""
    status = struct.pack("<32xI76x128xQ16xQ64x", 1, bases[0] + 0x800, 0x1000)
    files = struct.pack("<2Q", len(bases), 4096) \
        + b"".join(struct.pack("<3Q", base, base + 4096, 0) for base in bases) \
        + b"".join(b"/nonexistent/%x\0" % base for base in bases)
    return write_core(path, note(NT_PRSTATUS, status) + note(NT_FILE, files), loads)


def test_core_segments(directory, client):
    def refusal(count):
        (directory / "core").write_bytes(struct.pack(
            "<16sHHIQQQIHHHHHH44xI16x", b"\x7fELF\2\1\1", 4, 62, 1, 0, 128, 64, 0, HEADER_SIZE,
            SEGMENT.size, 0xffff, 64, 1, 0, count))
        with pytest.raises(RpcError) as caught:
            client.call("stacks", core=str(directory / "core"))
        return f"{caught.value.kind}: {caught.value.message}"

    assert re.match("badFile: .* is cut short", refusal(1 << 22))
    assert re.match("limitExceeded: .* past the limit of 4194304", refusal((1 << 22) + 1))


@pytest.mark.parametrize("count", [8192, 8193])
def test_core_modules(directory, client, count):
    core = small_core(directory / "core", [(i + 1) << 16 for i in range(count)])
    assert client.call("stacks", core=core).get("warnings", []) == [
        "modules were left out: there are more than the limit of 8192"] * (count > 8192)


def test_copies_from_a_core(directory, client):
    size = GIB + 4096
    core = small_core(directory / "core", [GIB], [(5, GIB, first_page(size), size, size)])
    assert "over the limit of 1 GiB" in client.call("stacks", core=core)["warnings"][0]


def assert_frames_run_out(client, **subject):
    threads = client.call("stacks", start=4_000_000, symbols="none", **subject)["threads"]
    ends = [thread["end"]["reason"] for thread in threads]
    assert ends == ["outermost"] * (DEEP_THREADS - 3) + ["limit"] * 3


def test_frames_in_all_threads_of_a_core(build, start, directory, client):
    core = kernel_core(start(*dumping(build("calls.c"), DEPTH), cwd=directory).wait_until_blocked())
    data = core.read_bytes()
    first, *loads = segments(data)
    (status,) = notes(data, NT_PRSTATUS)
    more_threads = note(NT_PRSTATUS, data[status + 20:status + 356]) * (DEEP_THREADS - 1)
    assert_frames_run_out(client, core=write_core(
        directory / "many", data[first[2]:first[2] + first[5]] + more_threads,
        [(flags, address, data[offset:offset + saved_size], saved_size, size)
         for _, flags, offset, address, _, saved_size, size, _ in loads]))


def test_frames_in_all_threads_of_a_remote(build, start, stub, client):
    pid = start(build("calls.c"), DEPTH).wait_until_blocked().pid
    tids = b"m" + b",".join(b"%x" % (pid + i) for i in range(DEEP_THREADS))
    assert_frames_run_out(client, remote=stub(pid, lambda request, _: (
        tids if request == "qfThreadInfo" else b"OK" if request.startswith("Hg") else None)))


@pytest.mark.parametrize("prefix, reply, words", [
    ("g", b"1" * (MIB + 1), "past the limit of 1048576 bytes"),
    ("qXfer:features", b"m" + b" " * 8176, "past the limit of 16 MiB"),
    ("qsThreadInfo", b"m" + b"1," * 9999, "the limit of 131072 threads")],
    ids=["packet", "document", "threads"])
def test_what_a_stub_sends(program, stub, client, prefix, reply, words):
    features = ";qXfer:features:read+" * prefix.startswith("qXfer")
    address = stub(program.pid, lambda request, _: request.startswith(prefix) and reply, features)
    with pytest.raises(RpcError, match=words) as caught:
        client.call("stacks", remote=address)
    assert caught.value.kind == "remoteFailed"


def test_remote_modules(program, stub, client):
    libraries = b"<list>%s</list>" % b"".join(b'<library l_addr="%d"/>' % (4096 + i)
                                              for i in range(8192))
    address = stub(program.pid, lambda request, _: (
        request.startswith("qXfer:libraries") and part_of(libraries, request)),
        ";qXfer:libraries-svr4:read+")
    assert client.call("stacks", remote=address, count=1)["warnings"] \
        == ["modules were left out: there are more than the limit of 8192"]


def test_copies_from_a_remote(program, stub, client):
    def inflate(_, reply):
        if reply.startswith(b"\x7fELF".hex().encode()):
            page = bytearray.fromhex(reply.decode())
            last = max(i for i, segment in enumerate(segments(page)) if segment[0] == 1)
            struct.pack_into("<Q", page, HEADER_SIZE + last * SEGMENT.size + 32, GIB)
            return page.replace(b"GNU\0", b"GNX\0").hex().encode()

    stacks = client.call("stacks", remote=stub(program.pid, inflate))
    assert "module" not in stacks["threads"][0]["frames"][0]
    assert any(warning.endswith("libc.so.6 was not copied from memory: the copies would be over "
                                "the limit of 1 GiB") for warning in stacks["warnings"])


def test_sections_of_a_remote_module(build, start, stub, directory, client):
    """The second time, the module's copy comes from the cache."""
    path = directory / "calls"
    data = bytearray(build("calls.c").read_bytes())
    path.write_bytes(data)
    path.chmod(0o755)
    pid = start(path).wait_until_blocked().pid
    path.unlink()
    (table,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    (symbols,) = [at for at in range(table, table + 64 * count, 64) if data[at + 4] == 2]
    struct.pack_into("<Q", data, symbols + 32, 128 * MIB)
    for answer in serving(f"/proc/{pid}/exe", bytes(data)), lambda *_: None:
        (directory / "stub").unlink(missing_ok=True)
        speaker = ScriptedStub(directory / "stub", pid, lambda request, reply: packet(
            answer(request, reply) or reply), HOSTED)
        stacks = client.call("stacks", remote=speaker.address)
        assert stacks["threads"][0]["end"] == {"reason": "outermost"}
        assert stacks["warnings"] == [f"the symbols or tables of {path} were not fetched: they are "
                                      "over the limit of 128 MiB"]
        speaker.finish()


def test_remote_maps_file(build, start, stub, client):
    jit = start(build("names/jit.c"), ready=None)
    jit.read_line()
    answer = serving(f"/proc/{jit.wait_until_blocked().pid}/maps", b"\n" * (16 * MIB + 1))
    assert client.call("stacks", remote=stub(jit.pid, answer), symbols="none")["warnings"] \
        == ["the maps file was not used: it is over the limit of 16 MiB"]
