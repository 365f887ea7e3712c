"""A server of one's own, on the standard streams of a child process."""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import tempfile
from typing import Optional, Sequence, Union

from .client import Client

Path = Union[str, "os.PathLike[str]"]

PR_SET_PTRACER = 0x59616D61
_prctl = ctypes.CDLL(None).prctl
_importer = os.getpid()


def set_tracer(pid: int) -> None:
    """It fails where there is no Yama, and is not needed there."""
    _prctl(PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


def allow_tracing() -> None:
    """Under Yama, lets the servers that this program starts look at the calling process.

    Call it to have this program looked at, or give it to `subprocess.Popen` as `preexec_fn`."""
    set_tracer(_importer)


def find_program() -> str:
    name = os.environ.get("STACKD") or "stackd"
    if not (path := shutil.which(name)):
        raise FileNotFoundError(f"cannot find the program {name!r}; put stackd on PATH, or set "
                                "STACKD to its path")
    return os.path.abspath(path)


def start(command: Union[Path, Sequence[Path], None] = None, *,
          timeout: Optional[float] = None) -> Client:
    """Starts a private server, which ends with its client.

    `command` runs stackd, as ["ssh", "host", "stackd"] does; the default is $STACKD, or `stackd`
    on PATH. `timeout` is how many seconds a call may go without an answer."""
    program = command or find_program()
    words = [program] if isinstance(program, (str, os.PathLike)) else list(program)
    ours, theirs = socket.socketpair()
    with theirs, tempfile.TemporaryFile() as messages, contextlib.ExitStack() as on_failure:
        on_failure.enter_context(ours)
        # Ctrl-C is for the caller to handle; but ssh or sudo may need the terminal.
        server = subprocess.Popen([*words, "serve", "--stdio"], stdin=theirs.fileno(),
                                  stdout=theirs.fileno(), stderr=messages,
                                  start_new_session=len(words) == 1)
        theirs.close()

        def stop() -> None:
            # A forked child may hold the socket too, so closing it would not be enough.
            with contextlib.suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            server.wait()

        client = Client(ours, stop)
        ours.settimeout(timeout)
        on_failure.callback(server.wait)
        on_failure.callback(server.terminate)
        try:
            client.call("hello")
        except ConnectionError as error:
            messages.seek(0)
            why = messages.read().decode(errors="replace").strip()
            raise ConnectionError(f"the stackd server did not start: {error}\n{why}") from None
        on_failure.pop_all()
    return client
