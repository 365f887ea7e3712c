"""Instruction analysis against independent answers: the compiler's CFI, a shadow stack, libdwfl."""

import json
from pathlib import Path

import pytest
from corpus import compile_sample, judge, share
from harness import BUILD, Program, addresses, functions, run, symbol_address, wait_until
from instants import Score, instants, true_stacks, workload
from wiping import wipe_with_libraries


def assert_accurate(counts):
    assert sum(counts["instructions"].values()) > 2000
    assert share(counts["instructions"], "right") >= 99
    assert share(counts["calls"], "right") >= 99
    assert share(counts["registers"], "wrong") <= 0.1


@pytest.mark.parametrize("sample", ["gcc -O0 -m32", "gcc -Os", "clang -O2"])
def test_analysis_agrees_with_the_compilers_tables(directory, sample):
    assert_accurate(judge(compile_sample(directory, *sample.split()), directory, 5))


@pytest.mark.parametrize("binary", ["/usr/bin/bash", "/usr/bin/lua5.4"])
def test_analysis_agrees_with_the_tables_of_debians_programs(directory, binary):
    assert_accurate(judge(Path(binary), directory, 10))


@pytest.mark.parametrize("how, is_wiped", [
    ("gcc -O2", False), ("gcc -O2", True), ("gcc -O2 -m32", False), ("gcc -O2 -m32", True),
    ("clang -Os -static", True), ("clang -O2 -m32 -static", True), ("gcc -O0 -m32 -static", True),
    ("gcc -Os -static -fcf-protection", True), ("musl-gcc -O2 -static", False),
    ("musl-gcc -O0 -static", True), ("clang -O2 -static -mretpoline", True),
    ("gcc -O2 -static -mindirect-branch=thunk -mfunction-return=thunk", True)])
def test_a_walk_at_every_instruction_matches_a_shadow_stack(build, directory, how, is_wiped):
    compiler, *flags = how.split()
    program = build("unwind/varied.c", *flags, "-fstack-clash-protection", "-Wl,-z,lazy",
                    compiler=compiler)
    if is_wiped:
        program = wipe_with_libraries(program, directory)
    *faults, summary = run(BUILD / "tests/single_step", program, cwd=directory).splitlines()
    counts = json.loads(summary)
    assert faults == []
    assert (counts["status"], counts["wrongStacks"], counts["wrongRegisters"]) == (0, 0, 0)
    assert counts["inVdso"] > 0 and counts["signal"] > 0
    assert counts["analysis" if is_wiped else "cfi"] > counts["steps"]


@pytest.mark.parametrize("name", ["lua", "bash", "gawk", "stb-clang-i386"])
def test_real_programs_with_wiped_tables_give_whole_stacks(client, directory, name):
    score = Score()
    for pid in instants(workload(name, directory), directory / "wiped", 40):
        threads = client.call("stacks", pid=pid, symbols="none")["threads"]
        score.add(true_stacks(pid), {thread["tid"]: addresses(thread) for thread in threads})
    # The instants are random, and the benchmark measures the real rate; this catches a collapse.
    assert score.stacks >= 30 and score.exact >= score.stacks - 3


def test_a_walk_of_another_architecture_leaves_no_notes_on_a_shared_module(build, start, client):
    path = build("unwind/foreign.c", "-m32", "-nostdlib", "-static-pie")
    loop = symbol_address(path, "loop")

    def thread_in_loop(pid):
        (thread,) = client.call("stacks", pid=pid)["threads"]
        return thread if thread["frames"][0].get("offset") == hex(loop) else None

    with Program(build("unwind/foreign.c"), path, loop, ready=None) as visitor:
        assert functions(wait_until(lambda: thread_in_loop(visitor.pid)))[:2] == ["spin", "main"]
    native = start(path, ready=None)
    thread = wait_until(lambda: thread_in_loop(native.pid))
    assert functions(thread) == ["spin", "_start"] and thread["frames"][1]["method"] == "analysis"
