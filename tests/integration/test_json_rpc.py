"""The examples in section 7 of the JSON-RPC 2.0 specification, with our methods, and the wire."""

import json
import socket

import pytest
from harness import STACKD, RpcError, run


def request(method, number=None, **parameters):
    return {"jsonrpc": "2.0", "method": method, "params": parameters} | (
        {} if number is None else {"id": number})


def outline(reply):
    """Each response as its id and its error code, or "ok"."""
    if isinstance(reply, list):
        return sorted((outline(response) for response in reply), key=str)
    assert reply["jsonrpc"] == "2.0" and ("result" in reply) != ("error" in reply)
    return reply["id"], reply["error"]["code"] if "error" in reply else "ok"


def exchange(client, text):
    """Everything that the server says to `text`."""
    client.socket.sendall(text)
    client.socket.shutdown(socket.SHUT_WR)
    return client.input.read()


INVALID = (None, -32600)
CASES = {
    "a number id": (request("hello", 1), (1, "ok")),
    "a string id": (request("hello", "é\"x"), ("é\"x", "ok")),
    "a long id": (request("hello", 2 ** 53 - 1), (2 ** 53 - 1, "ok")),
    "a null id": (request("hello") | {"id": None}, (None, "ok")),
    "no parameters": ({"jsonrpc": "2.0", "method": "hello", "id": 1}, (1, "ok")),
    "a notification": (request("hello"), None),
    "a notification of no method": (request("foobar"), None),
    "a notification that fails": (request("threads", target=9), None),
    "no such method": (request("foobar", "1"), ("1", -32601)),
    "invalid JSON": ('{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]',
                     (None, -32700)),
    "an escaped NUL": (request("hello\0x", 1), (None, -32700)),
    "a bare NUL": ('{"jsonrpc": "2.0", "id": 1, "method": "hello\0x"}', (None, -32700)),
    "a backslash before u0000": (request("hello", "\\u0000"), ("\\u0000", "ok")),
    "text after the JSON": ("{} {}", (None, -32700)),
    "deep nesting": ("[" * 100000, (None, -32700)),
    "an invalid request": ({"jsonrpc": "2.0", "method": 1, "params": "bar"}, INVALID),
    "another version": (request("hello", 1) | {"jsonrpc": "1.0"}, (1, -32600)),
    "an object as id": (request("hello", {}), INVALID),
    "positional parameters": (request("threads", 1) | {"params": [1]}, (1, -32602)),
    "a batch of invalid JSON": (
        '[{"jsonrpc": "2.0", "method": "hello", "id": "1"}, {"jsonrpc": "2.0", "method"]',
        (None, -32700)),
    "an empty batch": ([], INVALID),
    "a batch of one invalid request": ([1], [INVALID]),
    "a batch of invalid requests": ([1, 2, 3], [INVALID] * 3),
    "a mixed batch": (
        [request("hello", "1"), request("hello"), request("hello", "2"), {"foo": "boo"},
         request("foo.get", "5", name="myself"), request("hello", "9")],
        [("1", "ok"), ("2", "ok"), ("5", -32601), ("9", "ok"), INVALID]),
    "a batch of notifications": ([request("hello"), request("stats")], None),
    "a batch past the limit": ([request("hello", 1)] * 1001, (None, -32008)),
}


@pytest.mark.parametrize("message, expected", CASES.values(), ids=CASES)
def test_the_reply_follows_the_specification_in_both_framings(server, message, expected):
    text = (message if isinstance(message, str) else json.dumps(message)).encode()
    line = exchange(server.connect(), text + b"\n")
    assert (outline(json.loads(line)) if line else None) == expected
    framed = exchange(server.connect(), b"Content-Length: %d\r\n\r\n%s" % (len(text), text))
    assert framed == (b"Content-Length: %d\r\n\r\n%s" % (len(line) - 1, line[:-1]) if line else b"")


def test_a_connection_outlives_bad_input(client):
    client.socket.sendall(b'\xff\x00 not JSON\n{"jsonrpc":"2.0","id":"\xff","method":"\xfe"}\n')
    assert [outline(client.receive()) for _ in range(2)] == [(None, -32700), ("\ufffd", -32601)]
    assert client.call("hello")["name"] == "stackd"


@pytest.mark.parametrize("method, parameters, complaint", [
    ("stacks", {"pid": 1, "depth": 3}, 'no parameter "depth"'),
    ("stacks", {}, 'exactly one of "target", "pid"'),
    ("stacks", {"pid": 1, "target": 1}, 'exactly one of "target", "pid"'),
    ("stacks", {"pid": "1"}, '"pid" must be an integer'),
    ("stacks", {"pid": 1.5}, '"pid" must be an integer'),
    ("stacks", {"pid": 1, "count": -1}, '"count" must be an integer from 0'),
    ("stacks", {"pid": 1, "symbols": "all"}, '"none", "names", "full"'),
    ("stacks", {"pid": 1, "exclude": "libc.so.6"}, '"exclude" must be a list'),
    ("stacks", {"target": 1, "sysroot": "/"}, 'give "sysroot" to attach'),
    ("frames", {"pid": 1}, 'needs "tid"'),
    ("explain", {"target": 1, "address": "1234"}, "address in hex"),
    ("readMemory", {"target": 1, "address": "0x1", "length": 1 << 30}, "to 16777216"),
])
def test_a_bad_parameter_is_named(client, method, parameters, complaint):
    with pytest.raises(RpcError, match=complaint) as failure:
        client.call(method, **parameters)
    assert (failure.value.code, failure.value.kind) == (-32602, "invalidParams")


def test_requests_for_a_target_can_follow_its_attach_at_once(start, build, client):
    pid = start(build("calls.c")).pid
    client.send([request("attach", 1, pid=2 ** 31 - 1), request("threads", 2, target=1),
                 request("attach", 3, pid=pid), request("stacks", 4, target=2),
                 request("detach", 5, target=2), request("stacks", 6, target=2)])
    assert outline(client.receive()) == [
        (1, -32001), (2, -32003), (3, "ok"), (4, "ok"), (5, "ok"), (6, -32003)]


@pytest.mark.parametrize("source", ["pipe", "file"])
def test_stdio_answers_everything_before_it_ends(start, build, directory, source):
    pid = start(build("calls.c")).pid
    text = "".join(json.dumps(request("stacks", number, pid=pid)) + "\n" for number in range(300))
    (directory / "requests").write_text(text)
    if source == "pipe":
        replies = run(STACKD, "serve", "--stdio", input=text)
    else:
        run("sh", "-c", '"$0" serve --stdio <requests >replies', STACKD, cwd=directory)
        replies = (directory / "replies").read_text()
    assert [outline(json.loads(line)) for line in replies.splitlines()] == [
        (number, "ok") for number in range(300)]
