"""A frontend that owns a process, and asks `unwind` for its stacks."""

import base64
import os
from pathlib import Path
from typing import Callable

from harness import Client, Json

Read = Callable[[int, int], bytes]


def piece(address: int, data: bytes) -> Json:
    return {"address": hex(address), "data": base64.b64encode(data).decode()}


def modules_in_maps(pid: int) -> list[Json]:
    """Each file that has code, the vDSO, and generated code."""
    rows = [(line.split(maxsplit=5) + [""])[:6]
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    with_code = {row[5] for row in rows if "x" in row[1]} - {"", "[vsyscall]"}
    modules: list[Json] = []
    for span, permissions, _, _, _, path in rows:
        start, end = (int(word, 16) for word in span.split("-"))
        if path in with_code:
            with_code.remove(path)
            modules.append({"path": path, "base": hex(start)})
        elif not path and "x" in permissions:
            modules.append({"base": hex(start), "size": end - start})
    return modules


def memory_of(pid: int) -> Read:
    def read(address: int, length: int) -> bytes:
        with open(f"/proc/{pid}/mem", "rb") as file:
            try:
                return os.pread(file.fileno(), length, address)
            except (OSError, OverflowError):
                return b""

    return read


def feed(client: Client, read: Read, memory: list[Json], least: int = 0,
         **parameters: Json) -> list[Json]:
    """Adds to `memory` what each answer asks for, but no less than `least`. Gives every answer."""
    answers = [client.call("unwind", memory=memory, **parameters)]
    while "length" in (end := answers[-1]["end"]):
        address = int(end["address"], 16)
        memory.append(piece(address, read(address, max(least, end["length"]))))
        answers.append(client.call("unwind", memory=memory, **parameters))
    return answers
