"""Cores in the Linux kernel's layout, made from a stopped guest, for architectures of which qemu
writes none. The signal is SIGBUS, whose number differs there from the usual one."""

import base64
import re
import struct
from pathlib import Path

from harness import Client, Json, addresses, run

PAGE = 8192
SIGBUS = 10
FAULT_ADDRESS = 0x1234
NT_PRSTATUS, NT_AUXV, NT_SIGINFO = 1, 6, 0x53494749
PT_LOAD, PT_NOTE = 1, 4
AT_PHDR = 3
CODE, DATA = 5, 6

WINDOW = [f"{bank}{number}" for bank in "goli" for number in range(8)]
ALIASES = {"o6": "sp", "i6": "fp"}
# From each architecture's asm/elf.h.
REGISTERS = {
    "sparc": [*WINDOW, *"psr pc npc y wim tbr".split()],
    "sparc64": [*WINDOW, *"tstate pc npc y".split()],
    "alpha": ("v0 t0 t1 t2 t3 t4 t5 t6 t7 s0 s1 s2 s3 s4 s5 fp a0 a1 a2 a3 a4 a5 "
              "t8 t9 t10 t11 ra t12 at gp sp pc unique").split(),
}


def read_segments(client: Client, target: int, thread: Json,
                  program: Path) -> list[tuple[int, int, bytes]]:
    """The flags, address and bytes of the program, other code on the stack, and the stack."""
    def read(flags: int, start: int, end: int) -> tuple[int, int, bytes]:
        start -= start % PAGE
        data = client.call("readMemory", target=target, address=start, length=end - start)["data"]
        return flags, start, base64.b64decode(data)

    loads = re.findall(r"LOAD +\w+ (\w+) \w+ \w+ (\w+) (...)", run("readelf", "-lW", program))
    segments = [read(DATA if "W" in flags else CODE, int(start, 16), int(start, 16) + int(size, 16))
                for start, size, flags in loads]
    for pc in addresses(thread):
        if not any(0 <= pc - start < len(data) for _, start, data in segments):
            segments.append(read(CODE, pc, pc - pc % PAGE + PAGE))
    first, *_, last = (int(frame["sp"], 16) for frame in thread["frames"])
    return [*segments, read(DATA, first, last + PAGE)]


def assemble_core(client: Client, target: int, arch: str, thread: Json, program: Path,
                  core: Path) -> Path:
    header = program.read_bytes()[:20]
    is_wide = header[4] == 2

    def pack(layout: str, *values: object) -> bytes:
        order = ">" if header[5] == 2 else "<"
        return struct.pack(order + layout.replace("W", "Q" if is_wide else "I"), *values)

    def note(kind: int, body: bytes) -> bytes:
        return pack("3I8s", 5, len(body), kind, b"CORE") + body

    segments = read_segments(client, target, thread, program)
    known = {**thread["frames"][0]["registers"], "npc": hex(addresses(thread)[0] + 4)}
    values = [int(known.get(ALIASES.get(name, name), "0"), 16) for name in REGISTERS[arch]]
    notes = (note(NT_PRSTATUS, pack(f"3Ih2x2W4I8W{len(values)}WW", SIGBUS, 0, 0, SIGBUS, 0, 0,
                                    thread["tid"], *[0] * 11, *values, 0))
             + note(NT_SIGINFO, (pack("3I", SIGBUS, 0, 1) + bytes(4 * is_wide)
                                 + pack("W", FAULT_ADDRESS)).ljust(128, b"\0"))
             + note(NT_AUXV, pack("4W", AT_PHDR, segments[0][1] + 64, 0, 0)))
    parts = [(PT_NOTE, 0, 0, notes), *((PT_LOAD, *segment) for segment in sorted(
        segments, key=lambda segment: segment[1]))]
    header_size, entry_size = (64, 56) if is_wide else (52, 32)
    head = header[:16] + pack("H2sI3WI6H", 4, header[18:], 1, 0, header_size, 0, 0, header_size,
                              entry_size, len(parts), 0, 0, 0)
    offset = header_size + entry_size * len(parts)
    for kind, flags, address, data in parts:
        place = (offset, address, 0, len(data), len(data))
        head += (pack("2I6W", kind, flags, *place, 1) if is_wide
                 else pack("8I", kind, *place, flags, 1))
        offset += len(data)
    core.write_bytes(head + b"".join(part[-1] for part in parts))
    return core
