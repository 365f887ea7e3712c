"""Damage costs only the names that it held. The server's clean exit is checked after each test."""

import os
import random
import shutil

import pytest
from harness import addresses, run
from naming import (CHAIN, SYMBOLS_ONLY, View, build_chain, build_id_path, section_span,
                    split_off_debug_file)
from symbolizers import random_code_addresses

ROUNDS = int(os.environ.get("STACKD_DAMAGE_ROUNDS", 8))


def overwrite(path, section, offset, data):
    with path.open("r+b") as file:
        file.seek(section_span(path, section)[0] + offset)
        file.write(data)


def spoil(path, section):
    overwrite(path, section, 0, b"\xff" * section_span(path, section)[1])


def real_functions(chain):
    return [name for name, _, _, inline in chain if not inline]


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line", ".debug_str",
                                     ".debug_line_str", ".debug_rnglists", ".debug_aranges"])
def test_a_spoiled_section_is_named_and_the_symbols_stay(section, directory, look):
    program = build_chain(directory)
    spoil(program, section)
    view = look(program)
    assert real_functions(view.chain()) == real_functions(CHAIN)
    assert section in view.faults()
    assert "line" in view.stacks()["threads"][0]["frames"][0], "libc keeps its lines"


def test_spoiled_aranges_cost_nothing(directory, look):
    program = build_chain(directory)
    spoil(program, ".debug_aranges")
    assert look(program).chain() == CHAIN


def test_a_spoiled_line_table_leaves_the_inlined_calls(directory, look):
    program = build_chain(directory)
    spoil(program, ".debug_line")
    assert [name for name, *_ in look(program).chain()] == [name for name, *_ in CHAIN]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("section, offset", [(".debug_info", 4), (".debug_info", 12),
                                             (".debug_line", 0)])
def test_damage_to_one_unit_spares_the_next(compiler, section, offset, directory, look):
    program = build_chain(directory, compiler=compiler)
    overwrite(program, section, offset, b"\x7f\x7f\x7f")
    view = look(program)
    assert view.chain() == CHAIN[:-1] + SYMBOLS_ONLY[-1:]
    assert section in view.faults()


@pytest.mark.parametrize("compiler, version", [("gcc", 5), ("clang", 4)])
@pytest.mark.parametrize("length", [0, 40, 1000, 0x7f7f7f7f, 0xffffffff])
def test_a_damaged_unit_length_hides_no_later_unit(compiler, version, length, directory, look):
    program = build_chain(directory, f"-gdwarf-{version}", compiler=compiler)
    overwrite(program, ".debug_info", 0, length.to_bytes(4, "little"))
    view = look(program)
    assert view.chain() == CHAIN
    assert "the length of a unit" in view.faults()


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
@pytest.mark.parametrize("offset, data, fault", [(24, bytes(16), "does not inflate"),
                                                 (8, b"\xff" * 7, "past the 4 GiB limit"),
                                                 (0, b"\x09", "unknown compression type 9")])
def test_a_section_that_does_not_inflate_is_named(compression, offset, data, fault, directory,
                                                  look):
    program = build_chain(directory)
    run("objcopy", f"--compress-debug-sections={compression}", program)
    overwrite(program, ".debug_info", offset, data)
    view = look(program)
    assert view.chain() == SYMBOLS_ONLY
    assert ".debug_info" in view.faults() and fault in view.faults()


def test_a_damaged_debug_file_gives_way_to_a_sound_one(directory, look):
    program = build_chain(directory)
    sound = split_off_debug_file(program, directory / "sound")
    damaged = build_id_path(directory / "first", program)
    damaged.parent.mkdir(parents=True)
    spoil(shutil.copy(sound, damaged), ".debug_info")
    view = look(program, debugDirs=[str(directory / "first"), str(directory / "second")])
    assert view.chain() == SYMBOLS_ONLY
    assert f"{damaged}: .debug_info" in view.faults()
    (directory / "second").mkdir()
    sound.rename(directory / "second/chain.debug")
    assert view.chain() == CHAIN
    assert view.faults() == ""


def test_damaged_dwarf_is_not_given_up_for_symbols_alone(directory, look):
    program = build_chain(directory)
    debug_file = split_off_debug_file(program, build_id_path(directory / "debug", program))
    run("objcopy", "--strip-debug", debug_file, directory / "debug/chain.debug")
    spoil(debug_file, ".debug_aranges")
    view = look(program, debugDirs=[str(directory / "debug")])
    assert [view.chain(), view.chain()] == [CHAIN, CHAIN]


def build_plain(directory, *flags, **options):
    program = build_chain(directory, *flags, **options)
    return program, split_off_debug_file(program, directory / "debug/chain.debug")


def build_cpp(directory):
    return build_plain(directory, compiler="g++", sources=["shop.cpp"])


def build_split(directory):
    return build_chain(directory, "-gsplit-dwarf"), directory / "chain.dwo"


def build_package(directory):
    program = build_chain(directory, "-gsplit-dwarf", "-gdwarf-5", compiler="clang")
    run("llvm-dwp", *directory.glob("*.dwo"), "-o", directory / "chain.dwp")
    (directory / "chain.dwo").unlink()
    return program, directory / "chain.dwp"


def build_supplement(directory):
    program = build_chain(directory)
    run("dwz", "-m", directory / "common", program, shutil.copy(program, directory / "twin"))
    return program, directory / "common"


BUILDERS = {
    "gcc": build_plain,
    "gcc, DWARF 4": lambda directory: build_plain(directory, "-gdwarf-4"),
    "clang": lambda directory: build_plain(directory, compiler="clang"),
    "C++": build_cpp,
    "dwo": build_split,
    "dwp": build_package,
    "dwz": build_supplement,
}


def corruptions(path, generator):
    """Copies of a file, each with a few bytes changed in one section or in the headers."""
    contents = path.read_bytes()
    words = run("readelf", "-SW", path).split()
    spans = [section_span(path, word) for word in words
             if word.startswith((".debug_", ".symtab", ".strtab", ".shstrtab"))]
    section_headers = int.from_bytes(contents[0x28:0x30], "little")
    for start, size in [*spans, (0, 64), (section_headers, len(contents) - section_headers)]:
        for _ in range(ROUNDS):
            damaged = bytearray(contents)
            for _ in range(generator.choice([1, 3, 20])):
                damaged[start + generator.randrange(size)] = generator.choice(
                    [0, 1, 0x7f, 0x80, 0xff, generator.randrange(256)])
            yield damaged


@pytest.mark.parametrize("kind", BUILDERS)
def test_random_damage_never_costs_the_stack(kind, directory, start, serve):
    program, victim = BUILDERS[kind](directory)
    client = serve("--cache-size", 0).connect()  # So that each request reads the file afresh.
    options = {"debugDirs": [str(directory / "debug")]}
    view = View(client, start(program).pid, **options)
    sound = view.stacks(exclude=["libc.so.6"])["threads"][0]
    everywhere = random_code_addresses(program, 200)
    changed_count = 0
    for damaged in corruptions(victim, random.Random(kind)):
        victim.write_bytes(damaged)
        thread = view.stacks(exclude=["libc.so.6"])["threads"][0]
        assert addresses(thread) == addresses(sound)
        changed_count += thread["frames"] != sound["frames"]
        client.call("symbolize", path=str(program), addresses=everywhere, **options)
    assert changed_count > ROUNDS
