"""A warm `stacks` through each transport, and through the Python client."""

import json
import socket
import subprocess
import sys
from pathlib import Path

from harness import ROOT, STACKD, Client, Program, compile_program
from measure import Contender, command, compare, require
from tcp import StreamClient, TcpServer

sys.path.insert(0, str(ROOT / "clients" / "python"))
import stackd  # noqa: E402


def raw(name: str, client: Client, pid: int) -> Contender:
    """Timed from the request's first byte to the reply's last."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "stacks", "params": {"pid": pid}}
    text = json.dumps(message).encode() + b"\n"
    buffer = bytearray(1 << 20)

    def ask() -> None:
        client.socket.sendall(text)
        while buffer[client.socket.recv_into(buffer) - 1] != ord("\n"):
            pass

    return Contender(name, ask, repeats=10)


def parsed(name: str, client: stackd.Client, pid: int) -> Contender:
    return Contender(name, lambda: client.stacks(pid), repeats=10)


def run(directory: Path, rounds: int) -> None:
    ours, theirs = socket.socketpair()
    with Program(compile_program("parked.c", directory / "parked"), 64, 30) as program, \
            TcpServer(directory / "plain") as plain, \
            TcpServer(directory / "tls", "--tls") as tls, stackd.start(STACKD) as private, \
            subprocess.Popen([STACKD, "serve", "--stdio"], stdin=theirs.fileno(),
                             stdout=theirs.fileno(), stderr=subprocess.DEVNULL), ours, theirs:
        pid = program.wait_until_blocked().pid
        stdio = StreamClient(ours)
        stdio.input.close()
        clients = {"Unix socket": plain.connect(), "TCP": plain.enter(), "TLS": tls.enter()}
        python = {"private server": private, "Unix socket": stackd.connect(plain.address),
                  "TLS": stackd.connect(tls.tcp_address, token_file=tls.token_file,
                                        fingerprint=tls.fingerprint)}
        expected = private.stacks(pid)
        require(all(client.call("stacks", pid=pid) == expected for client in clients.values())
                and all(client.stacks(pid) == expected for client in python.values()),
                "the transports gave different stacks")
        compare(f"Warm, on loopback: {len(expected['threads'])} threads", [
            *(raw(name, client, pid) for name, client in (clients | {"stdio": stdio}).items()),
            *(parsed(f"Python client, parsed: {name}", client, pid)
              for name, client in python.items()),
        ], rounds)

        def dump(name: str, server: TcpServer, *options: str) -> Contender:
            return command(name, STACKD, "dump", "--json", *options, pid, env=server.environment)

        compare("A new `stackd dump --json` and a new connection each time", [
            dump("Unix socket", plain, "--server", plain.address),
            dump("TCP", plain, "--server", plain.tcp_address),
            dump("TLS", tls, "--server", tls.tcp_address, f"--fingerprint={tls.fingerprint}"),
            dump("no server", plain),
        ], rounds)
