"""`stackd run --catch`: what it reports, and what it must leave working."""

import os
import shutil
import signal

import pytest
from harness import PROGRAMS, STACKD, build_go, functions, run
from running import processes_in, stackd_run

NOBODY = 65534


@pytest.fixture
def catch(directory):
    """Runs a command, and gives its outcome with the first thread of each crash."""
    def run_and_read(*command, **options):
        done = stackd_run("--catch", "--report", directory / "report", "--", *command, **options)
        return done, [each["threads"][0] for each in processes_in(directory / "report")]

    return run_and_read


def test_a_crash_in_a_child_is_printed_before_its_parent_hears(catch, build):
    done, (thread,) = catch("sh", "-c", f"{build('crashing.c')} spinner fault; echo got $? >&2")
    assert (thread["signal"], thread["faultAddress"]) == ("SIGSEGV", "0x1234")
    assert functions(thread)[0] == "fault"
    assert done.returncode == 0 and done.stderr.endswith("got 139\n")
    assert all(word in done.stderr for word in ["crashed with SIGSEGV", "0x1234", "spin"])


@pytest.mark.parametrize("words, number, function", [
    (["abort"], signal.SIGABRT, "obey"),
    (["reraise", "fault"], signal.SIGSEGV, "raise_again"),
    (["idler", "execer", "leave"], signal.SIGSEGV, "fault"),
    (["churner", "faulter", "faulter", "faulter", "leave"], signal.SIGSEGV, "fault"),
])
def test_a_crash_is_reported_once_and_its_signal_passed_on(catch, build, words, number, function):
    done, (thread,) = catch(build("crashing.c"), *words)
    assert (done.returncode, thread["signal"]) == (-number, number.name)
    assert function in functions(thread)


def test_a_child_of_vfork_is_followed(catch, build):
    done, (thread,) = catch(build("crashing.c"), "spawn")
    assert (done.stdout, functions(thread)[0]) == ("signal 11\n", "fault")


def test_crashes_side_by_side_are_all_reported(catch, build):
    _, threads = catch("sh", "-c", f"{build('crashing.c')} fault & " * 20 + "wait")
    assert len({thread["tid"] for thread in threads}) == 20


def test_the_init_of_a_namespace_dies_of_its_fault(catch, build):
    done, threads = catch("sh", "-c", f"unshare --pid sh -c '{build('crashing.c')} fault; echo $?'")
    assert (done.stdout, [functions(each)[0] for each in threads]) == ("139\n", ["fault"])


def test_ordinary_signals_are_not_reported(catch):
    done, threads = catch("sh", "-c", "yes | head -1; trap '' ABRT; kill -ABRT $$; kill $$")
    assert (done.returncode, done.stderr, threads) == (-signal.SIGTERM, "", [])


def test_the_tree_outlives_stackd(start, build):
    program = start(STACKD, "run", "--catch", build("crashing.c"))
    program.process.kill()
    os.waitid(os.P_PID, program.pid, os.WEXITED | os.WNOWAIT)
    assert program.ask("survive 3") == "survived"


@pytest.mark.parametrize("mode", [[], ["--catch"]], ids=["plain", "catch"])
@pytest.mark.parametrize("flags", ["-fsanitize=address", "-fsanitize=address -static-libasan -s",
                                   "-fsanitize=leak"])
def test_a_sanitizer_build_checks_for_leaks_as_usual(build, mode, flags):
    program = build("crashing.c", *flags.split())
    done = stackd_run(*mode, "sh", "-c", f"{program} 'exit 0' && {program} leak")
    assert "detected memory leaks" in done.stderr and "ptrace" not in done.stderr


def test_a_command_that_fails_names_what_was_let_go(catch, build, directory):
    program = shutil.copy(build("crashing.c", "-fsanitize=address"), directory / "checked")
    done, threads = catch(program, "abort")
    assert (done.returncode, threads) == (-signal.SIGABRT, [])
    assert done.stderr.endswith("missed a crash in checked, which has a sanitizer\n")
    done, _ = catch("sh", "-c", f"{program} abort; strace -V; false")
    assert done.stderr.endswith("in 2 processes, such as strace, which uses ptrace\n")
    assert catch("false")[0].stderr == ""


def test_a_preloaded_sanitizer_is_let_go(catch, build):
    library = run("gcc", "-print-file-name=libasan.so").strip()
    done, _ = catch("env", f"LD_PRELOAD={library}", build("crashing.c"), "exit 0")
    assert (done.returncode, done.stderr) == (0, "")


def test_debuggers_in_the_tree_work(catch, build):
    done, threads = catch("sh", "-c", f"gdb -nx -batch -ex run --args {build('crashing.c')} fault"
                          " && strace -e trace=exit_group true")
    assert "received signal SIGSEGV" in done.stdout and "exit_group(0)" in done.stderr
    assert threads == []


@pytest.mark.parametrize("mode", [[], ["--catch"]], ids=["plain", "catch"])
def test_a_setuid_program_keeps_its_privileges(build, directory, mode):
    program, stackd = (shutil.copy(each, directory) for each in (build("crashing.c"), STACKD))
    os.chown(program, NOBODY - 1, NOBODY)
    os.chmod(program, 0o4755)
    output = run(stackd, "run", *mode, "env", "WORD=kept", program, "nothing", "ids", user=NOBODY,
                 group=NOBODY, cwd=directory)
    assert output == f"{NOBODY} {NOBODY - 1} kept\n"


def test_the_jvm_carries_on_until_it_really_crashes(catch, directory):
    run("javac", "-d", directory, PROGRAMS / "crashes" / "Nulls.java")
    java = ["java", "-cp", directory, "Nulls"]
    done, threads = catch(*java)
    assert (done.returncode, done.stdout, done.stderr, threads) == (0, "survived 1000\n", "", [])
    done, (thread,) = catch("prlimit", "--core=0", *java, "crash", cwd=directory)
    assert (done.returncode, thread["signal"]) == (-signal.SIGABRT, "SIGABRT")
    assert any(frame.get("signal") for frame in thread["frames"])


def test_go_carries_on_until_it_really_crashes(catch):
    program = build_go("crashes/nils.go")
    done, threads = catch(program)
    assert (done.returncode, done.stdout, done.stderr, threads) == (0, "survived 1000\n", "", [])
    done, (thread,) = catch("prlimit", "--core=0", "env", "GOTRACEBACK=crash", program, "crash")
    assert (done.returncode, thread["signal"]) == (-signal.SIGABRT, "SIGABRT")
    assert "main.main" in functions(thread)
