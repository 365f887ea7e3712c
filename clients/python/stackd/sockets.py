"""Connects to a running server. The rules for TCP are those of `stackd call`."""

import contextlib
import hashlib
import os
import re
import socket
import stat
import struct
from typing import Optional

from .client import Client
from .private import Path

PATIENCE = 10.0
NAME_THE_SERVER = "give `fingerprint`, as the server printed it, or `ca_file`"


def connect(address: Optional[str] = None, *, token_file: Optional[Path] = None,
            fingerprint: Optional[str] = None, ca_file: Optional[Path] = None,
            timeout: Optional[float] = None) -> Client:
    """Connects to "unix:PATH" or "tcp:HOST:PORT"; by default, to your own `stackd serve`.

    `fingerprint` or `ca_file` turns TLS on, and the server is verified before it is sent the
    token. `timeout` is how many seconds a call may go without an answer."""
    scheme, _, place = (address or f"unix:{_default_socket()}").partition(":")
    has_tls = fingerprint is not None or ca_file is not None
    tcp = re.fullmatch(r"\[?([^/]*?)]?:([0-9]{1,5})\s*", place)
    with contextlib.ExitStack() as on_failure:
        if scheme.lower() == "unix" and place:
            if has_tls or token_file:
                raise ValueError("a token and TLS go with tcp:HOST:PORT")
            stream = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            _connect_unix(stream, place)
            client = Client(stream)
        elif scheme.strip().lower() == "tcp" and tcp and int(tcp[2]) < 1 << 16:
            host = tcp[1] or "localhost"
            digest = None if fingerprint is None else _parse_fingerprint(fingerprint)
            token = _read_token(token_file) if token_file else None
            stream = on_failure.enter_context(_connect_tcp(host, int(tcp[2])))
            if has_tls:
                stream = on_failure.enter_context(_start_tls(stream, host, digest, ca_file))
            else:
                _check_plain_server(stream)
            client = Client(stream)
            client.call("hello", token=token or _default_token(stream))
        else:
            raise ValueError(f"{address!r} is not of the form unix:PATH or tcp:HOST:PORT")
        stream.settimeout(timeout)
        on_failure.pop_all()
    return client


def _default_socket() -> str:
    for directory in (os.environ.get("XDG_RUNTIME_DIR", ""), f"/tmp/stackd-{os.geteuid()}"):
        with contextlib.suppress(OSError):
            status = os.lstat(directory)
            if (stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
                    and not status.st_mode & 0o022):
                return f"{directory}/stackd.sock"
    raise FileNotFoundError("you have no server; run `stackd serve`, or use stackd.start()")


def _connect_unix(stream: socket.socket, path: str) -> None:
    try:
        stream.connect(path)
    except OSError as error:
        error.filename = path
        raise


def _connect_tcp(host: str, port: int) -> socket.socket:
    stream = socket.create_connection((host, port), PATIENCE)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 15)
    return stream


def _parse_fingerprint(text: str) -> str:
    digest = text.strip().lower().rpartition("=")[2].removeprefix("sha256:").replace(":", "")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise ValueError('a fingerprint is "sha256:" and 64 hex digits')
    return digest


def _start_tls(stream: socket.socket, host: str, digest: Optional[str],
               ca_file: Optional[Path]) -> socket.socket:
    import ssl  # It is slow to load, and pytest imports this package at every start.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    if ca_file is not None:
        context.load_verify_locations(ca_file)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    secure = context.wrap_socket(stream, server_hostname=host)
    found = hashlib.sha256(secure.getpeercert(binary_form=True) or b"").hexdigest()
    if digest not in (None, found):
        secure.close()
        raise PermissionError(f"the server's certificate has another fingerprint, sha256:{found}, "
                              "so the token was not sent")
    return secure


def _is_loopback(stream: socket.socket) -> bool:
    return bool(re.match(r"(::ffff:)?127\.|::1$", stream.getpeername()[0]))


def _find_owner(stream: socket.socket, client_port: int) -> Optional[int]:
    """The user whose open socket would get our packets from that port. See sock_diag(7)."""
    netlink_sock_diag, by_family, is_request, loopback_interface, no_cookie = 4, 20, 1, 1, -1
    server, server_port = stream.getpeername()[:2]
    ends = struct.pack("!HH16s16s", server_port, client_port,
                       socket.inet_pton(stream.family, server),
                       socket.inet_pton(stream.family, stream.getsockname()[0]))
    question = struct.Struct("=IHH8xBB6x36sIq")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, netlink_sock_diag) as kernel:
        kernel.send(question.pack(question.size, by_family, is_request, stream.family,
                                  socket.IPPROTO_TCP, ends, loopback_interface, no_cookie))
        kind, owner, inode = struct.unpack_from("=4xH74xII", kernel.recv(4096))
    return int(owner) if kind == by_family and inode else None


def _check_plain_server(stream: socket.socket) -> None:
    """Any user can listen on a loopback port. Until it is accepted, a connection has no owner but
    its listener's. That is looked up first, as the port may change hands afterwards."""
    if not _is_loopback(stream):
        raise PermissionError(f"a server beyond loopback must be verified: {NAME_THE_SERVER}")
    listener = _find_owner(stream, 0)
    acceptor = _find_owner(stream, stream.getsockname()[1])
    if (listener if acceptor is None else acceptor) not in (0, os.geteuid()):
        raise PermissionError("that port is not yours or root's, so the token was not sent. Start "
                              f"the server with --tls, and {NAME_THE_SERVER}")


def _read_token(path: Path) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        if os.fstat(file.fileno()).st_mode & 0o077:
            raise PermissionError(f"{path} is a secret, but is open to other users; give it mode "
                                  "600")
        token = file.read(4096).strip()
    if not re.fullmatch("[!-~]{16,256}", token):
        raise ValueError(f"{path} must hold only a token: one word of 16 to 256 ASCII characters")
    return token


def _default_token(stream: socket.socket) -> str:
    """It opens this machine's servers, so it is never sent to another."""
    if not _is_loopback(stream):
        raise ValueError("give `token_file`, with a copy of the server's token file")
    directory = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return _read_token(f"{directory}/stackd/token")
