"""`dump --server`, `call` and the Python client over TCP. Each test holds for all three."""

import json
import os
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, ROOT, STACKD, dump, run
from stubs import Network
from tcp import TcpServer

SERVER_HOST = "192.0.2.1"
SCRIPT = """import json, stackd, sys
options, parameters = map(json.loads, sys.argv[1:])
print(json.dumps(stackd.connect(options.pop("server"), **options).stacks(**parameters)))"""


class Refused(Exception):
    pass


@pytest.fixture(params=["dump", "call", "python"])
def stacks(request, directory):
    def ask(server, subject, prefix=(), **options):
        options = {name: str(value) for name, value in {"server": server, **options}.items()}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        is_pid = isinstance(subject, int)
        parameters = json.dumps({"pid" if is_pid else "remote": subject})
        command = {
            "dump": [STACKD, "dump", "--json", *flags, *([] if is_pid else ["--remote"]), subject],
            "call": [STACKD, "call", *flags, "stacks", parameters],
            "python": [sys.executable, "-B", "-c", SCRIPT, json.dumps(options), parameters],
        }[request.param]
        done = subprocess.run(
            [str(word) for word in (*prefix, *command)], capture_output=True, text=True,
            env=os.environ | {"XDG_CONFIG_HOME": str(directory),
                              "PYTHONPATH": str(ROOT / "clients" / "python")})
        if done.returncode != 0:
            assert "frames" not in done.stdout
            raise Refused(done.stderr.splitlines()[-1])
        result = json.loads(done.stdout)
        return result["processes"][0] if request.param == "dump" else result

    return ask


@pytest.fixture
def pid(start, build):
    return start(build("parked.c"), 16, 30).wait_until_blocked().pid


@pytest.fixture
def afar(network, cleanup):
    """A second host, with a cable to `network`."""
    other = cleanup.enter_context(Network())
    run(*network.prefix, "ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable",
        "netns", other.holder.pid)
    for host, address in ((network, SERVER_HOST), (other, "192.0.2.2")):
        run(*host.prefix, "sh", "-c", f"ip addr add {address}/24 dev cable; ip link set cable up")
    return other


@pytest.fixture
def token_file(directory):
    path = directory / "copied token"
    path.touch(0o600)
    path.write_bytes(b"\xef\xbb\xbfa-token-from-notepad\r\n")
    return path


def certify(directory, name, *arguments):
    """A certificate; its key is beside it."""
    path = directory / f"{name}.pem"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={name}",
        "-out", path, "-keyout", path.with_suffix(".key"), *arguments)
    return path


def test_loopback_needs_no_options(stacks, pid, directory):
    with TcpServer(directory, host="localhost") as server:
        assert server.tcp_address == f"tcp:127.0.0.1:{server.port}"
        assert stacks(f"TCP:localhost:{server.port}", pid) == dump(pid)
        with pytest.raises(Refused, match="does not speak TLS|WRONG_VERSION_NUMBER"):
            stacks(server.tcp_address, pid, fingerprint="0" * 64)


def test_ipv6_loopback_is_loopback(stacks, pid, network, directory):
    with TcpServer(directory, host="[::1]", prefix=network.prefix) as server:
        assert stacks(server.tcp_address, pid, network.prefix)["pid"] == pid


def test_another_host_needs_the_token_and_the_fingerprint(stacks, pid, network, afar, directory,
                                                          token_file):
    with TcpServer(directory, host="0.0.0.0", prefix=network.prefix) as server:
        address = f"tcp:{SERVER_HOST}:{server.port}"
        right = {"token_file": server.token_file, "fingerprint": server.fingerprint}
        for options, why in [({"fingerprint": server.fingerprint}, "give .*token.file"),
                             ({"token_file": server.token_file}, "must be verified"),
                             (right | {"token_file": token_file}, "token is wrong"),
                             (right | {"fingerprint": "0" * 64}, "another fingerprint")]:
            with pytest.raises(Refused, match=why):
                stacks(address, pid, afar.prefix, **options)
        assert server.connect().call("stats")["requests"] == 1
        assert stacks(address, pid, afar.prefix, **right) == dump(pid)


def test_another_host_reaches_stubs_if_allowed(stacks, network, afar, launch, build, directory):
    pid = launch(build("calls.c")).pid
    stub = network.gdbserver(pid)

    def ask(*arguments):
        with TcpServer(directory, *arguments, host="[::]", prefix=network.prefix) as server:
            return stacks(f"tcp:{SERVER_HOST}:{server.port}", stub, afar.prefix,
                          token_file=server.token_file, fingerprint=server.fingerprint)

    with pytest.raises(Refused, match="--allow-remotes"):
        ask()
    assert ask("--allow-remotes")["pid"] == pid


def test_an_authority_vouches_only_for_the_host_that_it_named(stacks, pid, directory, token_file):
    authority, stranger = certify(directory, "authority"), certify(directory, "stranger")
    leaf = certify(directory, "leaf", "-CA", authority, "-CAkey", authority.with_suffix(".key"),
                   "-addext", "subjectAltName=IP:127.0.0.1")
    printed = run("openssl", "x509", "-in", leaf, "-noout", "-fingerprint", "-sha256")
    with TcpServer(directory, "--tls-cert", leaf, "--tls-key", leaf.with_suffix(".key"),
                   "--token-file", token_file) as server:
        for address, options, why in [
                (server.tcp_address, {"ca_file": stranger}, "local issuer"),
                (f"tcp:localhost:{server.port}", {"ca_file": authority}, "ostname mismatch"),
                (server.tcp_address, {"ca_file": authority, "fingerprint": "0" * 64}, "another")]:
            with pytest.raises(Refused, match=why):
                stacks(address, pid, token_file=token_file, **options)
        assert server.connect().call("stats")["requests"] == 1
        for options in ({"ca_file": authority}, {"fingerprint": printed}):
            assert stacks(server.tcp_address, pid, token_file=token_file, **options)["pid"] == pid


def test_a_server_with_the_wrong_certificate_is_told_nothing(stacks, directory, token_file):
    certificate = certify(directory, "impostor")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    context.num_tickets = 0

    def overhear(listener):
        try:
            with context.wrap_socket(listener.accept()[0], server_side=True) as stream:
                return stream.recv(4096)
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            return b""

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(PATIENCE)
        heard = pool.submit(overhear, listener)
        with pytest.raises(Refused, match="token was not sent"):
            stacks(f"tcp:127.0.0.1:{listener.getsockname()[1]}", os.getpid(),
                   token_file=token_file, fingerprint="0" * 64)
        assert heard.result() == b""


def as_nobody(start, script, *prefix):
    return start(*prefix, "setpriv", "--reuid=65534", "/usr/bin/python3", "-uc",
                 f"import socket\n{script}", ready=None, cwd="/")


@pytest.mark.parametrize("bound, host", [("127.0.0.1", "127.0.0.1"), ("::", "127.0.0.1"),
                                         ("::1", "[::1]"), ("0.0.0.0", "[::ffff:127.0.0.1]")])
@pytest.mark.parametrize("steps", ["input(); peer = listener.accept()[0]",
                                   "peer = listener.accept()[0]; listener.close(); input()"],
                         ids=["unaccepted", "accepted"])
def test_another_users_port_is_told_nothing(stacks, start, network, token_file, bound, host, steps):
    other = as_nobody(start, f"listener = socket.socket({10 if ':' in bound else 2})\n"
                      f"listener.bind(('{bound}', 7070)); listener.listen(); print('up')\n"
                      f"{steps}; print(peer.recv(4096))", *network.prefix)
    assert other.read_line() == "up"
    with pytest.raises(Refused, match="token was not sent"):
        stacks(f"tcp:{host}:7070", os.getpid(), network.prefix, token_file=token_file)
    assert other.ask("what came?") == "b''"


def test_another_user_at_the_next_address_locks_nobody_out(stacks, start, pid, directory):
    with TcpServer(directory) as server:
        other = as_nobody(start, f"listener = socket.create_server(('127.0.0.2', {server.port}))\n"
                          "print('up'); input()")
        assert other.read_line() == "up"
        assert stacks(server.tcp_address, pid)["pid"] == pid


def test_a_token_that_others_can_read_is_refused(stacks, directory):
    with TcpServer(directory) as server:
        server.token_file.chmod(0o644)
        with pytest.raises(Refused, match="mode 600"):
            stacks(server.tcp_address, os.getpid())
