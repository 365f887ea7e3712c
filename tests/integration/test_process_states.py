"""Threads that come and go, exit, sleep in the kernel or belong to another debugger."""

import os
import select
import shutil

import pytest
from harness import (PATIENCE, RpcError, dump, functions, oldest_first, task_status, thread_named,
                     thread_states, wait_until)
from peers import Gdb


def test_threads_that_come_and_go_never_cost_the_others(start, build, client):
    program = start(build("restless.c"), "threads")
    starters = {int(tid) for tid in program.ask("starters").split()}
    target = client.attach(program.pid)
    for walk in range(600):
        if walk % 20 == 0:
            client.call("pause", target=target)
            assert not set(thread_states(program.pid).values()) & {"S"}
            client.call("resume", target=target)
        threads = client.call("stacks", target=target, consistent=walk % 3 == 0)["threads"]
        assert "main" in functions(next(each for each in threads if each["tid"] == program.pid))
        assert {each["tid"] for each in threads if "start_threads" in functions(each)} == starters
        assert all(thread["frames"] or thread["state"] == "exited" for thread in threads)
    assert program.ask("") == "alive"


def test_asking_for_one_thread_at_a_time_hoards_no_descriptors(start, build, server, client):
    program = start(build("restless.c"), "calm")
    target = client.attach(program.pid)
    counts = []
    for _ in range(100):
        client.call("frames", target=target, tid=int(program.ask("replace")), symbols="none")
        counts.append(len(os.listdir(f"/proc/{server.process.pid}/fd")))
    assert max(counts) - counts[0] < 50


def test_a_thread_that_replaces_another_is_seen_at_once(start, build, client):
    program = start(build("restless.c"), "calm")
    target = client.attach(program.pid)
    for _ in range(5):
        newest = int(program.ask("replace"))
        wait_until(lambda: set(thread_states(program.pid)) == {program.pid, newest})
        for _ in range(6):
            threads = client.call("stacks", target=target)["threads"]
            assert {thread["tid"] for thread in threads} == {program.pid, newest}


def test_a_process_that_execs_while_it_is_being_stopped_goes_on(start, build, client):
    program = start(build("restless.c"), "exec")
    target = client.attach(program.pid)
    for walk in range(600):
        assert client.call("stacks", target=target, symbols="none",
                           consistent=walk % 2 == 0)["threads"]
        if walk % 10 == 0:
            client.call("pause", target=target)
            client.call("resume", target=target)
    program.process.stdin.write("\n")
    program.process.stdin.flush()
    assert select.select([program.process.stdout], [], [], PATIENCE)[0]
    assert program.read_line() == "alive"


def test_consistent_stacks_are_of_one_instant(start, build, client):
    program = start(build("restless.c"), "relay")
    target = client.attach(program.pid)
    counts = []
    while len(counts) < 500 or 1 not in counts:
        threads = client.call("stacks", target=target, consistent=True)["threads"]
        counts.append(sum("hold_baton" in functions(thread) for thread in threads))
    assert max(counts) == 1


def test_threads_outlive_their_leader(start, build, client):
    program = start(build("states.c"), "leaderless")
    wait_until(lambda: sorted(thread_states(program.pid).values()) == ["S", "Z"])
    target = client.attach(program.pid)
    for action in "resume", "pause":
        client.call(action, target=target)
        stacks = client.call("stacks", target=target)
        leader = thread_named(stacks, "states")
        assert (leader["state"], leader["end"]["reason"]) == ("exited", "unavailable")
        assert "bystander" in functions(thread_named(stacks, "bystander"))


@pytest.mark.parametrize("options", [{}, {"consistent": True}, {"registers": True}], ids=str)
def test_a_thread_in_uninterruptible_sleep_is_read(start, build, client, options):
    program = start(build("states.c"), "vfork")
    wait_until(lambda: sorted(thread_states(program.pid).values()) == ["D", "S"])
    thread = thread_named(client.call("stacks", pid=program.pid, **options), "states")
    assert thread["state"] == "uninterruptible"
    assert functions(thread)[1:3] == ["in_vfork", "main"]
    assert program.ask("") == "awake"


@pytest.mark.parametrize("wakes_in_pause", [False, True])
def test_a_pause_lets_go_of_a_thread_that_was_too_deep_asleep(start, build, client, wakes_in_pause):
    program = start(build("states.c"), "vfork")
    wait_until(lambda: thread_states(program.pid)[program.pid] == "D")
    target = client.attach(program.pid)
    assert client.call("pause", target=target) == {"state": "paused"}
    if wakes_in_pause:
        os.write(program.process.stdin.fileno(), b"\n")
        wait_until(lambda: thread_states(program.pid)[program.pid] == "t")
        thread = client.call("frames", target=target, tid=program.pid, registers=True)
        assert thread["state"] == "paused" and "in_vfork" in functions(thread)
    client.call("resume", target=target)
    assert (program.read_line() if wakes_in_pause else program.ask("")) == "awake"
    assert set(task_status(program.pid, "TracerPid").values()) == {"0"}


def test_a_process_that_a_debugger_holds_is_read_but_not_paused(start, build, client):
    program = start(build("calls.c")).wait_until_blocked()
    with Gdb(program.pid) as gdb:
        attached = client.call("attach", pid=program.pid)
        assert attached["state"] == "traced"
        (thread,) = client.call("stacks", pid=program.pid)["threads"]
        assert thread["state"] == "traced" and "outer" in functions(thread)
        with pytest.raises(RpcError, match=f"tracer PID {gdb.process.pid}") as refusal:
            client.call("pause", target=attached["target"])
        assert refusal.value.kind == "alreadyTraced"


def test_a_running_thread_that_another_tracer_has_costs_only_itself(start, build, client):
    program = start(build("witness.c"), "spinner", "epoll")
    wait_until(lambda: sorted(thread_states(program.pid).values()) == ["R", "S", "S"])
    spinner = thread_named(client.call("threads", pid=program.pid), "spinner")["tid"]
    tracer = start("strace", "-qq", "-p", spinner, ready=None)
    wait_until(lambda: task_status(program.pid, "TracerPid")[spinner] != "0"
               and "wait" in open(f"/proc/{tracer.pid}/wchan").read())
    stacks = client.call("stacks", pid=program.pid)
    end = thread_named(stacks, "spinner")["end"]
    assert end["reason"] == "unavailable" and f"tracer PID {tracer.pid}" in end["message"]
    assert "wait_for_events" in functions(thread_named(stacks, "epoll"))


@pytest.mark.parametrize("name", [b"a b", b") R 1 (", b"two\nlines", b"\xff\xfe\"\\", b""],
                         ids=repr)
def test_odd_thread_names_come_back_as_valid_text(start, build, client, name):
    program = start(build("states.c"), "name", os.fsdecode(name)).wait_until_blocked()
    for method in "threads", "stacks", "stacks":
        thread = oldest_first(client.call(method, pid=program.pid))[0]
        assert (thread["name"], thread["state"]) == (name.decode(errors="replace"), "sleeping")


def test_a_thread_renamed_in_its_sleep_shows_its_new_name(start, build, client):
    program = start(build("states.c"), "name", "main").wait_until_blocked()
    for name in "first", "second", "third":
        program.ask(name)
        assert oldest_first(client.call("stacks", pid=program.pid))[1]["name"] == name


@pytest.mark.parametrize("name", [b"a b [c] (d)", b"\xff\xfe", b"new\nline", b"x (deleted)"],
                         ids=repr)
def test_a_program_with_an_odd_path_is_named(start, build, directory, name):
    path = shutil.copy(build("calls.c"), directory / os.fsdecode(name))
    (thread,) = dump(start(path).wait_until_blocked().pid)["threads"]
    (frame,) = [frame for frame in thread["frames"] if frame.get("function") == "middle"]
    assert frame["module"] == name.decode(errors="replace")


def test_a_threads_id_stands_for_its_process(start, build, client):
    program = start(build("states.c"), "name", "main")
    (other,) = set(thread_states(program.pid)) - {program.pid}
    assert client.call("attach", pid=other)["pid"] == program.pid


def test_a_process_that_is_killed_amid_requests_dies_and_is_reported_gone(start, build, client):
    for _ in range(30):
        program = start(build("witness.c"), "signaller", "spinner", "epoll")
        for number in range(10):
            client.send({"jsonrpc": "2.0", "id": number, "method": "stacks", "params": {
                "pid": program.pid, "symbols": "none", "consistent": number % 2 == 0}})
        assert "result" in client.receive()
        program.close()
        for reply in (client.receive() for _ in range(9)):
            assert "result" in reply or reply["error"]["data"]["kind"] == "noSuchProcess"


@pytest.mark.parametrize("is_reaped", [False, True])
def test_a_process_that_has_exited_is_an_error(start, build, client, is_reaped):
    program = start(build("calls.c"))
    target = client.attach(program.pid)
    client.call("stacks", target=target)
    os.kill(program.pid, 9)
    os.waitid(os.P_PID, program.pid, os.WEXITED | os.WNOWAIT)
    if is_reaped:
        program.process.wait()
    for subject in {"target": target}, {"pid": program.pid}:
        with pytest.raises(RpcError) as failure:
            client.call("stacks", **subject)
        assert failure.value.kind == "noSuchProcess"
    assert client.call("detach", target=target) == {}
