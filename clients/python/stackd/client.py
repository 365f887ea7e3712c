"""JSON-RPC on a socket. Keyword arguments are the protocol's own parameters."""

import base64
import collections
import itertools
import json
import os
import socket
import threading
from typing import Any, Callable, Optional, Union, cast

from .results import Event, Stacks, Thread

MAX_NOTIFICATIONS = 10000


class Error(Exception):
    """The server refused a request. `kind` is stable, such as "noSuchProcess"."""

    def __init__(self, message: str, code: int, kind: str) -> None:
        super().__init__(message, code, kind)
        self.message = message
        self.code = code
        self.kind = kind

    def __str__(self) -> str:
        return self.message


class Client:
    """One connection, from `start` or `connect`. Threads may share it, and take turns.

    A request that fails raises `Error`, and a connection that fails raises `OSError`."""

    def __init__(self, stream: socket.socket, on_close: Callable[[], None] = lambda: None) -> None:
        #: Those that came while a reply was awaited, as (method, parameters).
        self.notifications: collections.deque[tuple[str, Any]] = collections.deque(
            maxlen=MAX_NOTIFICATIONS)
        self._stream = stream
        self._on_close = on_close
        self._input = bytearray()
        self._ids = itertools.count(1)
        self._turn = threading.Lock()

    @property
    def timeout(self) -> Optional[float]:
        """The seconds of silence after which a call raises `TimeoutError`; None for no limit."""
        return self._stream.gettimeout()

    @timeout.setter
    def timeout(self, seconds: Optional[float]) -> None:
        self._stream.settimeout(seconds)

    def call(self, method: str, /, **parameters: Any) -> Any:
        """The result of any method."""
        with self._turn:
            number = next(self._ids)
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}
            text = json.dumps(request, default=os.fspath, allow_nan=False)
            self._stream.sendall(text.encode() + b"\n")
            # Another id answers a call that was interrupted. A null one is a request not read.
            while (reply := self._receive()).get("id", 0) not in (number, None):
                if "method" in reply:
                    self.notifications.append((reply["method"], reply["params"]))
        if error := reply.get("error"):
            raise Error(error["message"], error["code"], error["data"]["kind"])
        return reply["result"]

    def _receive(self) -> Any:
        searched = 0
        while (end := self._input.find(b"\n", searched)) < 0:
            searched = len(self._input)
            if not (data := self._stream.recv(1 << 18)):
                raise ConnectionError("the stackd server closed the connection")
            self._input += data
        line = self._input[:end]
        del self._input[:end + 1]
        if not line.startswith(b'{"jsonrpc"'):
            raise ConnectionError(f"this is not from a stackd server: {bytes(line[:80])!r}")
        return json.loads(line)

    def stacks(self, pid: Optional[int] = None, **options: Any) -> Stacks:
        return cast(Stacks, self.call("stacks", pid=pid, **options))

    def attach(self, pid: Optional[int] = None, **options: Any) -> "Target":
        return Target(self, self.call("attach", pid=pid, **options))

    def close(self) -> None:
        """Releases every target, and ends a private server."""
        self._on_close()
        self._stream.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Target:
    """A process, a remote or a core. As a context manager, it detaches at the end."""

    def __init__(self, client: Client, attached: dict[str, Any]) -> None:
        self.client = client
        self.handle: int = attached["target"]
        self.pid: int = attached["pid"]
        self.arch: str = attached["arch"]
        self._is_attached = True

    def call(self, method: str, /, **parameters: Any) -> Any:
        """The result of any method that takes a `target`."""
        return self.client.call(method, target=self.handle, **parameters)

    def stacks(self, **options: Any) -> Stacks:
        return cast(Stacks, self.call("stacks", **options))

    def frames(self, tid: int, **options: Any) -> Thread:
        return cast(Thread, self.call("frames", tid=tid, **options))

    def wait(self, **options: Any) -> Event:
        return cast(Event, self.call("wait", **options))

    def pause(self) -> None:
        self.call("pause")

    def resume(self) -> None:
        self.call("resume")

    def read_memory(self, address: Union[int, str], length: int) -> bytes:
        """It is short if memory ends part way."""
        where = hex(address) if isinstance(address, int) else address
        return base64.b64decode(self.call("readMemory", address=where, length=length)["data"])

    def detach(self) -> None:
        """May be repeated."""
        if self._is_attached:
            self._is_attached = False
            self.call("detach")

    def __enter__(self) -> "Target":
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()
