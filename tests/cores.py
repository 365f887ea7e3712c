"""Makes core files, and has gdb read them."""

import json
import os
import signal
import struct
from pathlib import Path
from typing import Any, Optional

from harness import PATIENCE, STACKD, Json, Program, Word, run

# gdb makes up frames for inlined calls and tail calls, which have no return address.
GDB_SCRIPT = """python
import json
stacks = {}
for thread in gdb.selected_inferior().threads():
    if thread.ptid[1] == skipped:
        continue
    thread.switch()
    frame = gdb.newest_frame()
    frames = stacks[thread.ptid[1]] = []
    while frame and frame.level() < 200:
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME) and frame.pc():
            frames.append(frame.pc())
        frame = frame.older()
print(json.dumps(stacks))
"""
NT_PRSTATUS, NT_FILE = 1, 0x46494c45
HEADER_SIZE = 64
SEGMENT = struct.Struct("<IIQQQQQQ")  # type, flags, offset, address, -, file size, size, -


def segments(data: bytes) -> list[list[int]]:
    """Of a 64-bit, little-endian ELF file."""
    (count,) = struct.unpack_from("<H", data, 56)
    return [list(SEGMENT.unpack_from(data, HEADER_SIZE + i * SEGMENT.size)) for i in range(count)]


def notes(data: bytes, wanted: int) -> list[int]:
    """The offsets of the notes of one type."""
    _, _, offset, _, _, size, _, _ = segments(data)[0]
    end = offset + size
    found: list[int] = []
    while offset < end:
        name_size, size, kind = struct.unpack_from("<III", data, offset)
        found += [offset] * (kind == wanted)
        offset += 12 + (name_size + 3) // 4 * 4 + (size + 3) // 4 * 4
    return found


def dumping(*command: Word, memory_filter: int = 0x33, limit: Word = "unlimited") -> list[Word]:
    """A command that leaves a core in its working directory. `limit` is in bytes."""
    return ["prlimit", f"--core={limit}", "sh", "-c",
            f'echo {memory_filter} > /proc/self/coredump_filter && exec "$@"', "sh", *command]


def crash(program: Program, how: Optional[str] = None) -> None:
    """Has doomed.c crash in the given way, or else sends any program SIGABRT."""
    if how:
        program.ask(how)
    else:
        os.kill(program.pid, signal.SIGABRT)
    program.process.wait(PATIENCE * 4)


def kernel_core(program: Program, how: Optional[str] = None) -> Path:
    """Ends a program that was started by `dumping`."""
    directory = Path(f"/proc/{program.pid}/cwd").resolve()
    crash(program, how)
    for name in (f"core.{program.pid}", "core"):
        if (directory / name).exists():
            return (directory / name).rename(directory / f"{program.pid}.core")
    raise RuntimeError("the kernel left no core here; set the sysctl kernel.core_pattern to core")


def gdb_batch(*arguments: Word, gdb: str = "gdb") -> list[Word]:
    return [gdb, "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off", *arguments]


def gcore(pid: int, path: Path) -> Path:
    run(*gdb_batch("--readnever", "-p", pid, "-ex", f"gcore {path}"))
    return path


def gdb_stacks(program: Path, core: Path, sysroot: Word = "/",
               skipped: int = 0) -> dict[int, list[int]]:
    """Each thread's pc and return addresses, but for the thread whose id is `skipped`."""
    script = core.with_suffix(".gdb")
    script.write_text(f"set backtrace past-main\npython skipped = {skipped}\n{GDB_SCRIPT}end\n")
    output = run(*gdb_batch("-iex", f"set sysroot {sysroot}", "-iex", "set debug-file-directory",
                            "-x", script, program, core, gdb="gdb-multiarch"), timeout=PATIENCE)
    return {int(tid): frames for tid, frames in json.loads(output.splitlines()[-1]).items()}


def dump_core(core: Path, *arguments: Word, **options: Any) -> Json:
    output = run(STACKD, "dump", "--json", "--core", core, *arguments, **options)
    return json.loads(output)["processes"][0]
