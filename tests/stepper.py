"""A walk at every instruction of a qemu guest, against a shadow stack."""

import contextlib
import re
import shutil
import socket
import threading
from pathlib import Path
from typing import Iterator

from cross import Variant
from harness import PROGRAMS, Client, Json, addresses, build_program
from scripted_stub import frame
from stubs import Network
from wiping import wipe

LINK_REGISTERS = {"aarch64": ["x30"], "arm": ["lr"], "riscv64": ["ra", "t0"],
                  "alpha": ["ra", "t7", "t9"], "sparc": ["o7"], "sparc64": ["o7"]}


def packets(connection: socket.socket) -> Iterator[bytes]:
    pending = b""
    while data := connection.recv(1 << 16):
        *parts, pending = re.split(rb"\$([^#]*)#..", pending + data)
        yield from parts[1::2]


class Stepper:
    """Runs a guest to its first signal. It then stands before the stub, and turns each resume into
    a single step."""

    def __init__(self, guest_socket: Path, path: Path) -> None:
        self.guest = socket.socket(socket.AF_UNIX)
        self.guest.connect(str(guest_socket))
        self.replies = packets(self.guest)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        self.ask(b"c")
        threading.Thread(target=self.serve, daemon=True).start()

    def ask(self, request: bytes) -> bytes:
        self.guest.sendall(frame(request))
        reply = next(self.replies)
        self.guest.sendall(b"+")
        return reply

    def answer(self, request: bytes) -> bytes:
        if not re.fullmatch(rb"[cC].*|vCont;.*", request):
            return self.ask(request)
        reply = self.ask(b"s")
        return reply if reply.startswith(b"T05") else b"W00"  # Another signal ends the run.

    def serve(self) -> None:
        with self.listener, self.guest, self.listener.accept()[0] as client:
            with contextlib.suppress(ConnectionError, StopIteration):
                for request in packets(client):
                    client.sendall(b"+" + frame(self.answer(request)))


class Shadow:
    """The return addresses, going by nothing but pc and the link register at each step."""

    def __init__(self, arch: str, thread: Json) -> None:
        self.links = LINK_REGISTERS.get(arch, ["lr"])
        self.delay = 8 if arch.startswith("sparc") else 0
        self.pc, *self.returns = addresses(thread)

    def step(self, top: Json) -> None:
        pc = int(top["pc"], 16)
        links = [(int(top["registers"][name], 16) & ~1) + self.delay for name in self.links]
        if self.returns and pc - self.returns[0] in (0, self.delay // 2):
            self.returns.pop(0)
        elif not 0 <= pc - self.pc <= 4:
            self.returns[:0] = [link for link in links if 0 < link - self.pc <= 4][:1]
        self.pc = pc


def step_through(client: Client, network: Network, place: Path, variant: Variant, *flags: str,
                 is_wiped: bool, limit: int) -> tuple[int, list[Json]]:
    """Runs varied.c. Returns the number of steps, and the threads that were wrong."""
    variant.make_root(place, is_wiped)
    whole = build_program("unwind/varied.c", PROGRAMS / "unwind/announce.c", *variant.flags, *flags,
                          compiler=variant.compiler)
    program = wipe(whole, place / "varied") if is_wiped else shutil.copy(whole, place / "varied")
    network.qemu(place / "guest", *variant.command(place, program))
    Stepper(place / "guest", place / "stepper")
    target = client.call("attach", remote=f"unix:{place}/stepper", sysroot=str(place))["target"]

    def walk() -> Json:
        return client.call("stacks", target=target, symbols="none", registers=True)["threads"][0]

    shadow = Shadow(variant.arch, walk())
    wrong = []
    for count in range(limit):
        client.call("resume", target=target)
        if client.call("wait", target=target)["state"] == "exited":
            break
        thread = walk()
        shadow.step(thread["frames"][0])
        found = addresses(thread)[1:]
        if variant.arch.startswith("sparc"):  # Only the top windows are sure to be known.
            found = found[:1] + shadow.returns[1:]
        if found != shadow.returns:
            wrong.append({**thread, "expected": list(shadow.returns)})
        client.notifications.clear()
    client.call("detach", target=target)
    return count + 1, wrong
