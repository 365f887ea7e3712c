"""Functions, inlined calls and lines, from what compilers and linkers really emit."""

import re

import pytest
from harness import run, symbol_address
from naming import (CHAIN, INLINED, SOURCES, build_chain, build_chain_with_library, compile_objects,
                    describe, install, place)
from symbolizers import GLIBC

COMPILERS = ["gcc", "clang"]
ODDITIES = ["oddities.c", "chain.c"]


def symbolize(client, path, address, **options):
    answer = client.call("symbolize", path=str(path), addresses=[hex(address)], **options)
    return describe(answer["addresses"][0]["frames"])


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("flags", ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-O0", "-g1",
                                   "-gdwarf-4 -gdwarf64", "-gdwarf64",
                                   "-ffunction-sections", "-gdwarf-4 -fdebug-types-section"])
def test_each_dwarf_version_and_format_is_read(compiler, flags, directory, look):
    view = look(build_chain(directory, *flags.split(), compiler=compiler))
    assert view.chain() == CHAIN
    assert view.faults() == ""


@pytest.mark.parametrize("flags", ["-gdwarf-3", "-gdwarf-4", "-gdwarf-4 -gsplit-dwarf"])
def test_a_call_inlined_at_the_very_start_of_a_unit_is_found(flags, directory, client):
    program = build_chain(directory, *flags.split(), "-fcf-protection=none",
                          sources=["chain_main.c", "chain.c", "first_call.c"])
    the_call = symbol_address(program, "pass_on") + 4
    assert symbolize(client, program, the_call) == [
        place("first_call.c", "relay", inline=True), place("first_call.c", "pass_on")]


def test_units_are_found_with_no_aranges(directory, look):
    program = build_chain(directory)
    run("objcopy", "--remove-section=.debug_aranges", program)
    assert look(program).chain() == CHAIN


def test_units_are_found_when_aranges_lists_only_some(directory, look):
    run("gcc", *compile_objects(directory, sources=["chain.c"]),
        *compile_objects(directory, sources=["chain_main.c"], compiler="clang"),
        "-o", directory / "chain")
    assert run("readelf", "-wr", directory / "chain").count("Offset into .debug_info") == 1
    assert look(directory / "chain").chain() == CHAIN


@pytest.mark.parametrize("compiler, flags", [("gcc", "-flto"), ("clang", "-flto -fuse-ld=lld"),
                                             ("clang", "-flto=thin -fuse-ld=lld")])
def test_a_call_inlined_from_another_unit_by_lto_is_named(compiler, flags, directory, look):
    assert look(build_chain(directory, *flags.split(), compiler=compiler)).chain() == [
        *CHAIN[:-2], place("chain.c", "chain_enter", inline=True), CHAIN[-1]]


@pytest.mark.parametrize("function, symbol", [("with_cold_part", "with_cold_part.cold"),
                                              ("specialized", "specialized.constprop.0"),
                                              ("public_name", "__internal_name")])
def test_parts_copies_and_aliases_have_the_name_in_the_source(function, symbol, directory, look):
    program = build_chain(directory, "-O3", sources=ODDITIES)
    assert f" {symbol}" in run("nm", program)
    view = look(program, function)
    assert view.chain()[1:4] == [*INLINED, place("oddities.c", function)]
    assert view.chain(symbols="names")[1][0] == function


@pytest.mark.parametrize("compiler, linker", [("gcc", "bfd"), ("gcc", "gold"), ("clang", "lld"),
                                              ("clang", "bfd")])
@pytest.mark.parametrize("version", [4, 5])
def test_a_discarded_function_does_not_claim_live_code(compiler, linker, version, directory, look):
    program = build_chain(directory, "-ffunction-sections", "-Wl,--gc-sections", "-O1",
                          f"-fuse-ld={linker}", f"-gdwarf-{version}", compiler=compiler,
                          sources=ODDITIES)
    assert "discarded" not in run("nm", program)
    view = look(program, "specialized")
    assert view.chain()[:4] == [*CHAIN[:3], place("oddities.c", "specialized")]
    assert describe(view.stacks()["threads"][0]["frames"])[-1] == ("_start", None, None, False)


@pytest.mark.parametrize("name", ["poll", "read", "malloc", "free", "nanosleep", "open", "fork",
                                  "pthread_mutex_lock", "pthread_cond_wait", "waitpid", "printf"])
def test_glibc_functions_have_their_documented_names(name, client):
    address = re.search(rf"(\w+) \w {name}@@", run("nm", "-D", GLIBC))[1]
    assert symbolize(client, GLIBC, int(address, 16))[-1][0] == name


def test_code_folded_by_the_linker_has_the_name_that_goes_with_its_lines(directory, client):
    program = build_chain(directory, "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all",
                          compiler="clang", sources=ODDITIES)
    address = symbol_address(program, "twin_that_is_kept")
    assert address == symbol_address(program, "lost_twin")
    assert symbolize(client, program, address) == [place("oddities.c", "twin_that_is_kept")]


@pytest.mark.parametrize("flags", [
    "-Wl,-z,lazy", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=gold", "-fuse-ld=lld",
    "-fuse-ld=lld -Wl,-z,force-ibt", "-m32", "-m32 -no-pie", "-m32 -Wl,-z,ibtplt"])
def test_plt_stubs_are_named_for_their_functions(flags, directory, client):
    program = build_chain(directory, *flags.split())
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run("objdump", "-d", program), re.MULTILINE)
    assert "puts@plt" in [name for _, name in stubs]
    for address, name in stubs:
        assert symbolize(client, program, int(address, 16) + 5)[0][0] == name


def test_a_stub_for_an_ifunc_is_named_for_it(directory, client):
    program = build_chain(directory, "-static")
    code = run("objdump", "-d", "-j", ".plt", program)
    names = {symbolize(client, program, int(address, 16))[0][0]
             for address in re.findall(r"(\w+):\t[^\n]*jmp", code)}
    assert {"strlen@plt", "memmove@plt"} <= names


def test_a_stub_is_named_in_a_running_program(directory, look):
    program = build_chain_with_library(directory)
    stub = re.search(r"(\w+) <chain_enter@plt>:", run("objdump", "-d", program))[1]
    view = look(program)
    address = hex(int(view.module()["bias"], 16) + int(stub, 16))
    answer = view.client.call("symbolize", target=view.target, addresses=[address])
    assert answer["addresses"][0]["frames"][0]["function"] == "chain_enter@plt"


def build_from_copy(directory, compiler, *flags, source="../source"):
    """Builds in `directory`/build, naming the sources by a relative path."""
    for name in ("../common.h", "chain.h", "chain.c", "chain_main.c"):
        install(SOURCES / name, directory / "source" / name)
    (directory / "build").mkdir(exist_ok=True)
    run(compiler, "-O2", "-g", "-D_GNU_SOURCE", *flags, f"{source}/chain.c",
        f"{source}/chain_main.c", "-o", "chain", cwd=directory / "build")
    return directory / "build/chain"


def chain_in(source):
    return [(name, file.replace(str(SOURCES), str(source)), *rest) for name, file, *rest in CHAIN]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("version", [4, 5])
def test_relative_paths_are_joined_to_the_compilation_directory(compiler, version, directory, look):
    program = build_from_copy(directory / "a b", compiler, f"-gdwarf-{version}")
    assert look(program).chain() == chain_in(directory / "a b/source")


def test_a_path_that_climbs_out_of_a_linked_directory_can_be_opened(directory, look):
    (directory / "real/inner").mkdir(parents=True)
    (directory / "link").symlink_to("real/inner")
    program = build_from_copy(directory / "real", "gcc", source=directory / "link/../source")
    assert look(program).chain() == chain_in(directory / "real/source")


@pytest.mark.parametrize("recorded, rules, shown", [
    ("/build/app", {"/build": "/home/me"}, "/home/me/app/source"),
    ("/build/app", {"/build/": "/a", "/build/app/source": "/b/"}, "/b"),
    ("/build/app", {"/build/ap": "/elsewhere"}, "/build/app/source"),
    (".", {".": "/home/me/app"}, "/home/me/app/source"),
])
def test_the_source_map_replaces_leading_directories(recorded, rules, shown, directory, look):
    program = build_from_copy(directory, "gcc", f"-ffile-prefix-map={directory}={recorded}")
    assert look(program, sourceMap=rules).chain() == chain_in(shown)
