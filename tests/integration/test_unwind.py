"""`unwind`, fed piece by piece, against the live walk of the same thread."""

import base64
import os
import random
import shutil
from pathlib import Path

import pytest
from cross import VARIANTS
from frontend import feed, memory_of, modules_in_maps, piece
from harness import PROGRAMS, RpcError, addresses, functions, wait_until
from naming import NO_BUILD_ID
from wiping import wipe, wipe_with_libraries

WORD_SIZES = pytest.mark.parametrize("bits", ["-m64", "-m32"])
WIPED = pytest.mark.parametrize("is_wiped", [False, True], ids=["tables", "wiped"])
TROUBLE = ("unwind/trouble.c", "-DWITH_ASSEMBLY", PROGRAMS / "unwind/assembly.S")


class Stop:
    """A stopped thread: its live walk, and what a frontend would know of it."""

    def __init__(self, client, attached, tid, modules, read, **options):
        self.client = client
        self.read = read
        self.target = attached["target"]
        self.live = client.call("frames", target=attached["target"], tid=tid, registers=True)
        self.memory = []
        self.request = {"arch": attached["arch"], "registers": self.live["frames"][0]["registers"],
                        "modules": modules, "frameRegisters": True, **options}

    def feed(self, least=0, **changes):
        return feed(self.client, self.read, self.memory, least, **{**self.request, **changes})

    def ask(self, **changes):
        return self.client.call("unwind", **{**self.request, "memory": self.memory, **changes})

    def is_live(self, answer):
        return (answer["frames"], answer["end"]) == (self.live["frames"], self.live["end"])

    def check(self, least=0, **changes):
        """No answer on the way may have a frame that the whole stack lacks."""
        *partial, whole = self.feed(least, **changes)
        assert (whole["frames"], whole["end"]) == (self.live["frames"], self.live["end"])
        assert partial
        for answer in partial:
            assert answer["end"]["reason"] == "unreadable"
            assert addresses(answer) == addresses(whole)[:len(addresses(answer))]
        return whole


@pytest.fixture
def stop(client):
    def stop_thread(pid, tid=None):
        attached = client.call("attach", pid=pid)
        client.call("pause", target=attached["target"])
        return Stop(client, attached, tid or pid, modules_in_maps(pid), memory_of(pid))

    return stop_thread


@pytest.fixture
def calls(stop, start, build):
    return stop(start(build("calls.c")).wait_until_blocked().pid)


@pytest.fixture
def trouble(stop, start, build, directory):
    def start_trouble(how, program, is_wiped=False):
        if is_wiped:
            program = wipe_with_libraries(program, directory)
        process = start(program, how, cwd=directory,
                        env={**os.environ, "LD_LIBRARY_PATH": str(directory)})
        return stop(process.wait_until_blocked().pid)

    return start_trouble


@WORD_SIZES
@WIPED
@pytest.mark.parametrize("how", ["signals", "null_call", "wild_call", "smash_and_abort"])
def test_x86_stacks_equal_the_live_ones(trouble, build, bits, is_wiped, how):
    whole = trouble(how, build("unwind/trouble.c", bits), is_wiped).check(least=256 * is_wiped)
    mark = "gap" if how == "smash_and_abort" else "signal"
    assert any(frame.get(mark) for frame in whole["frames"])
    assert "warnings" not in whole


@WORD_SIZES
def test_a_walk_leads_out_of_a_vdso_that_it_asks_for(client, stop, start, build, bits):
    pid = start(build("parked.c", bits), 0, 1, "spin").pid

    def stop_in_vdso():
        thread = stop(pid)
        if thread.live["frames"][0].get("module") == "[vdso]":
            return thread
        client.call("detach", target=thread.target)

    thread = wait_until(stop_in_vdso, "a stop inside the vDSO")
    assert "main" in functions(thread.check())
    for path in ("linux-vdso.so.1", None):
        modules = [{**each, "path": path} if each["path"] == "[vdso]" else each
                   for each in thread.request["modules"]]
        answer = thread.ask(modules=modules)
        assert addresses(answer) == addresses(thread.live) and "warnings" not in answer


def test_generated_code_is_asked_for_and_analysed(trouble, build):
    whole = trouble("generated", build(*TROUBLE)).check()
    assert "module" not in whole["frames"][functions(whole).index("run_generated_code") - 1]


@WIPED
@pytest.mark.parametrize("name", VARIANTS)
def test_other_architectures_equal_the_live_walk(network, inside, build, directory, name, is_wiped):
    variant = VARIANTS[name]
    root = variant.make_root(directory / "root", is_wiped)
    built = build("unwind/frames.c", *variant.flags, compiler=variant.compiler)
    program = (wipe if is_wiped else shutil.copy)(built, directory / "frames")
    guest = network.qemu(directory / "socket", *variant.command(root, program))
    attached = inside.call("attach", remote=f"unix:{directory}/socket", sysroot=str(root))
    target = attached["target"]
    inside.call("resume", target=target)
    tid = inside.call("wait", target=target)["tid"]

    def read(address, length):
        try:
            return base64.b64decode(inside.call("readMemory", target=target, address=hex(address),
                                                length=length)["data"])
        except RpcError:
            return b""

    modules = [{"path": each["path"], "base": each["start"]}
               for each in inside.call("modules", target=target)["modules"]]
    whole = Stop(inside, attached, tid, modules, read, sysroot=str(root)).check(least=64)
    truth = [int(word, 16) & ~1 for word in guest.read_line().split()]
    assert [pc for pc in addresses(whole) if pc in truth] == truth
    assert whole["end"] == {"reason": "outermost"}


def test_the_stack_alone_is_enough_where_there_are_files_and_tables(calls):
    sp = int(calls.live["frames"][0]["sp"], 16)
    assert calls.is_live(calls.ask(memory=[piece(sp, calls.read(sp, 1 << 20))]))
    assert calls.ask()["end"]["reason"] == "unreadable", "no memory is kept between requests"


def test_pieces_may_be_small_unsorted_and_overlapping_and_the_later_one_counts(calls):
    sp = int(calls.live["frames"][0]["sp"], 16)
    stack = calls.read(sp, 1 << 14)
    pieces = [piece(sp + at, stack[at:at + 3 + at % 4]) for at in range(0, len(stack), 3)]
    random.Random(1).shuffle(pieces)
    assert calls.is_live(calls.ask(memory=[piece(sp, b"A" * len(stack)), *pieces]))
    wrapped = {"address": sp, "data": base64.encodebytes(stack).decode().replace("\n", "\r\n")}
    assert calls.is_live(calls.ask(memory=[wrapped]))


def test_empty_data_says_that_a_page_is_unmapped_and_ends_the_loop(calls):
    first, *_, last = feed(calls.client, lambda *_: b"", [], **calls.request)
    assert last["end"] == {"reason": "unreadable", "address": first["end"]["address"]}
    assert addresses(last) == addresses(calls.live)[:1]


def test_a_program_at_a_fixed_address_takes_that_or_zero_as_its_base(stop, start, build):
    thread = stop(start(build("calls.c", "-no-pie")).wait_until_blocked().pid)
    thread.check()
    program, *rest = thread.request["modules"]
    assert thread.is_live(thread.ask(modules=[*rest, {**program, "base": 0}]))
    assert "at that base" in thread.ask(modules=[*rest, {**program, "base": 4096}])["warnings"][0]


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_module_may_be_listed_once_for_each_mapping(calls, is_missing):
    program, *rest = calls.request["modules"]
    path = program["path"] + "-gone" * is_missing
    repeats = [{"path": path, "base": int(program["base"], 16) + 4096 * page} for page in range(4)]
    answer = calls.feed(modules=[*rest, *reversed(repeats)])[-1]
    assert addresses(answer) == addresses(calls.live)
    assert len(answer.get("warnings", [])) == is_missing


def test_a_file_is_looked_for_afresh_and_another_build_is_not_used(stop, start, build, directory):
    path = directory / "my prógram"
    shutil.copy(build("calls.c"), path)
    thread = stop(start(path).wait_until_blocked().pid)
    thread.check()
    base = int(thread.request["modules"][0]["base"], 16)
    thread.memory.append(piece(base, thread.read(base, 4096)))
    assert thread.is_live(thread.ask())
    path.unlink()
    shutil.copy(build("calls.c", "-O0"), path)
    answer = thread.feed()[-1]
    assert addresses(answer) == addresses(thread.live)
    assert "build-id differs" in answer["warnings"][0]
    (directory / "kept").mkdir()
    shutil.copy(build("calls.c"), directory / "kept" / path.name)
    assert thread.is_live(thread.ask(debugDirs=[str(directory / "kept")]))


def test_without_a_build_id_the_headers_tell_another_build(stop, start, build, directory):
    path = Path(shutil.copy(build("calls.c", NO_BUILD_ID), directory))
    thread = stop(start(path).wait_until_blocked().pid)
    base = int(thread.request["modules"][0]["base"], 16)
    thread.memory.append(piece(base, thread.read(base, 4096)))
    thread.check()
    path.unlink()
    shutil.copy(build("calls.c", NO_BUILD_ID, "-O0"), path)
    answer = thread.feed()[-1]
    assert addresses(answer) == addresses(thread.live)
    assert "its headers differ" in answer["warnings"][0]


def test_walk_options_and_the_source_map_apply(calls):
    calls.check()
    assert calls.ask(start=1, count=2) == {"frames": calls.live["frames"][1:3],
                                           "end": {"reason": "limit"}}
    assert calls.ask(memory=[], stopAt=functions(calls.live)[0])["end"] == {"reason": "stopAt"}
    last = calls.ask(stopAt="main", sourceMap={str(PROGRAMS): "/src"}, frameRegisters=None)
    assert last["frames"][-1]["file"] == "/src/calls.c" and "registers" not in last["frames"][-1]


def test_a_repeat_works_nothing_out_again(calls):
    calls.check()
    before = calls.client.call("stats")["cache"]
    assert calls.is_live(calls.ask())
    after = calls.client.call("stats")["cache"]
    assert after["names"] == before["names"]
    assert after["modules"]["misses"] == before["modules"]["misses"]


@pytest.mark.parametrize("arch, given, meant", [
    ("X86_64", {"sp": 9, "RIP": 2, "%rsp": 4, "fp": 6, "eax": 1, "xmm0": {"v2": [0, 0]},
                "r8": None},
     {"rip": 2, "rsp": 4, "rbp": 6}),
    ("i386", {"$pc": 2, "sp": "0xffffffffff000000"}, {"eip": 2, "esp": 0xff000000}),
    ("aarch64", {"pc": 2, "sp": 4, "fp": 6, "LR": 8, "v0": "{0x00 0x01}"},
     {"pc": 2, "sp": 4, "x29": 6, "x30": 8}),
    ("arm", {"r15": 2, "r13": 4, "fp": 6, "r14": 8, "ip": 1},
     {"pc": 2, "sp": 4, "r11": 6, "lr": 8, "r12": 1}),
    ("riscv64", {"pc": 2, "x2": 4, "s0": 6, "x8": 6, "x1": 8, "x0": 0},
     {"pc": 2, "sp": 4, "fp": 6, "ra": 8}),
    ("ppc64le", {"nip": 2, "sp": 4, "link": 8}, {"pc": 2, "r1": 4, "lr": 8}),
    ("sparc", {"pc": 2, "%o6": 4, "%i6": 6}, {"pc": 2, "sp": 4, "fp": 6}),
    ("alpha", {"pc": 2, "r30": 4, "r26": 8, "pv": 1}, {"pc": 2, "sp": 4, "ra": 8, "t12": 1}),
])
def test_registers_go_by_the_names_that_frontends_use(client, arch, given, meant):
    top = client.call("unwind", arch=arch, registers=given, frameRegisters=True)["frames"][0]
    assert top["registers"] == {name: hex(value) for name, value in meant.items()}


def test_bad_requests_name_their_cause(client):
    for change, cause in [
            ({"arch": "vax"}, 'no architecture "vax".*x86_64, i386'),
            ({"registers": {"eip": 1, "esp": 2}}, 'needs "rip"'),
            ({"registers": {"pc": 1}}, 'needs "rsp"'),
            ({"registers": {"pc": "12", "sp": 2}}, '"pc" must be an address'),
            ({"registers": {"rip": 1, "RIP": 2, "sp": 2}}, "two values for rip"),
            ({"memory": [{"address": 1}]}, 'an item of "memory" needs "data"'),
            ({"memory": [{"address": 1, "data": "AA-_"}]}, "at 0x1 must be base64"),
            ({"memory": [{"address": 1, "data": "AAAAAA"}]}, "must be base64"),
            ({"memory": [piece(2**64 - 2, b"abcd")]}, "off the end of memory"),
            ({"modules": [{"base": 0, "bias": 0}]}, 'no parameter "bias"'),
            ({"modules": [{"base": 0}] * 8193}, "limit of 8192"),
            ({"sysroot": "/nonexistent"}, "as the sysroot")]:
        with pytest.raises(RpcError, match=cause):
            client.call("unwind", **{"arch": "x86_64", "registers": {"pc": 1, "sp": 2}, **change})


def test_the_loop_ends_on_noise_for_every_architecture(client):
    noise = random.Random(2)
    for arch in client.call("hello")["architectures"]:
        for sp in (0, 0x7000, 2**32 - 8, 2**64 - 8):
            answers = feed(
                client, lambda address, length: noise.randbytes(length) * (address < 0x8000), [],
                4096, arch=arch, registers={"pc": 0x1100, "sp": hex(sp), "fp": 0x7100},
                modules=[{"base": 0x1000, "size": 0x1000}, {"base": 0x1800, "size": 0x1000},
                         {"base": 0x3000}, {"base": hex(2**64 - 1)}], count=100)
            assert len(answers) < 100 and answers[-1]["frames"][0]["pc"] == "0x1100"


def test_data_files_in_a_maps_file_bring_no_warning(calls):
    data = [{"path": path, "base": 4096 * page}
            for page, path in enumerate([__file__, "/no/such/locale-archive"], 16)]
    answer = calls.feed(modules=[*calls.request["modules"], *data])[-1]
    assert calls.is_live(answer) and "warnings" not in answer
