"""Finding a module's separate debug file, and following it as it changes."""

import os

import pytest
from harness import run
from naming import (BUILD_ID, CHAIN, NAMELESS, NO_BUILD_ID, SYMBOLS_ONLY, View, bare, build_chain,
                    build_id_path, install, needs_root, split_off_debug_file, with_mount)


@pytest.fixture
def debug(directory):
    (directory / "debug").mkdir()
    return directory / "debug"


def test_stripped_code_has_no_names(directory, look):
    program = build_chain(directory, "-s")
    assert look(program).chain() == NAMELESS


@pytest.mark.parametrize("name", ["by build-id", "chain.debug", "chain"])
def test_a_debug_file_is_found_in_a_debug_directory(name, directory, debug, look):
    program = build_chain(directory)
    path = build_id_path(debug, program) if name == "by build-id" else debug / name
    split_off_debug_file(program, path)
    view = look(program, debugDirs=[str(directory / "absent"), str(debug)])
    assert view.chain() == CHAIN
    assert view.chain(symbols="names") == SYMBOLS_ONLY
    assert view.module()["debugFile"] == str(path)


@needs_root
def test_a_debug_file_is_found_in_our_own_usr_lib_debug(directory, debug, start, serve):
    program = build_chain(directory)
    split_off_debug_file(program, build_id_path(debug, program))
    client = serve(prefix=with_mount(debug, "/usr/lib/debug")).connect()
    assert View(client, start(program).pid).chain() == CHAIN


@pytest.mark.parametrize("option", ["debugDirs", "sysroot", "executable"])
def test_one_targets_options_do_not_name_anothers_frames(option, directory, debug, look):
    program = build_chain(directory)
    path = split_off_debug_file(program, build_id_path(debug / "usr/lib/debug", program))
    values = {"debugDirs": [str(debug / "usr/lib/debug")], "sysroot": str(debug),
              "executable": str(path)}
    assert look(program, **{option: values[option]}).chain() == CHAIN
    assert look(program).chain() == NAMELESS


@needs_root
def test_one_targets_root_does_not_name_anothers_frames(directory, debug, look):
    program = build_chain(directory)
    split_off_debug_file(program, build_id_path(debug, program))
    assert look(*with_mount(debug, "/usr/lib/debug"), program).chain() == CHAIN
    assert look(*with_mount(directory, "/usr/lib/debug"), program).chain() == NAMELESS
    assert look(program).chain() == NAMELESS


@needs_root
def test_a_root_that_a_target_enters_later_does_not_name_anothers_frames(directory, debug, client,
                                                                         start, look):
    program = build_chain(directory, sources=["change_root.c", "chain.c"])
    split_off_debug_file(program, build_id_path(debug / "usr/lib/debug", program))
    mover = start(program, debug)
    view = View(client, mover.pid)
    assert view.chain() == NAMELESS
    assert mover.ask("x") == "ready"
    assert View(client, mover.pid).chain()[:5] == CHAIN[:5]
    view.chain()
    assert look(program, debug).chain() == NAMELESS


def test_a_debug_file_is_found_in_the_sysroot(directory, debug, look):
    program = build_chain(directory)
    split_off_debug_file(program, build_id_path(debug / "usr/lib/debug", program))
    assert look(program, sysroot=str(debug)).chain() == CHAIN


@pytest.mark.parametrize("option, flag", [("executable", BUILD_ID), ("executable", NO_BUILD_ID),
                                          ("sysroot", BUILD_ID)])
def test_an_unstripped_copy_serves_as_the_debug_file(option, flag, directory, debug, look):
    program = build_chain(directory, flag)
    copy = install(program, debug / program.relative_to("/"))
    run("strip", program)
    assert look(program, **{option: str(debug if option == "sysroot" else copy)}).chain() == CHAIN


@pytest.mark.parametrize("flag", [BUILD_ID, NO_BUILD_ID])
def test_an_executable_of_another_build_is_refused_and_reported(flag, directory, look):
    other = build_chain(directory / "other", "-DREBUILT", flag)
    view = look(build_chain(directory, "-s", flag), executable=str(other))
    assert view.faults("libc.so.6") == ""
    assert view.chain() == NAMELESS
    assert f"{other} was not used" in view.faults()


@pytest.mark.parametrize("flag", [BUILD_ID, NO_BUILD_ID])
@pytest.mark.parametrize("name", ["symbols.dbg", ".debug/symbols.dbg", "debug/symbols.dbg"])
def test_a_debug_link_is_followed(name, flag, directory, debug, look):
    program = build_chain(directory, flag)
    split_off_debug_file(program, directory / name, link=True)
    assert look(program, debugDirs=[str(debug)]).chain() == CHAIN


def test_a_debug_link_to_another_build_is_refused_by_its_crc(directory, look):
    program = build_chain(directory, NO_BUILD_ID)
    debug_file = split_off_debug_file(program, directory / "chain.debug", link=True)
    split_off_debug_file(build_chain(directory / "other", "-DREBUILT", NO_BUILD_ID), debug_file)
    view = look(program)
    assert view.chain() == NAMELESS
    assert f"{debug_file} was not used: its CRC differs" in view.faults()


def test_a_debug_file_with_another_build_id_is_refused(directory, debug, look):
    program = build_chain(directory, "-s")
    split_off_debug_file(build_chain(directory / "other", "-DREBUILT"),
                         build_id_path(debug, program))
    view = look(program, debugDirs=[str(debug)])
    assert view.chain() == NAMELESS
    assert "its build-id differs" in view.faults()


def test_a_fifo_in_a_debug_files_place_is_passed_over(directory, debug, look):
    program = build_chain(directory)
    fifo = build_id_path(debug, program)
    fifo.parent.mkdir(parents=True)
    os.mkfifo(fifo)
    split_off_debug_file(program, directory / ".debug/chain.debug", link=True)
    os.mkfifo(directory / "chain.debug")
    assert look(program, debugDirs=[str(debug)]).chain() == CHAIN


@pytest.mark.parametrize("flag", [BUILD_ID, NO_BUILD_ID])
def test_a_debug_file_is_picked_up_once_it_is_wholly_installed(flag, directory, look):
    program = build_chain(directory, flag)
    debug_file = split_off_debug_file(program, directory / "chain.debug", link=True)
    contents = debug_file.read_bytes()
    debug_file.unlink()
    view = look(program)
    with debug_file.open("wb", buffering=0) as output:
        for part in (contents[:10], contents[10:2000], contents[2000:-100], contents[-100:]):
            assert view.chain() == NAMELESS
            output.write(part)
    assert view.chain() == CHAIN
    assert view.faults() == ""


def test_a_file_with_dwarf_replaces_one_with_symbols_alone(directory, debug, look):
    program = build_chain(directory)
    whole = split_off_debug_file(program, directory / "whole")
    installed = install(whole, build_id_path(debug, program))
    run("objcopy", "--strip-debug", installed)
    view = look(program, debugDirs=[str(debug)])
    assert view.chain() == SYMBOLS_ONLY
    os.replace(whole, installed)
    assert view.chain() == CHAIN


def test_a_file_with_symbols_alone_does_not_hide_one_with_dwarf(directory, debug, look):
    program = build_chain(directory)
    whole = split_off_debug_file(program, debug / "chain.debug")
    run("objcopy", "--strip-debug", install(whole, build_id_path(debug, program)))
    assert look(program, debugDirs=[str(debug)]).chain() == CHAIN


@pytest.mark.parametrize("flag", [BUILD_ID, NO_BUILD_ID])
@pytest.mark.parametrize("change", ["emptied", "cut short", "another build"])
def test_a_debug_file_changed_in_place_is_dropped_until_it_is_restored(change, flag, directory,
                                                                       look):
    program = build_chain(directory, flag)
    debug_file = split_off_debug_file(program, directory / "chain.debug", link=True)
    contents = debug_file.read_bytes()
    view = look(program)
    assert view.chain(symbols="names") == SYMBOLS_ONLY
    if change == "another build":
        debug_file.write_bytes(build_chain(directory / "other", "-DREBUILT", flag).read_bytes())
    else:
        os.truncate(debug_file, 0 if change == "emptied" else len(contents) // 2)
    assert view.chain() == NAMELESS
    debug_file.write_bytes(contents)
    assert view.chain() == CHAIN


def test_a_debug_file_rewritten_with_another_layout_is_read_afresh(directory, debug, look):
    program = build_chain(directory)
    debug_file = split_off_debug_file(program, build_id_path(debug, program))
    view = look(program, debugDirs=[str(debug)])
    assert view.chain(symbols="names") == SYMBOLS_ONLY
    run("objcopy", "--compress-debug-sections", debug_file, directory / "smaller")
    debug_file.write_bytes((directory / "smaller").read_bytes())
    assert view.chain() == CHAIN


@pytest.mark.parametrize("compression", ["zlib-gabi", "zlib-gnu", "zstd"])
@pytest.mark.parametrize("is_separate", [False, True])
def test_compressed_sections_are_read(compression, is_separate, directory, debug, look):
    holder = program = build_chain(directory, "-fno-asynchronous-unwind-tables")
    if is_separate:
        holder = split_off_debug_file(program, build_id_path(debug, program))
    run("objcopy", f"--compress-debug-sections={compression}", holder)
    mark = {"zlib-gabi": "ZLIB", "zlib-gnu": ".zdebug_info", "zstd": "ZSTD"}[compression]
    assert mark in run("readelf", "-tW", holder)
    assert look(program, debugDirs=[str(debug)]).chain() == CHAIN


def add_mini_debug_info(program, damage=lambda packed: packed):
    """As distributions make it: only the functions that .dynsym lacks."""
    mini = program.with_name("mini")
    run("objcopy", "--only-keep-debug", program, mini)
    run("objcopy", "--strip-all", "--keep-symbol=hidden", mini)
    run("xz", mini)
    packed = mini.with_suffix(".xz")
    packed.write_bytes(damage(packed.read_bytes()))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={packed}", program)
    return program


def test_mini_debug_info_adds_to_the_dynamic_symbols(directory, look):
    view = look(add_mini_debug_info(build_chain(directory, "-rdynamic")))
    assert view.chain() == SYMBOLS_ONLY
    assert view.module()["symbols"] == ["dynsym", "miniDebugInfo"]


def test_damaged_mini_debug_info_costs_only_its_own_names(directory, look):
    view = look(add_mini_debug_info(build_chain(directory, "-rdynamic"), lambda data: data[:-40]))
    assert view.chain() == bare("chain_wait", None, "chain_enter", "main")
    assert ".gnu_debugdata is damaged" in view.faults()
