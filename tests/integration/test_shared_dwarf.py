"""DWARF that is partly in other files: dwz supplements, .dwo files and .dwp packages."""

import os
import shutil

import pytest
from harness import run, symbol_address
from naming import CHAIN, build_chain, build_id_path, install, split_off_debug_file

SPLITS = [(compiler, version) for compiler in ("gcc", "clang") for version in (4, 5)]

# With no record of the inlined calls, `hidden` has the line of the innermost.
WITHOUT_INLINES = [CHAIN[0], ("hidden", *CHAIN[1][1:3], False), *CHAIN[4:]]


def build_with_supplement(directory, *dwz_options, flags=()):
    program = build_chain(directory, *flags)
    twin = install(program, directory / "twin")
    run("dwz", "-m", directory / "common.debug", *dwz_options, program, twin)
    assert "DW_TAG_subprogram" in run("readelf", "-wi", directory / "common.debug")
    return program, directory / "common.debug"


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("options", [[], ["--relative"], ["--dwarf-5"]], ids=str)
def test_names_come_from_a_dwz_supplement(options, version, directory, look):
    program, _ = build_with_supplement(directory, *options, flags=[f"-gdwarf-{version}"])
    view = look(program)
    assert view.chain() == CHAIN
    assert view.faults() == ""


@pytest.mark.parametrize("where", ["by build-id", ".dwz/common.debug"])
def test_a_supplement_is_found_in_an_unpacked_debug_package(where, directory, look):
    program, supplement = build_with_supplement(directory, "-M", "/usr/lib/debug/.dwz/common.debug")
    debug = directory / "debug"
    split_off_debug_file(program, build_id_path(debug, program))
    install(supplement,
            build_id_path(debug, supplement) if where == "by build-id" else debug / where)
    supplement.unlink()
    assert look(program, debugDirs=[str(debug)]).chain() == CHAIN


@pytest.mark.parametrize("options", [[], ["--dwarf-5"]], ids=str)
def test_a_supplement_of_another_build_is_refused_until_the_right_one_comes(options, directory,
                                                                            look):
    program, supplement = build_with_supplement(directory, *options)
    right = shutil.move(supplement, directory / "right")
    install(build_with_supplement(directory / "other", *options, flags=["-DREBUILT"])[1],
            supplement)
    view = look(program)
    assert [(name, line) for name, _, line, _ in view.chain()] == [
        (None if inline else name, line) for name, _, line, inline in CHAIN]
    assert "common.debug was not found, or does not match" in view.faults()
    os.replace(right, supplement)
    assert view.chain() == CHAIN
    assert view.faults() == ""


def build_split(directory, compiler="gcc", version=5, *flags):
    return build_chain(directory, "-gsplit-dwarf", f"-gdwarf-{version}", *flags, compiler=compiler)


@pytest.mark.parametrize("compiler, version", SPLITS)
@pytest.mark.parametrize("flag", ["-O2", "-ffunction-sections", "-gz"])
def test_dwo_files_are_found_where_they_were_built(compiler, version, flag, directory, look):
    program = build_split(directory / "build", compiler, version, flag)
    view = look(install(program, directory / "chain"))
    assert view.chain() == CHAIN
    assert view.faults() == ""


def test_dwo_files_are_found_beside_a_program_that_was_moved(directory, look):
    build_split(directory / "build")
    (directory / "build").rename(directory / "moved")
    assert look(directory / "moved/chain").chain() == CHAIN


# GNU dwp cannot package DWARF 5, and llvm-dwp 14 hangs on gcc's.
@pytest.mark.parametrize("compiler, version, packager", [
    ("gcc", 4, "dwp"), ("gcc", 4, "llvm-dwp"), ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp")])
def test_a_dwp_package_is_read(compiler, version, packager, directory, look):
    program = build_split(directory, compiler, version)
    objects = list(directory.glob("*.dwo"))
    run(packager, *objects, "-o", directory / "chain.dwp")
    for path in objects:
        path.unlink()
    assert look(program).chain() == CHAIN


@pytest.mark.parametrize("compiler, version", SPLITS)
def test_a_stale_dwo_file_is_refused_until_the_right_one_comes(compiler, version, directory, look):
    program = build_split(directory, compiler, version)
    right = shutil.move(directory / "chain.dwo", directory / "right")
    build_split(directory / "other", compiler, version, "-DREBUILT")
    install(directory / "other/chain.dwo", directory / "chain.dwo")
    view = look(program)
    assert view.chain() == WITHOUT_INLINES
    assert "chain.dwo was not found, or does not match" in view.faults()
    os.replace(right, directory / "chain.dwo")
    assert view.chain() == CHAIN


def test_a_dwo_file_that_was_read_outlasts_a_rebuild(directory, look):
    view = look(build_split(directory))
    assert view.chain() == CHAIN
    (directory / "chain.dwo").write_bytes(bytes(10_000))
    program = directory / "chain"
    address = hex(symbol_address(program, "hidden"))
    answer = view.client.call("symbolize", path=str(program), addresses=[address])
    assert answer["addresses"][0]["frames"][-1]["function"] == "hidden"
    assert view.chain() == CHAIN
    assert view.faults() == ""


@pytest.mark.parametrize("version", [4, 5])
def test_inlined_calls_that_the_skeleton_records_outlive_the_dwo_file(version, directory, look):
    program = build_split(directory, "clang", version, "-fsplit-dwarf-inlining")
    (directory / "chain.dwo").unlink()
    assert look(program).chain() == CHAIN
