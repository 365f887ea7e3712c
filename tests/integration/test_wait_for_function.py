"""`wait` with a `function`."""

import pytest
from harness import RpcError, dump, thread_named


@pytest.fixture
def busy(build, start):
    return lambda *threads: start(build("waits/busy.c"), *threads)


def begin_wait(client, target, function):
    """The reply to the second request shows that the first has had its turn, and given way."""
    client.send({"jsonrpc": "2.0", "id": "wait", "method": "wait",
                 "params": {"target": target, "function": function}})
    assert client.call("threads", target=target)["threads"]


def end_wait(client):
    while (reply := client.receive()).get("id") != "wait":
        continue
    return reply


@pytest.mark.parametrize("thread, function", [
    ("sleep", "sleep_now"), ("sleep", "sleep_forever"), ("work", "minor"), ("deep", "deep"),
    ("kernel", "kernel")])
def test_it_returns_once_a_thread_gets_there(client, busy, thread, function):
    program = busy()
    begin_wait(client, client.attach(program.pid), function)
    program.ask(thread)
    assert end_wait(client)["result"] == {
        "state": "running", "tid": thread_named(dump(program.pid), thread)["tid"],
        "function": function}


def test_a_cpp_name_matches_without_its_parameters(client, build, start):
    target = client.attach(start(build("waits/transfer.cpp", compiler="g++")).pid)
    assert client.call("wait", target=target, function="std::thread::join")[
        "function"] == "std::thread::join()"


def test_one_look_is_taken_however_short_the_time(client, busy):
    target = client.attach(busy("work").pid)
    assert client.call("wait", target=target, function="work")["function"] == "work"
    assert client.call("wait", target=target, function="work", timeoutMs=0)["function"] == "work"
    assert client.call("wait", target=target, function="wor", timeoutMs=0) == {"state": "running"}


def test_a_long_wait_never_cuts_a_write_short(client, busy):
    program = busy("write")
    assert client.call("wait", target=client.attach(program.pid), function="absent",
                       timeoutMs=1000) == {"state": "running"}
    assert program.process.poll() is None


def test_an_exit_a_pause_and_a_detach_each_end_it(client, busy):
    program = busy("work")
    target = client.attach(program.pid)
    begin_wait(client, target, "absent")
    client.send({"jsonrpc": "2.0", "method": "pause", "params": {"target": target}})
    assert end_wait(client)["result"] == {"state": "paused"}
    assert client.call("wait", target=target, function="main")["state"] == "paused"
    client.call("resume", target=target)
    begin_wait(client, target, "absent")
    client.send({"jsonrpc": "2.0", "method": "detach", "params": {"target": target}})
    assert RpcError(end_wait(client)["error"]).kind == "unknownTarget"
    begin_wait(client, client.attach(program.pid), "absent")
    program.process.stdin.close()
    assert end_wait(client)["result"]["state"] == "exited"


def test_a_client_may_leave_with_many_waits_under_way(server, busy):
    pid = busy("work").pid
    client = server.connect()
    target = client.attach(pid)
    for _ in range(100):
        begin_wait(client, target, "absent")
    client.close()
    assert server.connect().call("stacks", pid=pid)["pid"] == pid


def test_a_remote_is_left_running(inside, network, launch, build):
    program = launch(build("waits/busy.c"))
    target = inside.call("attach", remote=network.gdbserver(program.pid))["target"]
    inside.call("resume", target=target)
    begin_wait(inside, target, "sleep_now")
    program.ask("sleep")
    assert end_wait(inside)["result"]["function"] == "sleep_now"
    assert program.ask("sleep") == "started"
