"""Who gets into a server over TCP, and what they may do."""

import base64
import contextlib
import itertools
import json
import os
import signal
import socket
import ssl
import stat
import subprocess

import pytest
from harness import PATIENCE, STACKD, RpcError, run, thread_states, wait_until
from tcp import TcpServer, trusting_context


@pytest.fixture
def listen(cleanup, directory):
    numbers = itertools.count()
    return lambda *arguments, **options: cleanup.enter_context(
        TcpServer(directory / f"home{next(numbers)}", *arguments, **options))


@pytest.fixture(params=[[], ["--tls"]], ids=["plain", "tls"])
def tcp(request, listen):
    return listen(*request.param)


def request(method, id=1, **parameters):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": parameters}


def line(message):
    return json.dumps(message).encode() + b"\n"


def last_words(client):
    """The one error after which the server hung up."""
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while data := client.socket.recv(1 << 16):
            received += data
    return json.loads(received[received.index(b"{"):])["error"]["message"]


def refusal_to_start(directory, *arguments):
    done = subprocess.run([STACKD, "serve", "--listen", "tcp:127.0.0.1:0", *arguments], text=True,
                          capture_output=True, env=os.environ | {"XDG_CONFIG_HOME": str(directory)})
    assert done.returncode != 0 and "listening" not in done.stderr
    return done.stderr


def test_nothing_but_the_token_gets_in(tcp):
    hello = request("hello", token=tcp.token)
    must_greet, wrong = "first message must be", "token is wrong"
    for first, why in [
            (line(request("stats")), must_greet),
            (line(request("stats", token=tcp.token)), must_greet),
            (line(request("hello")), must_greet),
            (line(request("hello", token=True)), must_greet),
            (line([hello, request("stats")]), must_greet),
            (line({"jsonrpc": "2.0", "method": "hello", "params": hello["params"]}), must_greet),
            (line({**hello, "params": [tcp.token]}), must_greet),
            (line(request("hello", token="")), wrong),
            (line(request("hello", token=tcp.token[:-1])), wrong),
            (line(request("hello", token=tcp.token + "0")), wrong),
            (line(request("hello", token=tcp.token + "\0")), must_greet),
            (b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n", must_greet),
            (b"Content-Length: x\r\n\r\n", "Content-Length"),
            (line(request("hello", id="x" * 4096, token=tcp.token)), "limit of 4096 bytes")]:
        client = tcp.visit()
        client.socket.sendall(first + line(hello) + line(request("stats")))
        assert why in last_words(client), first
    assert tcp.connect().call("stats")["requests"] == 1


@pytest.mark.parametrize("start", [b"", b"{", b"Content-Length: 100000\r\n\r\n"])
def test_a_first_message_cannot_go_on_for_ever(tcp, start):
    client = tcp.visit()
    client.socket.sendall(start + b" " * 5000)
    assert "limit of 4096 bytes" in last_words(client)


def test_only_those_without_a_token_run_out_of_time(listen):
    plain, secure = listen(), listen("--tls")
    admitted = [plain.enter(), secure.enter()]
    silent, slow, unshaken = plain.visit(), secure.visit(), secure.visit(bare=True)
    slow.socket.sendall(b'{"jsonrpc"')
    assert "within 5 seconds" in last_words(silent) and "within 5 seconds" in last_words(slow)
    assert unshaken.socket.recv(1) == b""
    wait_until(lambda: [client.call("stats")["connections"] for client in admitted] == [1, 1],
               "only those with a token to be left")


def test_a_flood_pushes_out_only_its_own_connections(listen):
    tcp = listen()
    admitted, patient = tcp.enter(), tcp.visit(source="127.0.0.2")
    flood = [tcp.visit() for _ in range(100)]
    assert all("more than 64" in last_words(client) for client in flood[:37])
    wait_until(lambda: admitted.call("stats")["connections"] <= 65, "the flood to be cut down")
    assert patient.call("hello", token=tcp.token) and tcp.enter()


def test_requests_may_follow_the_token_at_once_in_either_framing(tcp):
    client = tcp.visit()
    bodies = [line(request("HELLO", Token=tcp.token)), line(request("stats", id="x" * 5000))]
    client.socket.sendall(b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
                                   for body in bodies))
    for key in ("version", "requests"):
        length = int(client.input.readline().split()[1])
        assert key in json.loads(client.input.read(2 + length))["result"]


def test_large_messages_arrive_whole(tcp, start):
    program = start("/usr/bin/python3", "-c", "import ctypes, random, sys\n"
                    "data = ctypes.create_string_buffer(random.Random(1).randbytes(16 << 20))\n"
                    "print(ctypes.addressof(data), flush=True); sys.stdin.read()", ready=None)
    address = int(program.read_line())
    with open(f"/proc/{program.pid}/mem", "rb") as memory:
        expected = base64.b64encode(os.pread(memory.fileno(), 16 << 20, address)).decode()
    client = tcp.enter()
    target = client.attach(program.pid)
    for _ in range(2):  # The second waits for the first to be read.
        client.send(request("readMemory", target=target, address=address, length=16 << 20))
    assert tcp.enter().call("stats")
    assert all(client.receive()["result"]["data"] == expected for _ in range(2))
    client.send(request("stats", id="x" * (1 << 20)))
    assert client.receive()["id"] == "x" * (1 << 20)


def test_tls_records_may_arrive_a_byte_at_a_time(listen):
    tcp = listen("--tls")
    bystander, stream = tcp.enter(), tcp.visit(bare=True).socket
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = trusting_context().wrap_bio(incoming, outgoing)

    def complete(step):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return step()
            for byte in outgoing.read():
                stream.sendall(bytes([byte]))
            assert bystander.call("stats")
            assert incoming.write(stream.recv(1 << 16))

    complete(tls.do_handshake)
    hello = line(request("hello", token=tcp.token))
    tls.write(hello[:20])
    tls.write(hello[20:] + line(request("stats", id=2)))
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.unwrap()  # The end of our input, after which the replies still come.
    replies = b""
    with contextlib.suppress(ssl.SSLZeroReturnError):
        while data := complete(tls.read):
            replies += data
    assert [(reply["id"], "result" in reply) for reply in map(json.loads, replies.splitlines())
            ] == [(1, True), (2, True)]


@pytest.mark.parametrize("ending", [b"", b"\x17\x03\x03\x01\x00half", b"\x17\x03\x03\x00\x20" * 9],
                         ids=["half a message", "half a record", "a forged record"])
def test_a_broken_tls_connection_ends_its_pause(listen, start, build, ending):
    tcp, pid = listen("--tls"), start(build("calls.c")).pid
    client = tcp.enter()
    client.call("pause", target=client.attach(pid))
    client.socket.sendall(b'{"jsonrpc": "2.0", "meth')
    os.write(client.socket.fileno(), ending)
    assert tcp.enter().call("stats")
    client.close()
    wait_until(lambda: "t" not in thread_states(pid).values(), "the process to run on")


def test_a_tls_server_speaks_nothing_else(listen):
    tcp = listen("--tls")
    for first in (line(request("hello", token=tcp.token)), b"GET / HTTP/1.1\r\n\r\n"):
        client = tcp.visit(bare=True)
        client.socket.sendall(first)
        assert "only TLS" in last_words(client)
    old = trusting_context()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        old.wrap_socket(tcp.visit(bare=True).socket)


def test_a_client_gets_neither_a_command_nor_the_servers_memory(tcp, directory):
    client = tcp.enter()
    with pytest.raises(RpcError, match="runs no commands"):
        client.call("attach", remote=f"| touch {directory}/ran")
    assert not (directory / "ran").exists()
    for tid in thread_states(tcp.process.pid):
        with pytest.raises(RpcError, match="is this server|no process|exited"):
            client.attach(tid)


def test_secrets_are_private_and_outlive_the_server(directory):
    with TcpServer(directory, "--tls", umask=0) as first:
        pass
    with TcpServer(directory, "--tls") as second, TcpServer(directory / "other", "--tls") as other:
        assert (first.token, first.fingerprint) == (second.token, second.fingerprint)
        assert first.token != other.token and first.fingerprint != other.fingerprint
    kept = directory / "stackd"
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in (kept, *kept.iterdir())} == {
        "stackd": 0o700, "token": 0o600, "server.pem": 0o600}
    digest = run("openssl", "x509", "-in", kept / "server.pem", "-noout", "-fingerprint", "-sha256")
    assert first.fingerprint == "sha256:" + digest.split("=")[1].strip().replace(":", "").lower()


def test_a_token_file_may_come_from_any_editor(listen, directory):
    path = directory / "my tökén"
    path.touch(0o600)
    path.write_bytes(b"\xef\xbb\xbf \r\nsixteen-letters!\r\n\r\n")
    assert listen("--token-file", path).visit().call("hello", token="sixteen-letters!")


@pytest.mark.parametrize("contents, mode, owner, why", [
    (b"x" * 32, 0o640, 0, "open to other users"), (b"x" * 32, 0o600, 65534, "another user"),
    *[(text, 0o600, 0, "one word of 16 to 256") for text in (
        b"", b"x" * 15, b"x" * 257, b"x" * 16 + b"\n" + b"y" * 16, b"x" * 16 + b"\0y")]],
    ids=["readable", "foreign", "empty", "short", "long", "two words", "binary"])
def test_a_weak_token_is_refused(directory, contents, mode, owner, why):
    path = directory / "token"
    path.write_bytes(contents)
    path.chmod(mode)
    os.chown(path, owner, 0)
    assert why in refusal_to_start(directory, "--token-file", path)


def test_a_key_that_every_user_can_read_is_refused(listen, directory):
    key = listen("--tls").token_file.with_name("server.pem")
    key.chmod(0o644)
    assert "open to other users" in refusal_to_start(directory, "--tls-cert", key)
    key.chmod(0o640)
    assert listen("--tls-cert", key).enter()


def test_a_server_that_waits_for_its_token_can_be_ended(start, directory):
    os.mkfifo(directory / "pipe", 0o600)
    server = start(STACKD, "serve", "--listen", "tcp:127.0.0.1:0", "--token-file",
                   directory / "pipe", ready=None)
    with open(directory / "pipe", "w"):
        server.process.terminate()
        assert server.process.wait(PATIENCE) == -signal.SIGTERM


def test_mistakes_in_the_options_are_named(directory):
    assert "command line" in refusal_to_start(directory, "--token", directory / "secret")
    assert not (directory / "secret").exists()
    assert "No such file" in refusal_to_start(directory, "--tls-cert", directory / "absent")
    assert "PEM certificate" in refusal_to_start(directory, "--tls-cert", __file__)
    assert "goes with --tls-cert" in refusal_to_start(directory, "--tls-key", __file__)
    for address in ("tcp:7070", "tcp:localhost:70000", "tcp://localhost:7070", "localhost:7070"):
        assert "tcp:HOST:PORT" in refusal_to_start(directory, "--listen", address)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"tcp:127.0.0.1:{taken.getsockname()[1]}"
        assert "already in use" in refusal_to_start(directory, "--listen", address)


def test_the_program_starts_without_openssl():
    assert not any(name in run("ldd", STACKD) for name in ("libssl", "libcrypto"))
