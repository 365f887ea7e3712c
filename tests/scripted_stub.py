"""A stub that a test can make misbehave. It serves a blocked x86-64 process out of /proc, in the
plainest way: no target.xml, no list of libraries, and all registers but sp and pc unavailable."""

import contextlib
import re
import socket
import threading
from pathlib import Path
from typing import Callable, Optional

# Given a request and its right reply, returns the bytes to send, or None to drop the connection.
Script = Callable[[str, bytes], Optional[bytes]]
PLAIN = "PacketSize=1000;qXfer:auxv:read+"
HOSTED = "PacketSize=4000;qXfer:auxv:read+;QStartNoAckMode+;QPassSignals+"


def frame(raw: bytes) -> bytes:
    return b"$%s#%02x" % (raw, sum(raw) % 256)


def packet(body: bytes) -> bytes:
    """With escapes, and runs of zeros encoded."""
    escaped = re.sub(rb"[$#}*]", lambda match: bytes([ord("}"), match[0][0] ^ 0x20]), body)
    return frame(re.sub(rb"0{9,90}", lambda run: b"0*%c" % (len(run[0]) + 28), escaped))


class ScriptedStub:
    def __init__(self, path: Path, pid: int, script: Script = lambda _, reply: packet(reply),
                 features: str = PLAIN, piece_size: int = 1 << 20) -> None:
        self.address = f"unix:{path}"
        self.pid = pid
        self.script = script
        self.features = features
        self.piece_size = piece_size
        self.requests: list[str] = []
        self.was_pipelined = False
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def read(self, request: str) -> bytes:
        address, size = (int(number, 16) for number in request[1:].split(","))
        try:
            with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
                memory.seek(address)
                data = memory.read(size)
        except (OSError, OverflowError, ValueError):
            return b"E01"
        prefix = b"b" if "binary-upload+" in self.features else b""
        return data.hex().encode() if request[0] == "m" else prefix + data

    def answer(self, request: str) -> bytes:
        if request[0] in "mx":
            return self.read(request)
        if request == "g":
            sp, pc = (int(word, 16).to_bytes(8, "little").hex() for word in
                      Path(f"/proc/{self.pid}/syscall").read_text().split()[-2:])
            return ("xx" * 8 * 7 + sp + "xx" * 8 * 8 + pc).encode()
        return {
            "qSupported": self.features.encode(), "QStartNoAckMode": b"OK", "D": b"OK",
            "?": b"T05thread:%x;" % self.pid, "qfThreadInfo": b"m%x" % self.pid,
            "qsThreadInfo": b"l", f"Hg{self.pid:x}": b"OK",
            "qXfer": b"l" + Path(f"/proc/{self.pid}/auxv").read_bytes(),
        }.get(request.partition(":")[0], b"")

    def converse(self, connection: socket.socket) -> None:
        pending, request = b"", ""
        while data := connection.recv(1 << 16):
            *parts, pending = re.split(rb"(\$[^#]*#..|^-)", pending + data)
            self.was_pipelined |= len(parts) > 2
            for message in parts[1::2]:
                request = request if message == b"-" else message[1:-3].decode()
                self.requests.append(request)
                if (reply := self.script(request, self.answer(request))) is None:
                    return
                with contextlib.suppress(ConnectionError):
                    for start in range(0, len(reply), self.piece_size):
                        connection.sendall(reply[start:start + self.piece_size])

    def serve(self) -> None:
        with self.listener, self.listener.accept()[0] as connection:
            with contextlib.suppress(ConnectionError):
                self.converse(connection)

    def finish(self) -> list[str]:
        """The requests, once the connection has ended."""
        self.thread.join()
        return self.requests
