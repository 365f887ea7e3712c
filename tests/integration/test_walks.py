"""Whole stacks, against eu-stack and against programs whose stacks are known."""

import os
import signal
import sys

import pytest
from harness import (PROGRAMS, addresses, dump, functions, oldest_first, symbol_address,
                     thread_states, wait_until)
from peers import eu_stack

CALLS = ["inner", "middle", "inlined", "outer", "main"]
PYTHON = """
import queue, select, threading, time
def nest(depth, wait):
    return sorted([depth], key=lambda _: nest(depth - 1, wait)) if depth else wait()
for wait in queue.Queue().get, select.epoll().poll, lambda: time.sleep(1000):
    threading.Thread(target=nest, args=(5, wait)).start()
print("ready", flush=True)
input()
"""
PERL = """use threads; $| = 1;
threads->create(sub { my @list = sort { sleep } 1, 2 }) for 1 .. 2; print "ready\\n"; <STDIN>"""


def stop(program):
    os.kill(program.pid, signal.SIGSTOP)
    wait_until(lambda: set(thread_states(program.pid).values()) == {"T"}, "the process to stop")


def assert_equals_eu_stack(pid):
    threads = dump(pid)["threads"]
    assert {thread["tid"]: addresses(thread) for thread in threads} == eu_stack(pid)
    assert {thread["end"]["reason"] for thread in threads} == {"outermost"}
    return threads


def among(names, thread):
    return [name for name in functions(thread) if name in names]


@pytest.mark.parametrize("command, thread_count", [
    ([sys.executable, "-c", PYTHON], 4),
    (["perl", "-e", PERL], 3),
    (["gdb", "-q", "-nx", "-ex", "echo ready\\n"], 1),
    (["bash", "-c", "f() { (($1)) && f $(($1 - 1)) || { echo ready; read; }; }; f 9"], 1),
], ids=["python", "perl", "gdb", "bash"])
def test_return_addresses_of_a_real_program_equal_eu_stacks(start, command, thread_count):
    program = start(*command).wait_until_blocked()
    stop(program)  # Or it could move between the two looks.
    assert len(assert_equals_eu_stack(program.pid)) >= thread_count


def test_return_addresses_of_a_busy_program_equal_eu_stacks_wherever_it_stops(start):
    program = start("xz", "--threads=2", "-1", "--stdout", "/dev/zero", ready=None)
    wait_until(lambda: len(thread_states(program.pid)) == 3, "xz's threads")
    for _ in range(10):
        # libc has no CFI for the instructions that start a thread, and there eu-stack gives up.
        wait_until(lambda: all(len(addresses(thread)) > 2 and "clone3" != functions(thread)[0]
                               for thread in dump(program.pid)["threads"]), "xz to be at work")
        stop(program)
        assert len(assert_equals_eu_stack(program.pid)) == 3
        os.kill(program.pid, signal.SIGCONT)


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_recursion_of_100000_frames_comes_back_whole(start, build, client, is_paused):
    program = start(build("calls.c"), 100000).wait_until_blocked()
    target = client.attach(program.pid)
    client.call("pause" if is_paused else "resume", target=target)
    thread = client.call("frames", target=target, tid=program.pid, symbols="names")
    assert among({"ping", "pong", "main"}, thread) == ["pong", "ping"] * 50000 + ["main"]
    assert thread["end"] == {"reason": "outermost"}


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_each_linkers_layout_gets_its_load_bias(start, build, linker, kind):
    path = build("calls.c", f"-fuse-ld={linker}", kind)
    (thread,) = dump(start(path).wait_until_blocked().pid)["threads"]
    assert among(CALLS, thread) == CALLS and thread["end"] == {"reason": "outermost"}
    frame = thread["frames"][functions(thread).index("middle")]
    assert 0 < int(frame["offset"], 16) - symbol_address(path, "middle") < 16
    source = (PROGRAMS / "calls.c").read_text().splitlines()
    assert "The call of inner" in source[frame["line"] - 1]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ("-static-pie",)),
    ("gcc", ("-O0",)),
    ("gcc", ("-fno-asynchronous-unwind-tables",)),
    ("clang", ("-fno-omit-frame-pointer",)),
], ids=str)
def test_other_ways_to_build_are_walked_by_their_tables(start, build, compiler, flags):
    program = start(build("calls.c", *flags, compiler=compiler)).wait_until_blocked()
    (thread,) = dump(program.pid)["threads"]
    assert among(CALLS, thread) == CALLS and thread["end"] == {"reason": "outermost"}
    assert {frame["method"] for frame in thread["frames"]} == {"context", "cfi"}


def test_a_walk_leads_out_of_the_vdso(start, build, client):
    program = start(build("parked.c"), 0, 1, "spin")

    def thread_in_vdso():
        thread = client.call("frames", pid=program.pid, tid=program.pid)
        return thread if thread["frames"][0].get("module") == "[vdso]" else None

    for _ in range(20):
        thread = wait_until(thread_in_vdso, "a stop inside the vDSO")
        assert among({"spin", "main"}, thread) == ["spin", "main"]
        assert thread["end"] == {"reason": "outermost"}


@pytest.mark.parametrize("place", ["same", "above", "below"])
def test_a_walk_passes_through_nested_signal_handlers(start, build, place):
    program = start(build("handlers.c"), place).wait_until_blocked()
    thread = oldest_first(dump(program.pid))[1]
    steps = ["signal" if frame.get("signal") else frame.get("function")
             for frame in thread["frames"]]
    expected = ["second_handler", "signal", "first_handler", "signal", "interrupted", "body"]
    assert [step for step in steps if step in expected] == expected
    assert addresses(thread) == eu_stack(program.pid)[thread["tid"]]
    handler, body = (int(thread["frames"][steps.index(name)]["sp"], 16)
                     for name in ("first_handler", "body"))
    assert (handler > body, abs(handler - body) > 1 << 19) == (place == "above", place != "same")


def test_a_frame_interrupted_at_its_first_instruction_keeps_its_own_name(start, build):
    path = build("handlers.c")
    thread = oldest_first(dump(start(path, "fault").wait_until_blocked().pid))[1]
    index = functions(thread).index("fault_at_once")
    frame = thread["frames"][index]
    assert frame["method"] == "signal"
    assert frame["offset"] == hex(symbol_address(path, "fault_at_once"))
    assert functions(thread)[index + 1] == "interrupted"


def test_the_frame_chain_leads_through_code_without_tables(start, build, client):
    path = build("calls.c", "-O0", "-g0", "-fno-asynchronous-unwind-tables")
    pid = start(path).wait_until_blocked().pid
    thread = client.call("frames", pid=pid, tid=pid, methods=["cfi", "frameChain"])
    assert among(CALLS, thread) == ["inner", "middle", "outer", "main"]
    assert thread["frames"][functions(thread).index("outer")]["method"] == "frameChain"
    assert thread["end"] == {"reason": "outermost"}
    thread = client.call("frames", pid=pid, tid=pid, methods=["cfi"])
    assert (functions(thread)[-1], thread["end"]) == ("inner", {"reason": "noRule"})


@pytest.mark.parametrize("fault, last, end", [
    ("cycle", "own_caller", {"reason": "cycle"}),
    ("unreadable", "lost_caller", {"reason": "unreadable", "address": "0x1008"}),
])
def test_false_tables_end_the_walk_with_the_reason(start, build, client, fault, last, end):
    pid = start(build("false_tables.c"), fault).wait_until_blocked().pid
    thread = client.call("frames", pid=pid, tid=pid, methods=["cfi"])
    assert (functions(thread)[-2:], thread["end"]) == (["rest", last], end)
