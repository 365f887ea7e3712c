"""Whole cores with the right files, against the live process and gdb."""

import base64
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from cores import crash, dump_core, dumping, gcore, gdb_batch, gdb_stacks, kernel_core
from harness import (STACKD, RpcError, addresses, build_go, dump, functions, oldest_first, run,
                     symbol_address)

CRASH = ["store", "obey", "relay", "victim"]

# The emulator, the compiler, its flags, and where the guest's libraries are.
GUESTS = [
    ("qemu-x86_64", "gcc", (), "/"),
    ("qemu-x86_64", "gcc", ("-static",), "/"),
    # qemu leaves out code that starts with an ELF header, so these cores have no build-id.
    ("qemu-x86_64", "gcc", ("-Wl,-z,noseparate-code", "-pie"), "/"),
    ("qemu-x86_64", "gcc", ("-Wl,-z,noseparate-code", "-no-pie"), "/"),
    ("qemu-x86_64", "gcc", ("-Wl,-z,noseparate-code", "-static"), "/"),
    ("qemu-i386", "gcc", ("-m32",), "/"),
    ("qemu-i386", "gcc", ("-m32", "-static"), "/"),
    *((f"qemu-{emulator}", f"{triple}-gcc", (flag,), f"/usr/{triple}")
      for emulator, triple in [("aarch64", "aarch64-linux-gnu"), ("arm", "arm-linux-gnueabihf"),
                               ("ppc", "powerpc-linux-gnu"), ("ppc64", "powerpc64-linux-gnu"),
                               ("ppc64le", "powerpc64le-linux-gnu")]
      for flag in ("-pie", "-static")),
]


def frames_by_tid(stacks):
    return {thread["tid"]: (thread["frames"], thread["end"]) for thread in stacks["threads"]}


def addresses_by_tid(stacks):
    return {thread["tid"]: addresses(thread) for thread in stacks["threads"]}


@pytest.fixture
def doomed(build, start, directory):
    def start_doomed(*flags, arguments=(), **options):
        command = dumping(build("doomed.c", *flags), *arguments, **options)
        return start(*command, cwd=directory).wait_until_blocked()

    return start_doomed


@pytest.mark.parametrize("flags", ["", "-m32", "-static", "-fuse-ld=lld -Wl,--build-id=none"])
def test_cores_give_the_stacks_of_the_live_process_and_of_gdb(build, doomed, directory, flags):
    program = doomed(*flags.split())
    live = dump(program.pid)
    snapshot = gcore(program.pid, directory / "snapshot")
    for core, signals in ((snapshot, []), (kernel_core(program.wait_until_blocked()), ["SIGABRT"])):
        dead = dump_core(core)
        assert frames_by_tid(dead) == frames_by_tid(live)
        assert addresses_by_tid(dead) == gdb_stacks(build("doomed.c", *flags.split()), core)
        assert {**dead, "threads": []} == {**live, "threads": []}
        assert [thread["signal"] for thread in dead["threads"] if "signal" in thread] == signals
        assert not any("faultAddress" in thread for thread in dead["threads"])


@pytest.mark.parametrize("flags", [(), ("-m32",)])
@pytest.mark.parametrize("writer", ["kernel", "gdb"])
def test_the_crashing_thread_comes_first(build, doomed, directory, writer, flags):
    if writer == "kernel":
        core = kernel_core(doomed(*flags), "store")
    else:
        core = directory / "core"
        (directory / "input").write_text("store\n")
        run(*gdb_batch("--readnever", "-ex", "handle SIGUSR1 nostop", "-ex", "run < input", "-ex",
                       "gcore core", build("doomed.c", *flags)), cwd=directory)
    stacks = dump_core(core)
    first, main, other = oldest_first(stacks)
    assert (first["signal"], first["faultAddress"]) == ("SIGSEGV", "0x1230")
    assert functions(first)[:4] == CRASH
    assert (main["tid"], main["name"]) == (stacks["pid"], "doomed")
    assert "signal" not in main and "signal" not in other
    assert run(STACKD, "dump", "--core", core.name, cwd=directory).splitlines()[2] \
        == f"Thread {first['tid']} (stopped) got SIGSEGV, fault address 0x1230"


@pytest.mark.parametrize("how, name", [("abort", "SIGABRT"), ("noncanonical", "SIGSEGV")])
def test_no_fault_address_is_made_up(doomed, how, name):
    first = dump_core(kernel_core(doomed(), how))["threads"][0]
    assert first["signal"] == name and "faultAddress" not in first and "obey" in functions(first)


@pytest.mark.parametrize("emulator, compiler, flags, sysroot", GUESTS)
def test_qemu_cores(build, start, directory, emulator, compiler, flags, sysroot):
    path = Path(shutil.copy(build("doomed.c", *flags, compiler=compiler), directory))
    # gdb cannot follow signed return addresses in qemu's cores.
    processor = ["-cpu", "cortex-a72"] * (emulator == "qemu-aarch64")
    command = dumping(emulator, *processor, "-L", sysroot, "./doomed", memory_filter=0)
    program = start(*command, cwd=directory).wait_until_blocked()
    crash(program, "store")
    (core,) = directory.glob("qemu_doomed_*.core")
    stacks = dump_core(core, "--sysroot", sysroot)
    first, main, other = oldest_first(stacks)
    assert (stacks["pid"], stacks["name"], stacks.get("warnings")) == (program.pid, "doomed", None)
    assert first["signal"] == "SIGSEGV" and functions(first)[:4] == CRASH
    assert "main" in functions(main) and {"on_signal", "bystander"} <= set(functions(other))
    assert {thread["end"]["reason"] for thread in stacks["threads"]} == {"outermost"}
    # Without its headers, gdb cannot place a position-independent program.
    if "-pie" not in flags:
        ours = addresses_by_tid(stacks)
        # Elsewhere, gdb stops or hangs at qemu's signal trampoline.
        skipped = 0 if emulator == "qemu-x86_64" else other["tid"]
        ours.pop(skipped, None)
        assert ours == gdb_stacks(path, core, sysroot, skipped)

    shutil.copy(build("doomed.c", *flags, "-DPATCHED", compiler=compiler), path)
    assert "doomed was not used: its" in dump_core(core, "--sysroot", sysroot)["warnings"][0]


def test_a_crash_in_the_vdso(doomed):
    first = dump_core(kernel_core(doomed(), "vdso"))["threads"][0]
    assert first["frames"][0]["module"] == "[vdso]" and "time" in functions(first)[0]
    assert functions(first)[1:4] == CRASH[1:]


def test_jit_code_is_walked_and_a_perf_map_beside_the_core_names_it(build, start, directory):
    program = start(*dumping("stdbuf", "-oL", build("names/jit.c")), cwd=directory, ready=None)
    address = program.read_line()
    live = dump(program.wait_until_blocked().pid)
    core = kernel_core(program)
    assert frames_by_tid(dump_core(core)) == frames_by_tid(live)
    (directory / f"perf-{program.pid}.map").write_text(f"{address[2:]} 8 compiled\n")
    names = functions(dump_core(core)["threads"][0])
    assert names[names.index("compiled") + 1] == "main"


def test_a_program_that_was_run_through_its_loader(build, start, directory):
    program = start(*dumping("/lib64/ld-linux-x86-64.so.2", build("doomed.c")), cwd=directory)
    assert functions(dump_core(kernel_core(program, "store"))["threads"][0])[:4] == CRASH


def test_the_go_linkers_hash_vouches_for_a_program_that_is_newer_than_its_core(start, directory):
    path = Path(shutil.copy(build_go("names/shop.go"), directory))
    # Since 1.24 the linker adds an ordinary build-id too. This makes it a note of another kind.
    path.write_bytes(path.read_bytes().replace(b"\3\0\0\0GNU\0", b"\0\0\0\0GNU\0", 1))
    program = start("env", "GOTRACEBACK=crash", *dumping(path), cwd=directory).wait_until_blocked()
    core = kernel_core(program)
    os.utime(path, (0, core.stat().st_mtime + 1))
    stacks = dump_core(core)
    assert "warnings" not in stacks
    assert "runtime.sighandler" in functions(stacks["threads"][0])
    data = path.read_bytes()
    place = data.index(b"Go\0\0") + 4
    path.write_bytes(data[:place] + b"?" + data[place + 1:])
    assert "was not used: its bytes differ" in dump_core(core)["warnings"][0]


def test_methods_answer_as_they_did_for_the_process(build, doomed, client):
    program = doomed("-no-pie")
    code = hex(symbol_address(build("doomed.c", "-no-pie"), "obey") + 1)
    data = hex(symbol_address(build("doomed.c", "-no-pie"), "wild"))

    def answers(target):
        return [client.call("modules", target=target),
                client.call("symbolize", target=target, addresses=[code, data]),
                client.call("explain", target=target, address=code),
                client.call("frames", target=target, tid=program.pid)["frames"],
                # From the headers, which are in the core, through the code, which is not.
                client.call("readMemory", target=target, address="0x400ff0", length=4096),
                client.call("readMemory", target=target, address=data, length=8)]

    live = answers(client.attach(program.pid))
    assert struct.unpack("Q", base64.b64decode(live[-1]["data"])) == (0x1230,)
    attached = client.call("attach", core=str(kernel_core(program, "store")))
    assert attached == {"target": 2, "pid": program.pid, "arch": "x86_64", "state": "stopped"}
    assert answers(2) == live and answers(2) == live

    threads = client.call("threads", target=2)["threads"]
    assert [thread.get("signal") for thread in threads] == ["SIGSEGV", None, None]
    assert client.call("pause", target=2) == {"state": "stopped"}
    assert client.call("wait", target=2) \
        == {"state": "stopped", "tid": threads[0]["tid"], "signal": "SIGSEGV"}
    for kind, method, parameters in [("unsupported", "resume", {}),
                                     ("noSuchThread", "frames", {"tid": 1}),
                                     ("unreadable", "readMemory", {"address": 16, "length": 1})]:
        with pytest.raises(RpcError) as refusal:
            client.call(method, target=2, **parameters)
        assert refusal.value.kind == kind
    assert client.call("detach", target=2) == {}
    assert 2 not in [message["params"]["target"] for message in client.notifications]


def test_a_huge_core_costs_no_more_than_a_small_one(doomed, server, client):
    def bytes_read_for(core):
        def so_far():
            return int(Path(f"/proc/{server.process.pid}/io").read_text().split()[1])

        before = so_far()
        stacks = client.call("stacks", core=str(core), symbols="names")
        assert functions(stacks["threads"][0])[:4] == CRASH
        return so_far() - before

    small, huge = kernel_core(doomed(), "store"), kernel_core(doomed(arguments=[10]), "store")
    assert huge.stat().st_size > 10 << 30
    assert bytes_read_for(huge) < 2 * bytes_read_for(small) < 512 << 10


@pytest.mark.parametrize("arguments", ["--core a 1", "--core a --remote b:1", "--core a --core b"])
def test_a_core_goes_with_no_other_target(arguments):
    done = subprocess.run([STACKD, "dump", *arguments.split()], capture_output=True, text=True)
    assert done.returncode == 2 and "--core" in done.stderr
