"""A process must not be able to tell that it was looked at, and is never left stopped."""

import json
import os
import signal

import pytest
from harness import functions, task_status, thread_named, thread_states, wait_until

WALKS = 1000


@pytest.fixture
def witness(start, build):
    return lambda *roles: start(build("witness.c"), *roles)


def seen(program, command=""):
    return json.loads(program.ask(command))


def has_states(program, *states):
    return set(thread_states(program.pid).values()) <= set(states)


def assert_runs_freely(program):
    wait_until(lambda: set(task_status(program.pid, "TracerPid").values()) == {"0"}, "the release")
    laps = seen(program)["laps"]
    wait_until(lambda: seen(program)["laps"] > laps, "the spinner to go on")


@pytest.mark.parametrize("options", [{}, {"consistent": True}], ids=["default", "consistent"])
@pytest.mark.parametrize("flags", [(), ("-O0",), ("-fno-omit-frame-pointer",)], ids=str)
def test_blocked_threads_are_never_woken(start, build, client, options, flags):
    program = start(build("witness.c", *flags), "epoll", "epoll-hour", "sigwait")
    program.wait_until_blocked()
    switches = task_status(program.pid, "voluntary_ctxt_switches")
    target = client.attach(program.pid)
    for _ in range(WALKS):
        stacks = client.call("stacks", target=target, **options)
        names = functions(thread_named(stacks, "epoll"))
        assert names[names.index("wait_for_events") - 1] in ("epoll_wait", "epoll_pwait")
    assert task_status(program.pid, "voluntary_ctxt_switches") == switches
    assert seen(program)["interruptions"] == 0


def test_a_call_that_a_stop_breaks_is_restarted(witness, client):
    program = witness("epoll", "sigwait").wait_until_blocked()
    target = client.attach(program.pid)
    for _ in range(WALKS):
        thread = thread_named(client.call("stacks", target=target, registers=True), "epoll")
        assert len(thread["frames"][0]["registers"]) > 8  # Only a stop gives so many.
    assert seen(program)["interruptions"] == 0


def test_a_busy_event_loop_sees_no_eintr(witness, client):
    program = witness(*["epoll-brief"] * 8)
    target = client.attach(program.pid)
    for _ in range(WALKS):
        client.call("stacks", target=target, symbols="none")
    report = seen(program)
    assert report["timeouts"] > 0 and report["interruptions"] == 0


def test_pausing_breaks_no_call(witness, client):
    program = witness("epoll", "epoll-hour", "epoll-brief", "sigwait")
    target = client.attach(program.pid)
    for _ in range(200):
        assert client.call("pause", target=target) == {"state": "paused"}
        client.call("resume", target=target)
    assert seen(program)["interruptions"] == 0


def test_a_thread_that_signals_itself_loses_no_signal(witness, client):
    program = witness("signaller")
    target = client.attach(program.pid)
    wait_until(lambda: seen(program)["sent"])
    for walk in range(WALKS):
        stacks = client.call("stacks", target=target, consistent=walk % 4 == 0)
        assert "signal_self" in functions(thread_named(stacks, "signaller"))
    report = seen(program, "finish")
    assert report["received"] == report["sent"]


def test_no_signal_is_lost_when_the_server_is_killed_in_mid_walk(witness, serve):
    program = witness("signaller")
    request = {"jsonrpc": "2.0", "id": 1, "method": "stacks",
               "params": {"pid": program.pid, "symbols": "none", "consistent": True}}
    for _ in range(20):
        server = serve()
        client = server.connect()
        for _ in range(50):
            client.send(request)
        assert "result" in client.receive()
        server.kill()
    report = seen(program, "finish")
    assert report["received"] == report["sent"] > 0


def test_a_stopped_process_stays_stopped_and_can_be_continued(witness, client):
    program = witness("spinner", "epoll")
    wait_until(lambda: seen(program)["laps"])
    os.kill(program.pid, signal.SIGSTOP)
    wait_until(lambda: has_states(program, "T"))
    target = client.attach(program.pid)
    places = set()
    for walk in range(WALKS):
        stacks = client.call("stacks", target=target, registers=walk % 2 == 1)
        places.add(thread_named(stacks, "spinner")["frames"][0]["pc"])
        if walk % 100 == 0:
            client.call("pause", target=target)
            assert client.call("resume", target=target) == {"state": "stopped"}
        assert {thread["state"] for thread in stacks["threads"]} == {"stopped"}
    assert len(places) == 1
    assert has_states(program, "T")
    os.kill(program.pid, signal.SIGCONT)
    assert_runs_freely(program)


def test_a_stop_signal_sent_during_a_pause_takes_effect(witness, client):
    program = witness("spinner")
    target = client.attach(program.pid)
    client.call("pause", target=target)
    os.kill(program.pid, signal.SIGSTOP)
    client.call("resume", target=target)
    wait_until(lambda: has_states(program, "T"), "the process to stop")


@pytest.mark.parametrize("ending", ["resume", "detach", "disconnect", "SIGTERM", "SIGKILL"])
def test_a_pause_ends_with_whoever_asked_for_it(witness, server, client, ending):
    program = witness("spinner", "epoll")
    target = client.attach(program.pid)
    client.call("pause", target=target)
    assert has_states(program, "t")
    if ending == "disconnect":
        client.close()
    elif ending == "SIGTERM":
        server.process.terminate()
        assert (server.process.communicate()[1], server.process.returncode) == ("", 0)
    elif ending == "SIGKILL":
        server.kill()
    else:
        client.call(ending, target=target)
    assert_runs_freely(program)
    assert seen(program)["interruptions"] == 0


def test_a_client_that_leaves_with_replies_unread_leaves_no_pause(witness, client):
    program = witness("spinner")
    target = client.attach(program.pid)
    client.call("pause", target=target)
    start = client.call("modules", target=target)["modules"][1]["start"]
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "readMemory",
                          "params": {"target": target, "address": start, "length": 1 << 17}})
    client.socket.sendall(f"{request}\n".encode() * 200)
    client.close()
    assert_runs_freely(program)


def test_a_process_stays_paused_until_every_client_has_resumed_it(witness, server):
    program = witness("spinner")
    first, second = server.connect(), server.connect()
    for client in first, second:
        client.call("pause", target=client.attach(program.pid))
    assert first.call("resume", target=1) == {"state": "paused"}
    assert has_states(program, "t")
    assert {thread["state"] for thread in first.call("stacks", target=1)["threads"]} == {"paused"}
    assert second.call("resume", target=1) == {"state": "running"}
    assert_runs_freely(program)


def test_a_thread_that_was_last_seen_asleep_is_shown_as_paused(witness, client):
    target = client.attach(witness("epoll").wait_until_blocked().pid)
    for method, state in ("resume", "sleeping"), ("pause", "paused"):
        client.call(method, target=target)
        threads = client.call("stacks", target=target)["threads"]
        assert {thread["state"] for thread in threads} == {state}


def test_the_parent_learns_of_a_death_during_a_pause(witness, client):
    program = witness("spinner")
    client.call("pause", target=client.attach(program.pid))
    os.kill(program.pid, signal.SIGKILL)
    assert wait_until(program.process.poll, "the exit status") == -signal.SIGKILL


def test_two_servers_can_walk_one_process_at_once(witness, serve):
    program = witness("signaller", "spinner", "epoll-brief")
    wait_until(lambda: seen(program)["sent"])
    clients = [serve().connect() for _ in range(2)]
    for _ in range(200):
        for client in clients:
            client.send({"jsonrpc": "2.0", "id": 1, "method": "stacks",
                         "params": {"pid": program.pid}})
        for client in clients:
            stacks = client.receive()["result"]
            assert "signal_self" in functions(thread_named(stacks, "signaller"))
            assert "spin" in functions(thread_named(stacks, "spinner"))
    report = seen(program, "finish")
    assert report["received"] == report["sent"] and report["interruptions"] == 0
