"""`stackd run` as a stand-in for timeout, and `dump --tree`. Tests that need a hang to be under way
first bring the timeout on with SIGALRM."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest
from harness import STACKD, functions, oldest_first, run, task_status, thread_states, wait_until
from running import Terminal, is_alive, processes_in, stackd_run

both_modes = pytest.mark.parametrize("mode", [[], ["--catch"]], ids=["plain", "catch"])

# Says which signals it gets, and goes on until its input ends.
LISTENER = """
import os, signal, sys
for each in (signal.SIGINT, signal.SIGUSR1, signal.SIGTERM, signal.SIGPIPE, signal.SIGXCPU,
             signal.SIGPWR, signal.SIGRTMIN + 3):
    signal.signal(each, lambda number, _: os.write(1, b"got %d\\n" % number))
print("ready", flush=True)
for line in sys.stdin:
    print("read", line.strip().upper(), flush=True)
"""


@pytest.fixture
def listener(directory):
    (directory / "listener.py").write_text(LISTENER)
    return f"{sys.executable} {directory}/listener.py"


@pytest.fixture
def terminal(cleanup):
    return cleanup.enter_context(contextlib.closing(Terminal()))


def time_out(program):
    program.process.send_signal(signal.SIGALRM)
    assert program.process.wait() == 124


@both_modes
def test_a_passing_command_has_its_streams_and_status(mode, directory):
    report = directory / "report é.json"
    report.write_text("stale")
    done = stackd_run(*mode, "--timeout", "10m", "--report", report, "sh", "-c",
                      "cat; echo oops >&2; exit 3", input="hello\n")
    assert (done.returncode, done.stdout, done.stderr) == (3, "hello\n", "oops\n")
    assert processes_in(report) == []


def test_the_command_inherits_what_it_would_without_stackd(directory):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    for probe in [["grep", "-E", "^(Sig(Blk|Ign)|TracerPid)", "/proc/self/status"],
                  ["ls", "/proc/self/fd"], ["cat", "/proc/self/limits"], ["env"]]:
        assert run(STACKD, "run", "--report", directory / "report", *probe,
                   preexec_fn=prepare) == run(*probe, preexec_fn=prepare)


@both_modes
@pytest.mark.parametrize("command", [["no-such-command"], ["/dev/null"], ["/"],
                                     ["sh", "-c", "kill -KILL $$"], ["sh", "-c", "kill -PIPE $$"]])
def test_failures_have_the_status_that_timeout_gives(mode, command):
    expected = subprocess.run(["timeout", "100", *command], capture_output=True).returncode
    assert stackd_run(*mode, "--", *command).returncode == expected != 0


def test_a_report_that_cannot_be_written_is_refused_first(directory):
    done = stackd_run("--report", directory / "no" / "report", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "cannot write the report" in done.stderr


def test_a_report_on_stdout_follows_what_is_there(directory):
    run("sh", "-c", f"(echo one; {STACKD} run --report /dev/stdout echo two) > {directory}/log")
    assert (directory / "log").read_text() == 'one\ntwo\n{"processes":[]}\n'


@pytest.mark.parametrize("mode, status", [([], 124), (["--catch"], 125)])
def test_the_proc_of_another_namespace_is_not_trusted(mode, status):
    # LeakSanitizer does trust it, and looks there for the threads of some other process.
    done = subprocess.run(["unshare", "--pid", "--fork", "env", "ASAN_OPTIONS=detect_leaks=0",
                           STACKD, "run", *mode, "-t", "0.01", "sleep", "1000"],
                          capture_output=True, text=True)
    assert done.returncode == status and "another pid namespace" in done.stderr


@pytest.mark.parametrize("text", ["", "-1", "soon", "5x", "nan", "1,5"])
def test_a_bad_duration_is_refused(text):
    done = stackd_run("--timeout", text, "true")
    assert done.returncode == 2 and "--timeout takes seconds" in done.stderr


@pytest.mark.parametrize("text", ["0", "inf", "1e30", " 2 H", "1d"])
def test_a_long_duration_lets_the_command_finish(text):
    assert stackd_run("--timeout", text, "true").returncode == 0


@pytest.mark.parametrize("text", ["0.06", "60ms", "0.001m"])
def test_the_clock_brings_the_timeout(text):
    done = stackd_run("--timeout", text, "sleep", "1000")
    assert done.returncode == 124
    assert done.stderr.startswith("stackd: sleep timed out after 0.06 s\n")


@both_modes
def test_a_deadlock_in_a_grandchild_is_dumped_and_ended(mode, start, build, directory):
    script = directory / "test.sh"
    script.write_text(f"sh -c '{build('crashing.c')} spinner deadlock; :'; :")
    with open(directory / "log", "w") as log:
        program = start(STACKD, "run", *mode, "--report", directory / "report", "sh", script,
                        ready=None, stderr=log)
    pid = int(program.read_line().split()[1])
    wait_until(lambda: sorted(thread_states(pid).values()) == ["R", "S", "S"])
    time_out(program)
    outer, inner, hung = processes_in(directory / "report")
    assert (inner["parent"], hung["parent"], hung["pid"]) == (outer["pid"], inner["pid"], pid)
    assert ["lock_both" in functions(each) for each in oldest_first(hung)] == [True, False, True]
    assert functions(oldest_first(hung)[1])[0] == "spin"
    text = (directory / "log").read_text()
    assert f"\n    {pid} crashing\n" in text and "lock_both" in text
    assert not any(is_alive(each["pid"]) for each in (outer, inner, hung))


@both_modes
def test_daemons_and_the_stubborn_are_dumped_and_ended(mode, start, directory):
    program = start(STACKD, "run", *mode, "-k", "0.1", "--report", directory / "report", "sh", "-c",
                    """(setsid sh -c 'trap "" TERM; echo $$; exec sleep 1000' &)
                       sh -c 'echo $$; kill -STOP $$'""", ready=None)
    pids = {int(program.read_line()) for _ in range(2)}
    time_out(program)
    assert pids < {each["pid"] for each in processes_in(directory / "report")}
    assert not any(map(is_alive, pids))


def test_the_tree_gets_sigterm_and_time_to_clean_up(start):
    program = start(STACKD, "run", "-k", "1h", "sh", "-c",
                    "trap 'sleep 0.01; echo clean; exit' TERM; echo ready; read line")
    time_out(program)
    assert program.read_line() == "clean"


def test_a_child_from_before_the_command_is_left_alone(start, directory):
    program = start("sh", "-c", f"sleep 1000 & echo $!; exec {STACKD} run --report "
                    f"{directory}/report sh -c 'echo $$; exec sleep 1000'", ready=None)
    stranger, command = int(program.read_line()), int(program.read_line())
    time_out(program)
    assert [each["pid"] for each in processes_in(directory / "report")] == [command]
    assert is_alive(stranger) and not is_alive(command)
    os.kill(stranger, signal.SIGKILL)


@both_modes
def test_a_daemon_outlives_a_command_that_passes(mode):
    daemon = int(stackd_run(*mode, "sh", "-c", "sleep 1000 >&- 2>&- & echo $!").stdout)
    assert is_alive(daemon) and task_status(daemon, "TracerPid") == {daemon: "0"}
    os.kill(daemon, signal.SIGKILL)


def test_a_limit_that_is_given_as_to_timeout_gets_a_hint():
    done = stackd_run("60", "true")
    assert done.returncode == 127 and "--timeout" in done.stderr


@both_modes
def test_signals_are_passed_on(mode, start, listener):
    program = start(STACKD, "run", *mode, *listener.split())
    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGPIPE, signal.SIGXCPU, signal.SIGPWR,
                   signal.SIGRTMIN + 3):
        program.process.send_signal(number)
        assert program.read_line() == f"got {number:d}"
    program = start(STACKD, "run", *mode, "sh", "-c", "sleep 1000 & echo $!; wait", ready=None)
    child = int(program.read_line())
    program.process.terminate()
    assert program.process.wait() == -signal.SIGTERM
    wait_until(lambda: not is_alive(child))


@both_modes
def test_ctrl_c_ends_the_command_and_the_loop_around_it(mode, terminal):
    terminal.type(f"for i in 1 2; do {STACKD} run {' '.join(mode)} sed s/a/A/; done\nabc\n")
    terminal.expect("Abc")
    terminal.type("\x03")
    assert "stackd:" not in terminal.expect("prompt> ")
    terminal.type("echo status $? in round $i\n")
    terminal.expect("status 130 in round 1")


@both_modes
def test_keys_reach_a_command_once_and_job_control_works(mode, terminal, listener):
    terminal.type(f"{STACKD} run {' '.join(mode)} {listener}\n")
    terminal.expect("ready")
    terminal.type("\x03")
    terminal.expect("got 2")
    terminal.type("\x1a")
    assert "got" not in terminal.expect("Stopped")
    terminal.expect("prompt> ")
    terminal.type("fg\n")
    terminal.expect("listener.py")
    terminal.type("more\n\x04")
    assert "got" not in terminal.expect("read MORE")
    terminal.expect("prompt> ")


def test_dump_tree_gives_each_process_a_result_of_its_own(start, build):
    program = start("sh", "-c", f"sh -c '{build('crashing.c')} deadlock; :' & true & exec cat",
                    ready=None)
    hung = int(program.read_line().split()[1])
    missing = 2**31 - 1
    done = subprocess.run([str(word) for word in [STACKD, "dump", "--json", "--tree", missing,
                                                  program.pid, hung]], capture_output=True)
    refused, *found = json.loads(done.stdout)["processes"]
    assert (done.returncode, refused["error"]["data"]["kind"]) == (1, "noSuchProcess")
    pids = [each["pid"] for each in found]
    assert (pids[0], pids[2]) == (program.pid, hung) and len(pids) == len(set(pids))
    assert [each["parent"] for each in found[:3]] == [os.getpid(), *pids[:2]]
    assert f"\n    {hung} crashing\n" in run(STACKD, "dump", "--tree", program.pid)


def test_dump_tree_leaves_itself_out():
    tree = json.loads(run("sh", "-c", f"{STACKD} dump --json --tree $$; :"))
    assert [each["name"] for each in tree["processes"]] == ["sh"]
