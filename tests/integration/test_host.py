"""What depends on the host's architecture and kernel. tests/hosts/run runs it on other hosts."""

import os
import signal

import pytest
from cores import dump_core, dumping, kernel_core
from harness import (STACKD, addresses, dump, functions, run, task_status, thread_named,
                     thread_states, wait_until)

MACHINE = run("gcc", "-dumpmachine")
HAS_LINK_REGISTER = not MACHINE.startswith("x86")
SIGNED = ["-mbranch-protection=standard"] * MACHINE.startswith("aarch64")
CALLERS = ["inner", "outer", "main"]


def callers(thread):
    return [name for name in functions(thread) if name in CALLERS]


@pytest.fixture
def lone(start, build):
    return lambda call: start(build("lone.c", *SIGNED), call).wait_until_blocked()


@pytest.mark.parametrize("call", ["epoll", "syscall", "write"])
def test_a_call_that_a_stop_would_spoil_is_left_alone(lone, call):
    pid = lone(call).pid
    switches = task_status(pid, "voluntary_ctxt_switches")
    (thread,) = dump(pid)["threads"]
    assert task_status(pid, "voluntary_ctxt_switches") == switches
    # Only a stop shows a link register that was not saved, so one frame may be marked as missing.
    is_lost = HAS_LINK_REGISTER and thread["frames"][1].get("gap", False)
    assert (callers(thread), thread["end"]) == (CALLERS[is_lost:], {"reason": "outermost"})


@pytest.mark.parametrize("call, names", [("read", ["read"]), ("pause", ["pause", "ppoll"]),
                                         ("futex", ["futex"])])
def test_a_leaf_wrapper_gives_the_whole_stack_and_its_call(lone, call, names):
    (thread,) = dump(lone(call).pid)["threads"]
    assert (callers(thread), thread["end"]) == (CALLERS, {"reason": "outermost"})
    assert thread["waitsFor"]["syscall"] in names


@pytest.mark.parametrize("catch", [False, True])
def test_a_handled_signal_during_a_pause_still_ends_the_call(lone, client, catch):
    program = lone("epoll")
    target = client.attach(program.pid, catch=catch)
    client.call("pause", target=target)
    os.kill(program.pid, signal.SIGUSR1)
    client.call("resume", target=target)
    assert program.read_line() == "returned"


def test_a_handled_signal_ends_the_call_of_a_caught_process(lone, client):
    program = lone("epoll")
    client.attach(program.pid, catch=True)
    os.kill(program.pid, signal.SIGUSR1)
    assert program.read_line() == "returned"


def test_a_running_thread_is_walked_and_sampled(start, build):
    pid = start(build("witness.c", *SIGNED), "spinner", "epoll").pid
    wait_until(lambda: "S" in thread_states(pid).values())
    wait_until(lambda: functions(thread_named(dump(pid), "spinner"))[0] == "spin")
    assert thread_named(dump(pid), "spinner")["end"] == {"reason": "outermost"}
    lines = wait_until(lambda: [line for line in run(STACKD, "sample", "--duration", 0.3, pid)
                                .splitlines() if ";spin " in line])
    assert not any("[truncated]" in line for line in lines)


def test_a_signal_frame_is_crossed_alike_in_the_process_and_its_core(start, build, directory):
    program = start(*dumping(build("doomed.c", *SIGNED)), cwd=directory).wait_until_blocked()
    (live,) = [thread for thread in dump(program.pid)["threads"]
               if "on_signal" in functions(thread)]
    assert "bystander" in functions(live) and live["end"] == {"reason": "outermost"}
    assert sum(bool(frame.get("signal")) for frame in live["frames"]) == 1
    crashed, *others = dump_core(kernel_core(program, "store"))["threads"]
    assert functions(crashed)[:4] == ["store", "obey", "relay", "victim"]
    (dead,) = [thread for thread in others if thread["tid"] == live["tid"]]
    assert addresses(dead)[1:] == addresses(live)[1:]
