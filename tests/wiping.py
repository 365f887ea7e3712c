"""Makes copies of ELF files that have the same code at the same addresses, and no unwind tables."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

SHT_SYMTAB = 2
SHT_DYNSYM = 11
TABLES = (b".eh_frame", b".eh_frame_hdr", b".debug_frame", b".zdebug_frame", b".sframe",
          b".gnu_debuglink", b".gnu_debugdata")


def wipe(source: Path, copy: Path, hide_exports: bool = False) -> Path:
    """The copy also has no .symtab, and a new build-id so that no debug file matches it. With
    `hide_exports`, its dynamic symbols name no code either, and it can no longer be loaded."""
    data = bytearray(source.read_bytes())
    wide = data[4] == 2
    order = ">" if data[5] == 2 else "<"
    table, = struct.unpack_from(order + ("Q" if wide else "I"), data, 40 if wide else 32)
    entry_size, count, names_index = struct.unpack_from(order + "3H", data, 58 if wide else 46)
    layout = order + ("IIQQQQ" if wide else "6I")
    headers = [struct.unpack_from(layout, data, table + i * entry_size) for i in range(count)]
    names = headers[names_index][4]
    for index, (name_offset, kind, _, _, offset, size) in enumerate(headers):
        name = data[names + name_offset:data.index(0, names + name_offset)]
        if name in TABLES:
            data[offset:offset + size] = bytes(size)
        if name == b".ARM.exidx":  # Each entry is made to say "cannot unwind".
            data[offset:offset + size] = struct.pack("<2I", 0, 1) * (size // 8)
        if name == b".note.gnu.build-id":
            data[offset + size - 1] ^= 0xff
        if kind == SHT_SYMTAB or name.startswith((b".debug_", b".zdebug_", b".gnu_debug")):
            data[table + index * entry_size:table + (index + 1) * entry_size] = bytes(entry_size)
        if kind == SHT_DYNSYM and hide_exports:
            for symbol in range(offset, offset + size, 24 if wide else 16):
                data[symbol + (4 if wide else 12)] = 0x11  # A global object, not a function.
    copy.write_bytes(data)
    shutil.copymode(source, copy)
    return copy


def wipe_with_libraries(program: Path, directory: Path) -> Path:
    """Copies a program, its libraries and its loader, all wiped. Each has its original beside it,
    as NAME.whole. Run the result in `directory`, with that as LD_LIBRARY_PATH."""
    directory.mkdir(exist_ok=True)
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    libraries = [Path(word) for word in listing.split() if word.startswith("/")]
    for source in [program, *libraries]:
        wipe(source, directory / source.name)
        (directory / f"{source.name}.whole").symlink_to(source.resolve())
    copy = directory / program.name
    for loader in (library for library in libraries if library.name.startswith("ld-")):
        name = os.fsencode(loader)
        nearby = os.fsencode(loader.name).ljust(len(name), b"\0")
        copy.write_bytes(copy.read_bytes().replace(name + b"\0", nearby + b"\0", 1))
    return copy
