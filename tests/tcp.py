"""Servers on TCP, for the tests and the benchmark."""

import os
import socket
import ssl
from pathlib import Path
from typing import Any, Sequence

from harness import PATIENCE, STACKD, Client, Server, Word


class TcpServer(Server):
    """It keeps its secrets under `home`, and listens on a Unix socket there too."""

    def __init__(self, home: Path, *arguments: Word, host: str = "127.0.0.1",
                 prefix: Sequence[Word] = (), **options: Any) -> None:
        home.mkdir(exist_ok=True)
        self.environment = os.environ | {"XDG_CONFIG_HOME": str(home)}
        super().__init__(home / "socket", "--listen", f"tcp:{host}:0", *arguments, prefix=prefix,
                         env=self.environment, **options)
        self.tcp_address = self.announced("listening on ")
        self.port = int(self.tcp_address.rpartition(":")[2])
        self.token_file = Path(self.announced("token file: "))
        self.token = self.token_file.read_text(encoding="utf-8-sig").strip()
        has_tls = host in ("0.0.0.0", "[::]") or {"--tls", "--tls-cert"} & set(arguments)
        self.fingerprint = self.announced("TLS fingerprint: ") if has_tls else None

    def __enter__(self) -> "TcpServer":
        return self

    def announced(self, opening: str) -> str:
        assert self.process.stderr
        line = str(self.process.stderr.readline())
        if not line.startswith(opening):
            raise RuntimeError(f"{STACKD} said {line!r}, not {opening!r}")
        return line.removeprefix(opening).rstrip("\n")

    def visit(self, *, bare: bool = False, source: str = "127.0.0.1") -> Client:
        """A connection that has not given the token; if `bare`, nor begun TLS."""
        stream = socket.create_connection(("127.0.0.1", self.port), PATIENCE, (source, 0))
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.fingerprint and not bare:
            stream = trusting_context().wrap_socket(stream, suppress_ragged_eofs=False)
        self.clients.append(StreamClient(stream))
        return self.clients[-1]

    def enter(self) -> Client:
        client = self.visit()
        client.call("hello", token=self.token)
        return client


class StreamClient(Client):
    def __init__(self, stream: socket.socket) -> None:
        self.socket = stream
        self.input = stream.makefile("rb", buffering=1 << 20)
        self.notifications = []


def trusting_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    return context
