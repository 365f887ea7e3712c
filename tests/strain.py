"""What the tests of faults and limits share."""

import os
import resource
import socket
import threading
from pathlib import Path
from typing import Any

from harness import PATIENCE, STACKD, Json, Server, Word, task_status
from tcp import TcpServer

MEMORY_CAP_MB = 1024
PROCESSOR_CAP_SECONDS = 30


def request(method: str, number: Json = 1, **parameters: Json) -> Json:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}


def is_free(pid: int) -> bool:
    """No thread is stopped or traced."""
    return (set(task_status(pid, "TracerPid").values()) == {"0"}
            and not set(task_status(pid, "State").values()) & {"t", "T"})


def status_number(pid: int, field: str) -> int:
    """Sizes are in KiB."""
    text = Path(f"/proc/{pid}/status").read_text()
    return int((text.partition(f"\n{field}:")[2] or "0").split()[0])


def is_sanitized() -> bool:
    """Then the heap is the sanitizer's, which keeps what is freed, and looks for leaks itself."""
    return b"san.so" in STACKD.read_bytes()


def allow_many_files() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def silent_stub(path: Path) -> socket.socket:
    """It can be connected to, and says nothing. Closing it drops every connection."""
    listener = socket.socket(socket.AF_UNIX)
    listener.settimeout(PATIENCE)
    listener.bind(str(path))
    listener.listen(128)
    return listener


class CappedServer(Server):
    """It is killed past a cap on processor time or on resident memory. A limit on address space
    would not do, as a sanitizer reserves terabytes."""

    def __init__(self, path: Path, *arguments: Word, **options: Any) -> None:
        environment = dict(options.pop("env", os.environ))
        environment["ASAN_OPTIONS"] = environment.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=16"
        super().__init__(path, *arguments, env=environment, **options)
        resource.prlimit(self.process.pid, resource.RLIMIT_CPU, (PROCESSOR_CAP_SECONDS,) * 2)
        self.is_over = threading.Event()
        self.guard = threading.Thread(target=self.watch, daemon=True)
        self.guard.start()

    def status(self, field: str) -> int:
        return status_number(self.process.pid, field)

    def peak_mb(self) -> int:
        return self.status("VmHWM") >> 10

    def watch(self) -> None:
        while not self.is_over.wait(0.02):
            if self.peak_mb() > MEMORY_CAP_MB:
                os.kill(self.process.pid, 9)

    def close(self) -> None:
        self.is_over.set()
        self.guard.join()
        peak = self.peak_mb()
        super().close()
        if peak > MEMORY_CAP_MB:
            raise RuntimeError(f"the server took {peak} MiB")


class CappedTcpServer(TcpServer, CappedServer):
    pass
