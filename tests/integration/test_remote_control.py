"""Running, stopping and letting go of a remote process, which must come to no harm."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (STACKD, RpcError, functions, oldest_first, task_status, thread_named,
                     thread_states, wait_until)

both_stubs = pytest.mark.parametrize("stub", ["gdbserver", "lldb_server"])


@pytest.fixture
def program(build, launch):
    return launch("prlimit", "--core=0", build("eventful.c")).wait_until_blocked()


def run_under(client, network, stub, program):
    attached = client.call("attach", remote=getattr(network, stub)(program.pid))
    assert attached["state"] == "paused"
    assert client.call("resume", target=attached["target"]) == {"state": "running"}
    return attached["target"]


def tell(program, line):
    print(line, file=program.process.stdin, flush=True)


def assert_is_let_go(program):
    wait_until(lambda: set(task_status(program.pid, "TracerPid").values()) == {"0"}, "the detach")
    assert program.ask("hello") == "0"


@both_stubs
def test_pause_holds_every_thread_and_resume_frees_them(inside, network, stub, program):
    target = run_under(inside, network, stub, program)
    for _ in range(3):
        assert inside.call("pause", target=target) == {"state": "paused"}
        inside.call("stacks", target=target)
        assert set(thread_states(program.pid).values()) == {"t"}
        assert inside.call("wait", target=target) == {"state": "paused"}
        inside.call("resume", target=target)
        assert program.ask("hello") == "0"
    assert inside.call("wait", target=target, timeoutMs=1) == {"state": "running"}
    assert not inside.notifications


@both_stubs
def test_the_programs_own_signals_reach_it(inside, network, stub, program):
    target = run_under(inside, network, stub, program)
    for count, number in enumerate([signal.SIGUSR1, signal.SIGINT] * 2, 1):
        os.kill(program.pid, number)
        wait_until(lambda: program.ask("hello") == str(count), "the handler")
        inside.call("stacks", target=target, symbols="none")


def test_a_look_sends_no_signal_to_the_programs_children(inside, network, program):
    program.ask("fork")
    child = int(Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text())
    wait_until(lambda: thread_states(child)[child] == "S", "the child to sleep")
    switches = task_status(child, "voluntary_ctxt_switches")
    target = run_under(inside, network, "gdbserver", program)
    for _ in range(50):
        inside.call("stacks", target=target, symbols="none")
    inside.call("detach", target=target)
    assert task_status(child, "voluntary_ctxt_switches") == switches
    assert_is_let_go(program)


@both_stubs
def test_a_crash_stops_the_process_and_a_resume_delivers_it(inside, network, stub, program):
    target = run_under(inside, network, stub, program)
    tell(program, "crash")
    status = inside.call("wait", target=target)
    assert (status["state"], status["signal"]) == ("stopped", "SIGSEGV")
    assert inside.notification() == ("stopped", {"target": target, **status})
    assert set(thread_states(program.pid).values()) == {"t"}
    (crashed,) = [thread for thread in inside.call("stacks", target=target)["threads"]
                  if thread["state"] == "stopped"]
    assert (crashed["tid"], functions(crashed)[0]) == (status["tid"], "crash")
    assert crashed["faultAddress"] == "0x0"
    inside.send({"jsonrpc": "2.0", "method": "resume", "params": {"target": target}})
    assert inside.call("wait", target=target) == {"state": "exited", "signal": "SIGSEGV"}


@both_stubs
def test_an_exit_is_announced(inside, network, stub, program):
    target = run_under(inside, network, stub, program)
    tell(program, "exit")
    assert inside.notification() == ("exited", {"target": target, "state": "exited", "exitCode": 7})
    assert inside.call("wait", target=target) == {"state": "exited", "exitCode": 7}
    with pytest.raises(RpcError, match="has exited"):
        inside.call("stacks", target=target)
    assert inside.call("detach", target=target) == {}


@both_stubs
def test_an_exit_while_the_stub_is_still_resuming_threads_is_no_lost_connection(
        inside, network, stub, program):
    program.ask("crowd")
    target = inside.call("attach", remote=getattr(network, stub)(program.pid))["target"]
    tell(program, "exit")
    inside.send({"jsonrpc": "2.0", "method": "resume", "params": {"target": target}})
    assert inside.call("wait", target=target) == {"state": "exited", "exitCode": 7}


@both_stubs
def test_an_exec_while_the_stub_is_still_resuming_threads_is_followed(
        inside, network, stub, program, build):
    program.ask("crowd")
    target = inside.call("attach", remote=getattr(network, stub)(program.pid))["target"]
    tell(program, f"exec {build('eventful.c')}")
    inside.call("resume", target=target)
    assert program.read_line() == "ready"
    assert len(inside.call("stacks", target=target)["threads"]) == 2


@both_stubs
def test_a_new_library_and_a_new_program_are_followed(inside, network, stub, program, build):
    target = run_under(inside, network, stub, program)
    inside.call("stacks", target=target)
    assert program.ask(f"load {build('eventful.c', '-shared', '-fPIC')}") == "lingering"
    assert "linger" in functions(oldest_first(inside.call("stacks", target=target))[-1])
    # lldb-server keeps the register layout that it started with.
    flags, arch = (("-m32",), "i386") if stub == "gdbserver" else (("-no-pie",), "x86_64")
    assert program.ask(f"exec {build('eventful.c', *flags)}") == "ready"
    stacks = inside.call("stacks", target=target)
    assert stacks["arch"] == arch and "main" in functions(oldest_first(stacks)[0])


def test_waits_hold_up_neither_a_pause_nor_a_detach(inside, network, program):
    target = run_under(inside, network, "gdbserver", program)
    for method, outcome in (("pause", "'paused'"), ("detach", "detached during the wait")):
        inside.call("resume", target=target)
        for number, name in enumerate(["wait"] * 100 + [method]):
            inside.send({"jsonrpc": "2.0", "id": number, "method": name,
                         "params": {"target": target}})
        replies = {reply["id"]: reply for reply in (inside.receive() for _ in range(101))}
        assert "result" in replies.pop(100)
        assert all(outcome in str(reply) for reply in replies.values())


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("ending", ["disconnect", signal.SIGINT, signal.SIGTERM])
def test_the_server_detaches_however_it_is_left(serve, network, program, ending, is_running):
    server = serve(prefix=network.prefix)
    client = server.connect()
    target = run_under(client, network, "gdbserver", program)
    if not is_running:
        client.call("pause", target=target)
    client.send({"jsonrpc": "2.0", "id": 1, "method": "wait", "params": {"target": target}})
    if ending == "disconnect":
        client.close()
    else:
        server.process.send_signal(ending)
        assert server.process.communicate()[1] == "" and server.process.returncode == 0
    assert_is_let_go(program)


def test_a_server_that_is_told_to_stop_waits_for_a_slow_link(serve, network, program):
    server = serve(prefix=network.prefix)
    client = server.connect()
    address, _ = network.relay(network.gdbserver(program.pid), 1600)
    client.send({"jsonrpc": "2.0", "id": 2, "method": "attach", "params": {"remote": address}})
    wait_until(lambda: client.call("stats")["remoteRoundTrips"], "the greeting")
    server.close()
    assert_is_let_go(program)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_dump_detaches(network, program, number):
    dumper = network.start(STACKD, "dump", "--continue", "--remote", network.gdbserver(program.pid))
    assert program.ask("hello") == "0"
    dumper.process.send_signal(number)
    assert dumper.process.wait() == -number
    assert_is_let_go(program)


def test_a_stub_that_dies_is_announced(inside, network, program):
    address, stub = network.listen("gdbserver", "--attach", "127.0.0.1:{port}", program.pid)
    target = inside.call("attach", remote=address)["target"]
    inside.call("resume", target=target)
    assert program.ask("hello") == "0"
    stub.close()
    method, parameters = inside.notification()
    assert method == "lost" and "closed the connection" in parameters["message"]
    for method in ("wait", "stacks"):
        with pytest.raises(RpcError, match="closed the connection"):
            inside.call(method, target=target)


@pytest.mark.parametrize("through_server", [False, True])
def test_continue_runs_a_launched_program_to_its_crash(network, serve, build, through_server):
    server = ["--server", serve(prefix=network.prefix).address] if through_server else []

    def continued(command):
        address, _ = network.listen("prlimit", "--core=0", "gdbserver", "127.0.0.1:{port}",
                                    build("eventful.c"), command)
        return subprocess.run([*network.prefix, STACKD, "dump", "--json", "--continue", "--remote",
                               address, *server], capture_output=True, text=True)

    crash = continued("abort")
    assert crash.returncode == 0 and "got SIGABRT" in crash.stderr
    assert "abort" in functions(thread_named(json.loads(crash.stdout)["processes"][0], "eventful"))
    no_crash = continued("exit")
    assert no_crash.returncode == 1 and "exited with status 7" in no_crash.stderr


def test_a_launched_program_is_seen_at_its_first_instruction(inside, network, build):
    address, stub = network.listen("gdbserver", "127.0.0.1:{port}", build("eventful.c"))
    (thread,) = inside.call("stacks", remote=address)["threads"]
    assert thread["frames"][0]["module"] == "ld-linux-x86-64.so.2"
    assert stub.read_line() == "ready"
    tell(stub, "exit")
    stub.process.wait()


@pytest.mark.parametrize("mode", ["threads", "relay"])
def test_a_restless_process_survives_many_looks(inside, network, launch, build, mode):
    restless = launch(build("restless.c"), mode)
    target = run_under(inside, network, "gdbserver", restless)
    for _ in range(100):
        main = oldest_first(inside.call("stacks", target=target, symbols="none"))[0]
        assert (main["tid"], main["end"]["reason"]) == (restless.pid, "outermost")
    inside.call("detach", target=target)
    assert restless.ask("hello") == "alive"
    assert not inside.notifications


@both_stubs
def test_no_signal_is_lost_to_a_look(inside, network, stub, program):
    target = run_under(inside, network, stub, program)
    for number in range(100):
        inside.send({"jsonrpc": "2.0", "id": number, "method": "threads",
                     "params": {"target": target}})
        os.kill(program.pid, signal.SIGUSR1 if number % 2 else signal.SIGINT)
        assert "result" in inside.receive()
        wait_until(lambda: program.ask("hello") == str(number + 1), "the handler")


@pytest.mark.parametrize("does_resume", [False, True], ids=["paused", "resumed"])
def test_a_process_in_a_storm_of_signals_is_not_left_stopped(inside, network, program, does_resume):
    program.ask("storm")
    for _ in range(25):
        target = inside.call("attach", remote=network.gdbserver(program.pid))["target"]
        if does_resume:
            inside.call("resume", target=target)
        inside.call("detach", target=target)
        wait_until(lambda: "t" not in thread_states(program.pid).values(), "the detach")
        assert "T" not in thread_states(program.pid).values()
        assert_is_let_go(program)


@both_stubs
@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGTRAP], ids=lambda number: number.name)
def test_the_signal_that_it_stopped_for_is_delivered_at_a_detach(inside, network, stub, program,
                                                                 number):
    target = run_under(inside, network, stub, program)
    tell(program, f"raise {number.value}")
    assert inside.call("wait", target=target)["signal"] == number.name
    inside.call("detach", target=target)
    assert program.read_line() == "1"


@pytest.mark.parametrize("is_right", [True, False], ids=["its own", "another"])
def test_a_pid_for_a_stub_that_has_its_process_leaves_nothing_frozen(inside, network, program,
                                                                     is_right):
    address = network.gdbserver(program.pid)
    if is_right:
        assert inside.call("stacks", remote=address, pid=program.pid)["pid"] == program.pid
    else:
        with pytest.raises(RpcError, match=f"has process {program.pid}, not 1;"):
            inside.call("stacks", remote=address, pid=1)
    assert_is_let_go(program)


def test_gdbserver_on_a_pipe_ends_with_the_dump(program):
    # It shares the dump's stderr, so reading that to its end waits for gdbserver too.
    done = subprocess.run([STACKD, "dump", "--remote", "| gdbserver --multi -", str(program.pid)],
                          capture_output=True, timeout=30)
    assert done.returncode == 0 and b"idle" in done.stdout
    assert_is_let_go(program)
