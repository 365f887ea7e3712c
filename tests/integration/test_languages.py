"""Live programs in other languages have stacks that read like their source."""

import pytest
from harness import build_go, functions, oldest_first, run, symbol_address, wait_until
from naming import SOURCES, View, build_chain, describe, install, needs_root, place, with_mount
from symbolizers import build_rust, random_code_addresses


def frames_in(view, file):
    """The main thread's frames in one source file, once it is waiting for input."""
    thread = wait_until(lambda: reading_thread(view), "the program to read its input")
    return [frame for frame in describe(thread["frames"]) if frame[1] == str(SOURCES / file)]


def reading_thread(view):
    return next((thread for thread in view.stacks()["threads"]
                 if {"read", "syscall.read"} & set(functions(thread))), None)


@pytest.mark.parametrize("compiler, ring, pay", [
    ("g++", "ring", "{lambda}::operator()"), ("clang++", "ring()", "$_0::operator()() const")])
def test_cpp_names_are_qualified_even_when_inlined(compiler, ring, pay, build, look):
    serve = "shop::Counter::serve(std::vector<int, std::allocator<int> > const&)"
    assert frames_in(look(build("names/shop.cpp", compiler=compiler)), "shop.cpp") == [
        place("shop.cpp", "wait_for_customer", "shop::(anonymous namespace)::wait_for_customer()"),
        place("shop.cpp", "ring", f"shop::(anonymous namespace)::Bell::{ring}", inline=True),
        place("shop.cpp", "open", "shop::Till<long>::open(long) const", inline=True),
        place("shop.cpp", "pay", f"{serve}::{pay}", inline=True),
        place("shop.cpp", "serve", serve),
        place("shop.cpp", "main")]


@pytest.mark.parametrize("flags", ["-flto", "-gsplit-dwarf", "-fdebug-types-section",
                                   "-gsplit-dwarf -fdebug-types-section"])
def test_cpp_scopes_are_found_in_other_units_and_files(flags, build, look):
    view = look(build("names/shop.cpp", *flags.split(), compiler="g++"))
    assert frames_in(view, "shop.cpp")[1:3] == [
        place("shop.cpp", "ring", "shop::(anonymous namespace)::Bell::ring", inline=True),
        place("shop.cpp", "open", "shop::Till<long>::open(long) const", inline=True)]


def template_name(build, client, word):
    program = build("names/templates.cpp", "-g0", compiler="clang++")
    (address,) = [line.split()[0] for line in run("nm", program).splitlines() if word in line]
    answer = client.call("symbolize", path=str(program), addresses=[f"0x{address}"])
    return answer["addresses"][0]["frames"][0]["function"]


def test_a_long_linker_name_is_demangled(build, client):
    numbers = ", ".join(map(str, range(1000)))
    assert template_name(build, client, "counting") == (
        f"counting(std::integer_sequence<int, {numbers}>)")


def test_a_name_that_demangles_to_gigabytes_is_cut(build, client):
    name = template_name(build, client, "doubling")
    assert name.startswith("doubling(Pair<Pair<")
    assert name[16384:] == "..."


@pytest.mark.parametrize("flags, parameter", [([], "T"), (["-Csymbol-mangling-version=v0"], "u8")])
def test_rust_names_are_demangled_in_both_schemes(flags, parameter, directory, look):
    opener = f"<shop::till::Till<{parameter}> as shop::till::Open>::open"
    assert frames_in(look(build_rust(directory, *flags)), "shop.rs") == [
        place("shop.rs", "wait_for_customer", "shop::wait_for_customer"),
        place("shop.rs", "open", opener, inline=True),
        place("shop.rs", "serve", "shop::serve"),
        place("shop.rs", "main", "shop::main")]


def test_a_rust_name_keeps_its_accents(directory, client):
    program = build_chain(directory, "-g0")
    linker_name = "_ZN4shop8caf$ue9$17h0123456789abcdefE"
    run("objcopy", f"--redefine-sym=chain_wait={linker_name}", program)
    address = hex(symbol_address(program, linker_name))
    answer = client.call("symbolize", path=str(program), addresses=[address])
    assert answer["addresses"][0]["frames"][0]["function"] == "shop::café"


@pytest.mark.parametrize("flags", [[], ["-ldflags=-w"], ["-ldflags=-s -w"],
                                   ["-ldflags=-s -w", "-buildmode=pie"],
                                   ["-ldflags=-s -w -linkmode=external"]], ids=str)
def test_go_stacks_have_names_lines_and_inlined_calls_even_when_stripped(flags, look):
    view = look(build_go("names/shop.go", *flags))
    assert "main.(*till).open" in functions(oldest_first(view.stacks(symbols="names"))[0])
    assert frames_in(view, "shop.go") == [
        place("shop.go", "waitForCustomer", "main.waitForCustomer"),
        place("shop.go", "ring", "main.ring", inline=True),
        place("shop.go", "open", "main.(*till).open"),
        place("shop.go", "main", "main.main")]


def test_the_go_runtimes_table_agrees_with_dwarf(client, directory):
    program = build_go("names/shop.go")
    run("strip", program, "-o", directory / "stripped")
    addresses = random_code_addresses(program, 5000)
    with_dwarf, without = (
        [describe(answer["frames"]) for answer in
         client.call("symbolize", path=str(path), addresses=addresses)["addresses"]]
        for path in (program, directory / "stripped"))
    # In padding only DWARF has a line, and only DWARF spells out what is in a name's brackets.
    # Newer compilers leave some generated code out of DWARF.
    pairs = [pair for pair in zip(with_dwarf, without)
             if pair[1][0][2] and "[...]" not in str(pair[1])
             and (pair[0][0][2] or pair[1][0][1] != "<autogenerated>")]
    assert len(pairs) > 4000
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


def test_ada_names_are_decoded_with_and_without_dwarf(directory, look):
    run("gnatmake", "-q", "-O2", "-g", SOURCES / "shop.adb", cwd=directory)
    view = look(directory / "shop")
    assert frames_in(view, "shop.adb") == [
        place("shop.adb", "ring", "shop.till.ring", inline=True),
        place("shop.adb", "coins", "shop.till.open"),
        place("shop.adb", "note", "shop.till.open"),
        place("shop.adb", "shop")]
    names = functions(oldest_first(view.stacks(symbols="names"))[0])
    first = names.index("ada.text_io.get")
    assert names[first + 1:first + 4] == ["shop.till.open", "shop.till.open", "shop"]


def jit_names(view):
    thread = wait_until(lambda: reading_thread(view), "the program to read its input")
    return [frame.get("function", "") for frame in thread["frames"] if "module" not in frame]


@needs_root
def test_node_functions_are_named_as_they_are_compiled(directory, client, start):
    install(SOURCES / "shop.js", directory / "shop.js")
    node = start(*with_mount(directory, "/tmp"), "env", "--chdir=/tmp", "node", "--perf-basic-prof",
                 "--interpreted-frames-native-stack", "shop.js")
    view = View(client, node.pid)
    names = jit_names(view)  # The prefix, and whether a column follows, depend on the version.
    assert ":~waitForCustomer /tmp/shop.js:4" in names[1]
    assert ":~openTill /tmp/shop.js:10" in names[2]
    assert node.ask("compiledLater") == "ready"
    assert ":~compiledLater" in jit_names(view)[2]


@needs_root
def test_a_loop_that_node_optimizes_as_it_runs_has_one_frame(directory, client, start):
    script = ("function spin() { for (;;) {} } function outer() { spin(); return 1; }"
              "fs.writeSync(1, 'ready\\n'); outer()")
    node = start(*with_mount(directory, "/tmp"), "env", "--chdir=/tmp", "node", "--perf-basic-prof",
                 "--interpreted-frames-native-stack", "-e", script)

    def optimized_stack():
        frames = client.call("frames", pid=node.pid, tid=node.pid)["frames"]
        return "*spin" in frames[0].get("function", "") and frames

    assert "outer" in wait_until(optimized_stack)[1]["function"]


@needs_root
def test_java_methods_are_named_from_the_map_that_jcmd_writes(directory, client, start):
    run("javac", "-J-XX:-UsePerfData", "-d", directory, SOURCES / "Shop.java")
    java = start(*with_mount(directory, "/tmp"), "java", "-XX:+PreserveFramePointer", "-Xcomp",
                 "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:CompileCommand=quiet",
                 "-XX:CompileCommand=compileonly,Shop::*", "-cp", "/tmp", "Shop")
    view = View(client, java.pid)
    assert set(jit_names(view)) == {""}
    run("nsenter", "--mount", "--target", java.pid, "jcmd", java.pid, "Compiler.perfmap")
    assert [name for name in jit_names(view) if "Shop" in name] == [
        "int Shop.waitForCustomer()", "int Shop.openTill()", "void Shop.main(java.lang.String[])"]
