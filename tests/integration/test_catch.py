"""Run control of local processes: `wait`, the notifications, and `attach` with `catch`."""

import os
import signal
import subprocess

import pytest
from harness import (RpcError, functions, newest_tid, task_status, thread_named, thread_states,
                     wait_until)


@pytest.fixture
def program(start, build):
    return start(build("crashing.c"))


def tell(program, line):
    program.process.stdin.write(line + "\n")
    program.process.stdin.flush()


def is_traced(pid):
    return set(task_status(pid, "TracerPid").values()) != {"0"}


@pytest.mark.parametrize("catch", [False, True])
@pytest.mark.parametrize("code", [0, 7])
def test_an_exit_is_announced_and_ends_a_wait(client, program, catch, code):
    target = client.attach(program.pid, catch=catch)
    assert is_traced(program.pid) == catch
    assert client.call("wait", target=target, timeoutMs=0) == {"state": "running"}
    tell(program, f"exit {code}")
    assert client.call("wait", target=target) == {"state": "exited", "exitCode": code}
    assert client.notification() == ("exited",
                                     {"target": target, "state": "exited", "exitCode": code})
    assert program.process.wait() == code


def test_without_catch_a_crash_is_only_an_exit(client, program):
    target = client.attach(program.pid)
    tell(program, "fault")
    assert client.call("wait", target=target) == {"state": "exited", "signal": "SIGSEGV"}


@pytest.mark.parametrize("catch", [False, True])
def test_a_pause_ends_the_wait_of_another_handle(client, program, catch):
    first, second = client.attach(program.pid, catch=catch), client.attach(program.pid)
    client.call("pause", target=first)
    assert client.call("wait", target=second) == {"state": "paused"}
    client.call("resume", target=first)
    assert client.call("wait", target=second, timeoutMs=0) == {"state": "running"}


def test_a_crash_holds_every_thread_until_resume(client, program):
    program.ask("spinner")
    target = client.attach(program.pid, catch=True)
    program.ask("idler")
    tell(program, "faulter")
    method, event = client.notification()
    assert (method, event["signal"]) == ("stopped", "SIGSEGV")
    assert set(thread_states(program.pid).values()) == {"t"}
    crashed, *others = client.call("stacks", target=target)["threads"]
    assert (crashed["tid"], crashed["state"], crashed["signal"], crashed["faultAddress"]) == (
        event["tid"], "stopped", "SIGSEGV", "0x1234")
    assert functions(crashed)[0] == "fault"
    assert [(each["state"], each["end"]["reason"]) for each in others] == [
        ("paused", "outermost")] * 3
    assert client.call("pause", target=target) == {"state": "stopped"}
    client.call("resume", target=target)
    assert client.call("wait", target=target) == {"state": "exited", "signal": "SIGSEGV"}
    assert program.process.wait() == -signal.SIGSEGV


def test_a_handled_fault_is_caught_only_when_it_is_raised_again(client, program):
    target = client.attach(program.pid, catch=True)
    assert program.ask("survive 100") == "survived"
    tell(program, "reraise\nfault")
    assert client.call("wait", target=target)["signal"] == "SIGSEGV"
    (thread,) = client.call("stacks", target=target)["threads"]
    assert {"raise_again", "fault"} <= set(functions(thread))


def test_a_signal_that_is_no_crash_goes_through(client, program):
    target = client.attach(program.pid, catch=True)
    program.process.terminate()
    assert client.call("wait", target=target) == {"state": "exited", "signal": "SIGTERM"}


@pytest.mark.parametrize("catches_crash", [False, True])
@pytest.mark.parametrize("ending", ["detach", "kill"])
def test_the_process_goes_on_as_if_untraced(server, client, program, ending, catches_crash):
    target = client.attach(program.pid, catch=True)
    program.ask("idler")
    if catches_crash:
        program.process.send_signal(signal.SIGABRT)  # Unlike a fault, it would not recur.
        assert client.call("wait", target=target)["state"] == "stopped"
    else:
        client.call("pause", target=target)
    server.kill() if ending == "kill" else client.call("detach", target=target)
    if catches_crash:
        assert program.process.wait() == -signal.SIGABRT
    else:
        assert not is_traced(program.pid)
        assert program.ask("") == "done"


def test_a_caught_process_is_walked_and_paused_while_threads_come_and_go(client, program):
    for name in ["spinner", "churner", "poller"]:
        program.ask(name)
    target = client.attach(program.pid, catch=True)
    for round in range(20):
        for stacks in [client.call("stacks", target=target, consistent=round % 2 == 0),
                       client.call("stacks", pid=program.pid, registers=True)]:
            wanted = thread_named(stacks, "poller")
            assert wanted["end"]["reason"] == thread_named(stacks, "spinner")["end"]["reason"]
            assert wanted["end"]["reason"] == "outermost"
        assert client.call("pause", target=target) == {"state": "paused"}
        assert not {"S"} & set(thread_states(program.pid).values())
        assert client.call("resume", target=target) == {"state": "running"}
    assert program.ask("") == "done"


def test_an_ignored_signal_does_not_break_a_wait(client, program):
    program.ask("poller")
    program.wait_until_blocked()
    client.attach(program.pid, catch=True)
    poller = newest_tid(program.pid)
    switches = task_status(program.pid, "voluntary_ctxt_switches")[poller]
    os.kill(poller, signal.SIGWINCH)
    wait_until(lambda: task_status(program.pid, "voluntary_ctxt_switches")[poller] != switches
               and thread_states(program.pid)[poller] == "S")
    assert program.ask("") == "done"


def test_job_control_works_on_a_caught_process(client, program):
    target = client.attach(program.pid, catch=True)
    program.process.send_signal(signal.SIGSTOP)
    assert os.WSTOPSIG(os.waitpid(program.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
    client.call("pause", target=target)
    wait_until(lambda: client.call("resume", target=target) == {"state": "stopped"})
    program.process.send_signal(signal.SIGCONT)
    assert program.ask("") == "done"


@pytest.mark.parametrize("commands", ["execer", "idler\nfaulter\nleave"])
def test_a_crash_is_caught_after_the_leader_has_gone(client, program, commands):
    target = client.attach(program.pid, catch=True)
    tell(program, commands)
    assert client.call("wait", target=target)["state"] == "stopped"
    assert functions(client.call("stacks", target=target)["threads"][0])[0] == "fault"


def test_children_are_not_traced(client, program):
    client.attach(program.pid, catch=True)
    assert program.ask("spawn") == f"signal {signal.SIGSEGV:d}"


def launch(start, client, *command, **options):
    """As docs/catching.md says to."""
    program = start("sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *command, ready=None, **options)
    os.waitpid(program.pid, os.WUNTRACED)
    target = client.attach(program.pid, catch=True)
    program.process.send_signal(signal.SIGCONT)
    return program, target


def test_catch_is_in_force_from_the_first_instruction(client, start, build):
    entry = build("crashing.c", "-static", "-Wl,-e,0x1234")
    _, target = launch(start, client, entry)
    assert client.call("wait", target=target)["state"] == "stopped"
    assert client.call("threads", target=target)["name"] == "crashing"
    assert client.call("stacks", target=target)["threads"][0]["frames"][0]["pc"] == "0x1234"


def test_a_sanitizer_build_is_let_go(client, start, build):
    sanitized = build("crashing.c", "-fsanitize=address")
    program, target = launch(start, client, sanitized, "exit 0", stderr=subprocess.PIPE)
    assert client.call("wait", target=target) == {"state": "exited", "exitCode": 0}
    assert program.process.stderr.read() == ""
    program = start(sanitized)
    assert client.call("attach", pid=program.pid, catch=True)["catch"] is False
    assert not is_traced(program.pid)


def test_a_second_catcher_is_refused(serve, client, program):
    client.attach(program.pid, catch=True)
    with pytest.raises(RpcError) as refusal:
        serve().connect().attach(program.pid, catch=True)
    assert refusal.value.kind == "alreadyTraced"


def test_a_pause_outlasts_the_handle_that_caught(client, program):
    catching, pausing = client.attach(program.pid, catch=True), client.attach(program.pid)
    tell(program, "fault")
    client.call("wait", target=pausing)
    client.call("pause", target=pausing)
    client.call("detach", target=catching)
    assert functions(client.call("stacks", target=pausing)["threads"][0])[0] == "fault"
    client.call("resume", target=pausing)
    assert program.process.wait() == -signal.SIGSEGV
