"""Stacks through real stubs, and what they cost."""

import json
import shutil
import sys

import pytest
from harness import (STACKD, RpcError, addresses, build_program, compile_program, dump, functions,
                     oldest_first, run, task_status, thread_named, thread_states, wait_until)
from stubs import hiding, with_own_libraries


def frames_of(stacks):
    return {thread["tid"]: (thread["name"], thread["frames"], thread["end"])
            for thread in stacks["threads"]}


def dump_remote(network, address, *arguments, prefix=()):
    return json.loads(run(*network.prefix, *prefix, STACKD, "dump", "--json", "--remote", address,
                          *arguments))["processes"][0]


def round_trips(client):
    return client.call("stats")["remoteRoundTrips"]


def is_free(pid):
    return set(task_status(pid, "TracerPid").values()) == {"0"} and \
        set(thread_states(pid).values()) == {"S"}


@pytest.mark.parametrize("flags", [(), ("-m32",), ("-static",), ("-no-pie", "-Wl,--build-id=none")])
def test_gdbserver_gives_the_frames_of_a_local_walk(network, build, launch, flags):
    program = launch(build("parked.c", *flags), 5, 20).wait_until_blocked()
    # With no build-id, no local file can be known to match, and a copy has no lines.
    options = ["--symbols", "names"] if "-no-pie" in flags else []
    local = dump(program.pid, *options)
    remote = dump_remote(network, network.gdbserver(program.pid), *options)
    assert frames_of(remote) == frames_of(local)
    assert [remote[key] for key in ("pid", "name", "arch")] == \
        [local[key] for key in ("pid", "name", "arch")]
    wait_until(lambda: is_free(program.pid), "the detach")


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_lldb_server_gives_the_frames_of_a_local_walk(network, build, launch, flags):
    program = launch(build("parked.c", *flags), 5, 20).wait_until_blocked()
    local = dump(program.pid)
    remote = dump_remote(network, network.lldb_server(program.pid))
    assert (remote["pid"], frames_of(remote)) == (program.pid, frames_of(local))
    wait_until(lambda: is_free(program.pid), "the detach")


def test_valgrind_is_walked_paused_and_left_running(network, inside, build, directory):
    pipes = f"--vgdb-prefix={directory}/vgdb"
    program = network.start("valgrind", "--tool=none", pipes, build("eventful.c"), ready="ready")
    address, _ = network.listen("vgdb", pipes, f"--pid={program.pid}", "--port={port}")
    attached = inside.call("attach", remote=address)
    assert attached["pid"] == program.pid
    for _ in range(2):
        main, idle = oldest_first(inside.call("stacks", target=attached["target"]))
        assert "main" in functions(main) and main["end"]["reason"] == "outermost"
        assert idle["end"]["reason"] == "outermost"
        inside.call("resume", target=attached["target"])
        assert program.ask("hello") == "0"
    inside.call("detach", target=attached["target"])
    assert program.ask("hello") == "0"


@pytest.mark.parametrize("qemu, flags", [("qemu-x86_64", ()), ("qemu-i386", ("-m32",))])
def test_qemu_runs_to_the_crash(network, build, directory, qemu, flags):
    socket = directory / "qemu.sock"
    network.qemu(socket, qemu, build("eventful.c", *flags), "abort")
    stacks = dump_remote(network, f"unix:{socket}", "--continue")
    (crashed,) = [thread for thread in stacks["threads"] if thread["state"] == "stopped"]
    assert {"abort", "obey", "main"} <= set(functions(crashed))
    assert crashed["end"]["reason"] == "outermost"


def test_multi_mode_attaches_by_pid_again_and_again(network, inside, build, launch):
    program = launch(build("parked.c"), 2, 5).wait_until_blocked()
    expected = frames_of(dump(program.pid))
    address = network.multi_gdbserver()
    for host in ("127.0.0.1", "localhost", ""):
        remote = host + address.removeprefix("127.0.0.1")
        assert frames_of(inside.call("stacks", remote=remote, pid=program.pid)) == expected
        wait_until(lambda: is_free(program.pid), "the detach")
    with pytest.raises(RpcError, match="has no process.*give a pid"):
        inside.call("attach", remote=address)
    with pytest.raises(RpcError, match="could not attach to process 2147483647"):
        inside.call("attach", remote=address, pid=2**31 - 1)
    assert inside.call("attach", remote=address, pid=program.pid)["state"] == "paused"


def test_an_ipv6_address_goes_in_brackets(network, build, launch):
    program = launch(build("parked.c"), 1, 5).wait_until_blocked()
    address, _ = network.listen("gdbserver", "--attach", "[::1]:{port}", program.pid)
    assert dump_remote(network, address.replace("127.0.0.1", "[::1]"))["pid"] == program.pid


def test_a_command_is_run_for_dump_but_for_no_client(network, client, build, launch, directory):
    program = launch(build("parked.c"), 1, 5).wait_until_blocked()
    assert frames_of(dump_remote(network, f"| gdbserver - --attach {program.pid}")) == \
        frames_of(dump(program.pid))
    for method in ("attach", "stacks"):
        with pytest.raises(RpcError, match="runs no commands"):
            client.call(method, remote=f"| touch {directory}/ran")
    assert not (directory / "ran").exists()


def test_round_trips_do_not_grow_with_threads(network, inside, build, launch):
    costs = []
    for thread_count in (1, 64, 1000):
        program = launch(build("parked.c"), thread_count, 30)
        before = round_trips(inside)
        target = inside.call("attach", remote=network.gdbserver(program.pid))["target"]
        inside.call("stacks", target=target, symbols="none")
        inside.call("resume", target=target)
        first = round_trips(inside)
        stacks = inside.call("stacks", target=target, symbols="none")
        costs.append((first - before, round_trips(inside) - first))
        assert [thread["end"]["reason"] for thread in stacks["threads"]] == \
            ["outermost"] * (thread_count + 1)
        inside.call("detach", target=target)
    assert costs == [(4, 4)] * 3


def test_a_deep_stack_is_read_ahead_and_then_remembered(network, inside, build, launch):
    program = launch(build("parked.c"), 2, 5000).wait_until_blocked()
    expected = [addresses(thread) for thread in dump(program.pid, "--symbols", "none")["threads"]]
    target = inside.call("attach", remote=network.gdbserver(program.pid))["target"]
    for most in (5, 4):
        before = round_trips(inside)
        stacks = inside.call("stacks", target=target, symbols="none")
        assert [addresses(thread) for thread in stacks["threads"]] == expected
        assert round_trips(inside) - before <= most
        inside.call("resume", target=target)
        program.wait_until_blocked()


def test_with_no_local_files_names_come_in_15_round_trips(network, serve, build, launch, directory):
    files = directory / "files"
    environment = with_own_libraries(build("parked.c"), files)
    program = launch(files / "parked", 64, 30, env=environment).wait_until_blocked()
    expected = frames_of(dump(program.pid, "--symbols", "names"))
    client = serve(prefix=[*network.prefix, *hiding(files)]).connect()
    address, relay = network.relay(network.multi_gdbserver(), 20)
    costs = []
    for _ in range(2):
        before = round_trips(client)
        stacks = client.call("stacks", remote=address, pid=program.pid, symbols="names")
        assert frames_of(stacks) == expected
        costs.append(round_trips(client) - before)
        assert int(relay.read_line()) == costs[-1]
        program.wait_until_blocked()
    assert costs[0] <= 15
    assert costs[1] == 7  # The copies are in the module cache.


@pytest.mark.parametrize("flags", [("-m32",), ("-static",), ("-fno-asynchronous-unwind-tables",)])
def test_a_copy_has_the_files_tables_and_symbols(network, build, launch, directory, flags):
    files = directory / "files"
    with_own_libraries(build("handlers.c", *flags), files)
    program = launch(files / "handlers", "below").wait_until_blocked()
    local = dump(program.pid, "--symbols", "names")
    assert frames_of(local) == frames_of(dump_remote(
        network, network.gdbserver(program.pid), "--symbols", "names", prefix=hiding(files)))


@pytest.mark.parametrize("flaw", ["stripped", "unreadable"])
def test_a_poorer_copy_does_not_hide_a_better_one(network, serve, build, launch, directory, flaw):
    files = directory / "files"
    environment = with_own_libraries(build("parked.c"), files)
    path = files / "parked"
    client = serve(prefix=[*network.prefix, *hiding(files)]).connect()
    address = network.multi_gdbserver()

    def is_walked_as_locally(program):
        local = dump(program.wait_until_blocked().pid, "--symbols", "names")
        assert "main" in functions(oldest_first(local)[0])
        remote = client.call("stacks", remote=address, pid=program.pid, symbols="names")
        return frames_of(remote) == frames_of(local)

    # The stub reads a library by its path, so one that has been deleted cannot be read.
    library = files / "libparked.so"
    shutil.copy(build_program("parked.c", "-shared", "-fPIC"), library)
    run("gcc", "-o", path, library)
    whole = library.read_bytes()
    if flaw == "stripped":
        run("strip", library)
    first = launch(path, 1, 5, env=environment)
    if flaw == "unreadable":
        library.unlink()
    poor = client.call("stacks", remote=address, pid=first.wait_until_blocked().pid)
    library.unlink(missing_ok=True)
    library.write_bytes(whole)
    second = launch(path, 1, 5, env=environment)
    assert is_walked_as_locally(second)
    better = dump(second.wait_until_blocked().pid, "--symbols", "names")
    assert functions(oldest_first(poor)[1]).count(None) > \
        functions(oldest_first(better)[1]).count(None)


def test_a_copy_gets_its_lines_from_debuginfod(network, build, launch, directory):
    files = directory / "files"
    with_own_libraries(build("eventful.c"), files)
    build_id = run("readelf", "-n", files / "eventful").partition("Build ID: ")[2].split()[0]
    (directory / "buildid" / build_id).mkdir(parents=True)
    shutil.copy(files / "eventful", directory / "buildid" / build_id / "debuginfo")
    program = launch(files / "eventful").wait_until_blocked()
    expected = frames_of(dump(program.pid))
    address = network.multi_gdbserver()
    prefix = [*hiding(files), "env", f"DEBUGINFOD_CACHE_PATH={directory}/cache"]
    assert frames_of(dump_remote(network, address, program.pid, prefix=prefix)) != expected
    wait_until(lambda: expected == frames_of(dump_remote(
        network, address, program.wait_until_blocked().pid, "--debuginfod", f"file://{directory}",
        prefix=prefix)), "the download")


def test_a_local_file_is_used_only_if_its_build_id_matches(network, launch, directory):
    files = directory / "files"
    files.mkdir()
    path = compile_program("eventful.c", files / "eventful")
    program = launch(path).wait_until_blocked()
    (directory / "root" / files.relative_to("/")).mkdir(parents=True)
    right = shutil.copy(path, directory / "root" / path.relative_to("/"))
    path.unlink()
    wrong = compile_program("eventful.c", path, "-O0", "-Didle=impostor")
    address = network.multi_gdbserver()

    def function_and_file(*options):
        stacks = dump_remote(network, address, *options, program.wait_until_blocked().pid)
        frame = thread_named(stacks, "idle")["frames"][-3]
        assert frame["module"] == "eventful"
        return frame["function"], "file" in frame

    assert function_and_file("--executable", wrong) == ("idle", False)
    assert function_and_file("--executable", right) == ("idle", True)
    assert function_and_file("--sysroot", directory / "root") == ("idle", True)
    assert function_and_file("--debug-dir", right.parent) == ("idle", True)


@pytest.mark.parametrize("stub", ["gdbserver", "lldb_server"])
def test_jit_code_is_walked_as_locally(network, inside, build, stub):
    program = network.start(build("names/jit.c"))
    page = int(program.read_line(), 16)
    local = dump(program.wait_until_blocked().pid)
    assert any(0 < int(frame["pc"], 16) - page < 8 for frame in local["threads"][0]["frames"])
    target = inside.call("attach", remote=getattr(network, stub)(program.pid))["target"]
    for _ in range(2):
        assert frames_of(inside.call("stacks", target=target)) == frames_of(local)
        inside.call("resume", target=target)
        program.wait_until_blocked()


def test_jit_code_is_found_at_the_end_of_a_long_maps_file(network, launch):
    script = """if True:
        import ctypes, mmap, sys
        page = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE, prot=7)
        page.write(bytes.fromhex("554889e5ffd75dc3"))
        others = [mmap.mmap(-1, 4096) for _ in range(5000)]
        wait = ctypes.CFUNCTYPE(None)(lambda: print("ready", flush=True) or sys.stdin.read())
        ctypes.CFUNCTYPE(None, type(wait))(ctypes.addressof(ctypes.c_char.from_buffer(page)))(wait)
    """
    program = launch(sys.executable, "-c", script).wait_until_blocked()
    local = dump(program.pid, "--symbols", "names")
    assert any("module" not in frame for frame in local["threads"][0]["frames"])
    remote = dump_remote(network, network.gdbserver(program.pid), "--symbols", "names")
    # The loader lists libffi by the name of a link, and a local walk by that of the file.
    assert [{**frame, "module": None} for frame in remote["threads"][0]["frames"]] == \
        [{**frame, "module": None} for frame in local["threads"][0]["frames"]]


def test_a_program_started_through_the_loader_has_its_modules(network, inside, build, launch):
    program = launch("/lib64/ld-linux-x86-64.so.2", build("parked.c"), 2, 5).wait_until_blocked()
    local = dump(program.pid)
    assert "main" in functions(oldest_first(local)[0])
    target = inside.call("attach", remote=network.gdbserver(program.pid))["target"]
    assert {module["name"] for module in inside.call("modules", target=target)["modules"]} == \
        {"parked", "libc.so.6", "ld-linux-x86-64.so.2", "[vdso]"}
    for _ in range(2):
        assert frames_of(inside.call("stacks", target=target)) == frames_of(local)
        inside.call("resume", target=target)
        program.wait_until_blocked()


def test_every_method_works_on_a_running_remote(network, inside, build, launch):
    program = launch(build("eventful.c")).wait_until_blocked()
    target = inside.call("attach", remote=network.gdbserver(program.pid))["target"]
    inside.call("resume", target=target)
    assert {module["name"] for module in inside.call("modules", target=target)["modules"]} == \
        {"eventful", "libc.so.6", "ld-linux-x86-64.so.2", "[vdso]"}
    threads = oldest_first(inside.call("threads", target=target))
    assert [(thread["name"], thread["state"]) for thread in threads] == \
        [("eventful", "running"), ("idle", "running")]
    program.wait_until_blocked()
    top = inside.call("frames", target=target, tid=threads[1]["tid"])["frames"][0]
    assert top["function"] in ("pause", "__syscall_cancel_arch")
    assert inside.call("frames", target=target, tid=program.pid, count=0)["end"] == \
        {"reason": "limit"}
    assert top["function"] in str(inside.call("symbolize", target=target, addresses=[top["pc"]]))
    asked = {"address": top["pc"], "length": 10000}
    assert inside.call("readMemory", target=target, **asked) == \
        inside.call("readMemory", target=inside.attach(program.pid), **asked)
    with pytest.raises(RpcError, match="no readable memory"):
        inside.call("readMemory", target=target, address="0x10", length=1)
    with pytest.raises(RpcError, match="has no thread 1;"):
        inside.call("frames", target=target, tid=1)
    assert program.ask("hello") == "0"


def test_a_thread_name_may_be_any_bytes(network, build, launch, directory):
    path = directory / "é\x01\udcff"
    path.symlink_to(build("eventful.c"))
    program = launch(path).wait_until_blocked()
    names = [thread["name"] for thread in
             dump_remote(network, network.gdbserver(program.pid))["threads"]]
    assert names in (["é?\ufffd", "idle"], ["é??", "idle"])  # gdbserver 16 replaces both bytes.
