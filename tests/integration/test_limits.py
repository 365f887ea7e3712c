"""Up to each limit the server works, and past it the refusal names the limit. Every server here is
under a cap on memory and processor time."""

import base64
import itertools
import json
import os
import socket

import pytest
from harness import RpcError, run, thread_states, wait_until
from naming import SYMBOLS_ONLY, View, build_chain, section_span
from strain import CappedServer, CappedTcpServer, allow_many_files, request, silent_stub

MIB = 1 << 20


@pytest.fixture
def serve(cleanup, directory):
    numbers = itertools.count()
    return lambda *arguments, **options: cleanup.enter_context(
        CappedServer(directory / f"server{next(numbers)}.sock", *arguments, **options))


@pytest.fixture
def pid(start, build):
    return start(build("calls.c")).wait_until_blocked().pid


def assert_refused(reply, words, kind="limitExceeded"):
    assert reply["error"]["data"]["kind"] == kind and words in reply["error"]["message"]


def ask(client, message):
    client.socket.sendall((message if isinstance(message, bytes) else json.dumps(message).encode())
                          + b"\n")
    return client.receive()


def all_succeed(client, batch):
    return ["result" in reply for reply in ask(client, batch)] == [True] * len(batch)


def test_message_size(client):
    largest = json.dumps(request("hello")).encode().ljust(16 * MIB)
    assert "result" in ask(client, largest)
    assert_refused(ask(client, largest + b" "), "16 MiB")
    assert client.call("hello")


def test_a_line_without_end_is_not_kept(server, client):
    for _ in range(300):
        client.socket.sendall(b"x" * MIB)
    assert_refused(ask(client, b""), "16 MiB")
    assert client.call("hello") and server.peak_mb() < 200


@pytest.mark.parametrize("headers, words", [(b"Content-Length: 16777217\r\n\r\n", b"16 MiB"),
                                            (b"Content-Type: " + b"x" * 8192, b"8 KiB")],
                         ids=["body", "headers"])
def test_size_with_headers(client, headers, words):
    client.socket.sendall(headers)
    reply = client.input.read()
    assert b"limitExceeded" in reply and words in reply


def test_nesting(client):
    assert_refused(ask(client, b"[" * 1000 + b"]" * 1000)[0], "JSON object", "invalidRequest")
    for depth in 1001, MIB:
        assert_refused(ask(client, b"[" * depth + b"]" * depth), "1000 deep", "parseError")


def test_values_in_a_message(server, client):
    assert_refused(ask(client, b"[" + b"0," * 8_000_000 + b"0]"), "2000000 values")
    assert server.peak_mb() < 200
    assert client.call("hello", token='\\",' * 3_000_000), "text is not counted"


def test_batch_length(client):
    assert all_succeed(client, [request("hello")] * 1000)
    assert_refused(ask(client, [request("hello")] * 1001), "1000 requests")


def test_size_of_a_batchs_reply(client, large_read):
    client.send([request("readMemory", length=16 * MIB, **large_read)] * 14 + [request("hello")]
                + [request("pause", target=large_read["target"])])
    reply = client.input.readline()
    assert 256 * MIB < len(reply) < 280 * MIB
    assert reply.count(b"limit of 256 MiB") == 2 and reply.count(b'"result"') == 14


@pytest.mark.parametrize("method, name, item, limit", [
    ("symbolize", "addresses", 1, 500_000), ("stacks", "exclude", "x", 1000),
    ("stacks", "debugDirs", "/nonexistent", 100),
    ("unwind", "memory", {"address": 4096, "data": "AA=="}, 65_536),
    ("unwind", "modules", {"base": 4096, "size": 1}, 8192)], ids=lambda value: str(value)[:9])
def test_list_lengths(client, pid, build, method, name, item, limit):
    others = {"symbolize": {"path": str(build("calls.c"))}, "stacks": {"pid": pid},
              "unwind": {"arch": "x86_64", "registers": {"pc": 1, "sp": 1}}}[method]
    assert "result" in ask(client, request(method, **others, **{name: [item] * limit}))
    assert_refused(ask(client, request(method, **others, **{name: [item] * (limit + 1)})),
                   f"{limit} items")


def test_connections(cleanup, directory):
    allow_many_files()
    server = cleanup.enter_context(CappedTcpServer(directory))
    clients = [server.enter()] + [server.connect() for _ in range(1023)]
    assert clients[-1].call("stats")["connections"] == 1024
    assert_refused(server.connect().receive(), "1024 connections")
    with pytest.raises(RpcError, match="1024 connections"):
        server.enter()
    clients.pop().close()
    wait_until(lambda: clients[0].call("stats")["connections"] == 1023)
    assert server.connect().call("hello")


def test_connections_without_a_token(cleanup, directory):
    server = cleanup.enter_context(CappedTcpServer(directory))
    visitors = [server.visit() for _ in range(65)]
    assert_refused(visitors[0].receive(), "more than 64")
    assert_refused(ask(visitors[1], request("hello", "x" * 4096, token=server.token)), "4096 bytes")
    assert visitors[-1].call("hello", token=server.token)


def attach_many(client, pid):
    return all(all_succeed(client, [request("attach", pid=pid)] * 512) for _ in range(2))


def test_targets_of_a_connection(server, client, pid):
    assert attach_many(client, pid)
    assert_refused(ask(client, request("attach", pid=pid)), "1024 targets")
    client.call("detach", target=1)
    assert client.attach(pid) == 1026, "the refused request had its number"


def test_targets_of_a_server(server, pid):
    first, *others, last = [server.connect() for _ in range(5)]
    assert all(attach_many(client, pid) for client in [first, *others])
    for method in "attach", "stacks":
        assert_refused(ask(last, request(method, pid=pid)), "4096 targets")
    wait_until(lambda: server.status("Threads") < 100, "idle threads to end")
    first.call("detach", target=1)
    assert last.call("stacks", pid=pid)["threads"]


def test_waits(server, client, pid):
    target = client.attach(pid)
    for number in range(1025):
        client.send(request("wait", number, target=target))
    assert_refused(client.receive(), "1024 waits")
    wait_until(lambda: server.status("Threads") < 100, "idle threads to end")
    client.send(request("pause", target=target))
    assert {client.receive()["result"]["state"] for _ in range(1025)} == {"paused"}


def test_waits_for_a_function_leave_room_for_requests(start, build, client):
    """So many keep the target's lane full of their looks."""
    target = client.attach(start(build("parked.c"), 4, 2000).wait_until_blocked().pid)
    for number in range(128):
        client.send(request("wait", number, target=target, function="absent"))
    client.send(request("detach", "detach", target=target))
    replies = {reply["id"]: reply for reply in (client.receive() for _ in range(129))}
    assert replies.pop("detach")["result"] == {}
    assert {reply["error"]["data"]["kind"] for reply in replies.values()} == {"unknownTarget"}


def test_requests_at_work(server, client, directory, pid):
    with silent_stub(directory / "stub") as stub:
        client.send([request("attach", remote=f"unix:{directory}/stub", stubTimeoutMs=600_000)]
                    * 1000)
        links = [stub.accept()[0] for _ in range(64)]
        assert server.connect().call("stacks", pid=pid)["threads"]
        wait_until(lambda: server.status("Threads") < 100, "idle threads to end")
    for link in links:
        link.close()
    assert [reply["error"]["data"]["kind"] for reply in client.receive()] == ["remoteFailed"] * 1000


def test_size_of_requests_under_way(server, client, directory):
    with silent_stub(directory / "stub"):
        message = json.dumps(request("attach", remote=f"unix:{directory}/stub",
                                     stubTimeoutMs=600_000)).encode().ljust(15 * MIB) + b"\n"
        for _ in range(3):
            client.socket.sendall(message)
        other = server.connect()
        polls = itertools.count(1)
        wait_until(lambda: other.call("stats")["requests"] - next(polls) == 3)
        client.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            client.socket.sendall(message)
        assert other.call("stats")["requests"] - next(polls) == 3
    client.socket.setblocking(True)
    assert all("error" in client.receive() for _ in range(3))


@pytest.fixture
def large_read(start, client):
    program = start("/usr/bin/python3", "-uc", "import ctypes; data = b'x' * (17 << 20); "
                    "print(ctypes.cast(data, ctypes.c_void_p).value); input()", ready=None)
    return {"address": int(program.read_line()), "target": client.attach(program.pid)}


def test_read_length(client, large_read):
    data = client.call("readMemory", length=16 * MIB, **large_read)["data"]
    assert base64.b64decode(data) == b"x" * 16 * MIB
    assert_refused(ask(client, request("readMemory", length=16 * MIB + 1, **large_read)),
                   "to 16777216", "invalidParams")


def await_standstill(server):
    wait_until(lambda: all("R" not in thread_states(server.process.pid).values()
                           for _ in range(100)), "a standstill")


def test_unread_replies_stop_the_reading(server, client, large_read):
    other = server.connect()
    client.send(request("readMemory", length=8 * MIB, **large_read))
    client.socket.recv(1, socket.MSG_PEEK)
    count = other.call("stats")["requests"]
    client.send(request("hello", 2))
    await_standstill(server)
    assert other.call("stats")["requests"] == count + 1
    assert [client.receive()["id"] for _ in range(2)] == [1, 2]


def test_unread_replies_stop_the_answering(server, client, large_read):
    client.socket.sendall(b"".join(json.dumps(request(
        "readMemory", number, length=16 * MIB, **large_read)).encode() + b"\n"
        for number in range(24)))
    client.socket.recv(1, socket.MSG_PEEK)
    await_standstill(server)
    assert server.peak_mb() < 350
    assert [client.input.readline()[:40].split(b",")[1] for _ in range(24)] == [
        b'"id":%d' % number for number in range(24)]


def test_frames(start, build, client):
    pid = start("prlimit", f"--stack={128 * MIB}", build("calls.c"), 4_000_100).pid
    thread = client.call("frames", pid=pid, tid=pid, start=3_999_990, symbols="none")
    assert len(thread["frames"]) == 10 and thread["end"] == {"reason": "limit"}


def test_inflated_section_size(directory, look):
    program = build_chain(directory)
    run("objcopy", "--compress-debug-sections=zlib", program)
    with program.open("r+b") as file:
        file.seek(section_span(program, ".debug_info")[0] + 8)
        file.write(((4 << 30) + 1).to_bytes(8, "little"))
    view = look(program)
    assert view.chain() == SYMBOLS_ONLY and "4 GiB limit" in view.faults()


def test_cache_memory(serve, pid):
    client = serve("--cache-size", 1).connect()
    view = View(client, pid)
    assert view.stacks() == view.stacks()
    cache = client.call("stats")["cache"]
    assert cache["bytes"] <= cache["limit"] == MIB and cache["evictions"] > 0


def test_open_files(serve, pid):
    server = serve(prefix=["prlimit", "--nofile=50:100"])
    client = server.connect()
    expected = client.call("stacks", pid=pid)
    client.call("pause", target=client.attach(pid))
    while "result" in (reply := ask(client, request("attach", pid=pid))):
        continue
    assert_refused(reply, "100 open files")
    assert len(os.listdir(f"/proc/{server.process.pid}/fd")) in range(100 - 32, 100 - 16)
    assert_refused(server.connect().receive(), "100 open files")
    assert_refused(ask(client, request("stacks", target=2)), "100 open files")
    client.call("resume", target=1)
    wait_until(lambda: thread_states(pid) == {pid: "S"}, "the pause to end")
    for target in range(1, 6):
        client.call("detach", target=target)
    assert server.connect().call("stacks", pid=pid) == expected
