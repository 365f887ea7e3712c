"""Our CFI rows against readelf's, at the first and last address of every row."""

import functools
import re
import shutil

import pytest
from harness import BUILD, run, symbol_address

REGISTERS = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 ra".split()
COLUMNS = {name: column for column, name in
           enumerate(REGISTERS + [f"xmm{number}" for number in range(16)])}


@functools.cache
def canonical(heading, cells):
    cfa, *rules = re.sub(r" \(\w+\)", "", cells).split()
    words = [re.sub(r"^r\w+", lambda name: f"r{COLUMNS[name[0]]}", cfa)]
    words += [f"{COLUMNS[name]}={rule}"
              for name, rule in zip(heading.split()[2:], rules, strict=True) if rule != "u"]
    return " ".join(words)


def readelf_rows(path):
    """Yields the start, end and text of each row."""
    listing = run("readelf", "--debug-dump=frames-interp,no-follow-links", path)
    initial_rows = {}
    for record in listing.split("\n\n"):
        title, *table = record.strip().split("\n")
        if not re.search(" (CIE|FDE)", title):
            continue
        rows = [(int(line[:16], 16), canonical(table[0], line[16:])) for line in table[1:]]
        if " CIE" in title:
            initial_rows[title[:8]] = rows[0][1] if rows else None
        elif fde := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", title):
            rows = rows or [(int(fde[2], 16), initial_rows[fde[1]])]
            ends = [start for start, _ in rows[1:]] + [int(fde[3], 16)]
            yield from ((start, end, text) for (start, text), end in zip(rows, ends) if start < end)


def count_equal_rows(path):
    rows = list(readelf_rows(path))
    expected = [(address, text) for start, end, text in rows for address in (start, end - 1)]
    found = run(BUILD / "tests" / "print_rows", path,
                input="".join(f"{address:x}\n" for address, _ in expected)).splitlines()
    assert [(hex(address), theirs, ours) for (address, theirs), ours
            in zip(expected, found, strict=True) if theirs != ours][:5] == []
    print(f"{path}: {len(rows)} rows are equal")
    return len(rows)


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6"])
def test_every_row_of_a_system_library_equals_readelfs(library):
    assert count_equal_rows(run("g++", f"-print-file-name={library}").strip()) > 20000


def test_every_row_of_a_large_program_equals_readelfs():
    assert count_equal_rows(shutil.which("gdb")) > 100000


@pytest.mark.parametrize("flags", [("-static",), ("-fno-asynchronous-unwind-tables",)],
                         ids=["no eh_frame_hdr", "debug_frame"])
def test_rows_found_through_our_own_index_equal_readelfs(build, flags):
    assert count_equal_rows(build("calls.c", *flags)) > 20


def ehabi_row(operations):
    """What readelf's account of an entry comes to."""
    base, depth, saved = 13, 0, {}
    for text in re.findall(r"^  0x.*? +((?:vsp|pop) .*)", operations, re.MULTILINE):
        if moved := re.fullmatch(r"vsp = vsp (. \d+)", text):
            depth += int(moved[1].replace(" ", ""))
        elif text.startswith("vsp = r"):
            base, depth = int(text.removeprefix("vsp = r")), 0
        elif doubles := re.findall(r"D(\d+)", text):
            depth += 8 * (int(doubles[-1]) - int(doubles[0]) + 1)
        else:
            for column in re.findall(r"r(\d+)", text):
                saved[int(column)], depth = depth, depth + 4
    rules = [f"{column}=c{saved[column] - depth:+}" for column in sorted(saved)]
    return " ".join([f"r{base}{depth:+}", *rules])


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6"])
def test_every_ehabi_entry_equals_readelfs(library):
    path = f"/usr/arm-linux-gnueabihf/lib/{library}"
    entries = re.findall(r"^0x(\w+)[^:]*: (.*(?:\n .*)*)", run("readelf", "-u", path), re.MULTILINE)
    found = run(BUILD / "tests" / "print_rows", path,
                input="".join(f"{address}\n" for address, _ in entries)).splitlines()
    # Without symbols, readelf does not know a personality routine, and shows no operations.
    pairs = [(ours, "" if "cantunwind" in text else ehabi_row(text))
             for (_, text), ours in zip(entries, found, strict=True)
             if "Personality routine" not in text or "  0x" in text]
    assert len(pairs) > 500 and [pair for pair in pairs if pair[0] != pair[1]] == []
    assert all(ours for (_, text), ours in zip(entries, found) if "cantunwind" not in text)


def test_explain_gives_the_rule_at_an_address(build, client):
    path = build("calls.c")
    entry = symbol_address(path, "middle")
    (end,) = [end for start, end, _ in readelf_rows(path) if start == entry]
    assert client.call("explain", path=str(path), address=hex(entry)) == {
        "address": hex(entry), "module": "calls", "offset": hex(entry), "source": "ehFrame",
        "from": hex(entry), "to": hex(end), "cfa": "rsp+8", "returnRegister": "rip",
        "registers": {"rip": "[cfa-8]"}}
    assert client.call("explain", path=str(path), address="0x1")["source"] == "none"
