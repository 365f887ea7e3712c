"""Real stubs of the GDB remote protocol. Most listen on every interface whatever they are told, so
they run in a network namespace of our own making, and so do their clients."""

import contextlib
import itertools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from harness import ROOT, Program, Word, wait_until

LLDB_SERVER = "lldb-server-19"


class Network:
    """A namespace with only a loopback interface. What is started in it ends with it."""

    def __init__(self) -> None:
        self.programs = contextlib.ExitStack()
        script = "ip link set lo up && echo ready && exec cat"
        self.holder = self.programs.enter_context(Program("unshare", "-n", "sh", "-c", script))
        self.prefix: list[Word] = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]
        self.ports = itertools.count(2000)

    def __enter__(self) -> "Network":
        return self

    def __exit__(self, *_: object) -> None:
        self.programs.close()

    def start(self, *command: Word, **options: Any) -> Program:
        options = {"ready": None, "stderr": subprocess.DEVNULL, **options}
        return self.programs.enter_context(Program(*self.prefix, *command, **options))

    def is_listening(self, port: int) -> bool:
        rows = [line.split() for table in ("tcp", "tcp6")
                for line in Path(f"/proc/{self.holder.pid}/net/{table}").read_text().splitlines()]
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)

    def listen(self, *command: Word, **options: Any) -> tuple[str, Program]:
        """Starts a command with a free port for "{port}". Returns its address, once it listens."""
        port = next(self.ports)
        program = self.start(*[str(word).replace("{port}", str(port)) for word in command],
                             **options)
        wait_until(lambda: self.is_listening(port), f"{command[0]} to listen")
        return f"127.0.0.1:{port}", program

    def gdbserver(self, pid: int) -> str:
        return self.listen("gdbserver", "--attach", "127.0.0.1:{port}", pid)[0]

    def multi_gdbserver(self) -> str:
        return self.listen("gdbserver", "--multi", "127.0.0.1:{port}")[0]

    def lldb_server(self, pid: int) -> str:
        return self.listen(LLDB_SERVER, "gdbserver", "127.0.0.1:{port}", "--attach", pid)[0]

    def qemu(self, socket: Path, *command: Word, **options: Any) -> Program:
        """`command` is an emulator's. Returns once it listens on the socket."""
        program = self.start("prlimit", "--core=0", command[0], "-g", socket, *command[1:],
                             **options)
        table = Path(f"/proc/{self.holder.pid}/net/unix")
        wait_until(lambda: any("00010000 0001 01" in line and line.endswith(str(socket))
                               for line in table.read_text().splitlines()), "qemu to listen")
        return program

    def relay(self, address: str, latency_ms: int) -> tuple[str, Program]:
        """As each connection ends, the relay prints how many round trips it saw."""
        return self.listen(sys.executable, ROOT / "tests" / "relay.py", "{port}",
                           address.rpartition(":")[2], latency_ms)


def with_own_libraries(program: Path, directory: Path) -> dict[str, str]:
    """Copies a program and its libc into `directory`. Returns the environment to run it in."""
    directory.mkdir()
    for file in (program, Path("/lib/x86_64-linux-gnu/libc.so.6")):
        (directory / file.name).write_bytes(file.read_bytes())
        (directory / file.name).chmod(0o755)
    return {**os.environ, "LD_LIBRARY_PATH": str(directory)}


def hiding(*directories: Word) -> list[Word]:
    """A prefix for a command that is to find these directories empty."""
    mounts = "".join(f"mount -t tmpfs none {directory} && " for directory in directories)
    return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]
