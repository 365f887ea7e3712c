"""Real pytest runs, with tests that hang."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from harness import ROOT, STACKD, wait_until
from running import is_alive

PRELUDE = """import ctypes, os, subprocess, pytest
native = ctypes.PyDLL({library!r})  # Unlike CDLL, it keeps the GIL.
@pytest.fixture
def grandchild():
    shell = subprocess.Popen(["sh", "-c", '"$0"; exit', {program!r}], stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE)
    shell.stdout.readline()
    open("child", "w").write(str(shell.pid))
    yield shell
    shell.communicate(b"exit\\n")
"""


@pytest.fixture
def session(build, directory):
    def run_pytest(source, *options, typed="", prefix=(), **environment):
        prelude = PRELUDE.format(library=str(build("extension.c", "-shared", "-fPIC")),
                                 program=str(build("eventful.c")))
        (directory / "test_é x.py").write_text(prelude + source)
        done = subprocess.run(
            [*prefix, sys.executable, "-B", "-m", "pytest", "-p", "stackd.pytest_plugin",
             "--strict-markers", "--junitxml=junit.xml", *options], cwd=directory, input=typed,
            text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONPATH": str(ROOT / "clients" / "python"), "STACKD": str(STACKD),
                              "TMPDIR": str(directory)} | environment)
        return done.returncode, done.stdout

    return run_pytest


def faults(directory):
    """What the JUnit file says of each test that did not pass."""
    return {case.get("name"): fault.text
            for case in ElementTree.parse(directory / "junit.xml").iter("testcase")
            for fault in case}


def test_a_test_that_catches_the_interruption_still_fails(session, directory):
    status, _ = session("""
@pytest.mark.stackd_timeout(0.2, func_only=True)
def test_swallows(grandchild):
    try:
        grandchild.wait()
    except BaseException:
        pass
""")
    assert status == 1 and "waits in wait4" in faults(directory)["test_swallows"]


def test_a_test_that_waits_for_a_child_fails_and_the_run_goes_on(session, directory):
    status, output = session("""
@pytest.mark.stackd_timeout(600)
def test_before(): pass
@pytest.mark.stackd_timeout(0.2, func_only=True)
def test_waits(grandchild):
    try:
        grandchild.wait()
    except Exception:
        pass
def test_after():
    with pytest.raises(ChildProcessError):
        os.wait()
""")
    assert status == 1 and "1 failed, 2 passed" in output
    for text in (output, faults(directory)["test_waits"]):
        assert "test_waits ran for more than 0.2 s" in text and "grandchild.wait()" in text
        assert re.findall(r'^Process \d+ "(.*?)"', text, re.M)[1:] == ["sh", "eventful"]
        assert re.search(r"next_command +\S*common\.h:\d+", text)
    assert not list(directory.glob("stackd-*"))


def test_a_hang_in_c_with_the_gil_is_explained_and_ended(session, directory):
    status, output = session("""
@pytest.mark.stackd_timeout(0.2, func_only=True)
def test_hangs(grandchild):
    native.lock_twice()
""")
    assert status != 0 and "test_é x.py::test_hangs ran for more than 0.2 s" in output
    assert re.search(r"lock_twice +\S*extension\.c:10", output) and '"eventful"' in output
    assert re.search(r"line \d+ in test_hangs", output) and "\0" not in output
    assert not list(directory.glob("stackd-*"))
    wait_until(lambda: not is_alive(int((directory / "child").read_text())), "the child to die")


def test_with_xdist_the_run_outlives_a_hang_in_c(session, directory):
    status, output = session("""
@pytest.mark.stackd_timeout(0.2, func_only=True)
def test_spins(): native.spin_forever()
def test_after(): pass
""", "-n1")
    assert status == 1 and "1 failed, 1 passed" in output
    assert "spin_forever" in faults(directory)["test_spins"]


def test_tests_off_the_main_thread_are_timed_too(session, directory):
    (directory / "conftest.py").write_text("""
import concurrent.futures, _pytest.runner
def pytest_runtest_protocol(item, nextitem):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return pool.submit(_pytest.runner.pytest_runtest_protocol, item, nextitem).result()
""")
    status, output = session("""
@pytest.mark.stackd_timeout(600)
def test_before(): pass
@pytest.mark.stackd_timeout(0.2, func_only=True)
def test_hangs(): native.lock_twice()
""", "-v")
    assert status != 0 and "test_before PASSED" in output
    assert "test_hangs ran for more than 0.2 s" in output and "lock_twice" in output


def test_fixtures_are_timed_too(session, directory):
    (directory / "pytest.ini").write_bytes(b"[pytest]\r\nstackd_timeout = 1\r\n")
    _, output = session("""
import signal
@pytest.fixture
def no_start(): signal.pause()
@pytest.fixture
def no_end():
    yield
    signal.pause()
def test_setup(no_start): pass
def test_teardown(no_end): pass
""")
    for phase in ("setup", "teardown"):
        fault = faults(directory)[f"test_{phase}"]
        assert f"The {phase} of" in fault and re.search(r"libc\.so\.6 +\w*pause", fault), output


def test_under_yama_the_stacks_come_from_an_ancestor(session, directory):
    """Not every kernel has Yama, so the plugin is only shown its setting."""
    setting = ("cd /proc/sys; mount -t tmpfs none kernel; mkdir kernel/yama; "
               'echo 1 > kernel/yama/ptrace_scope; cd - > /dev/null; exec "$@"')
    (directory / "conftest.py").write_text("open('loads', 'a').write('once')")
    status, output = session("""
@pytest.mark.stackd_timeout(0.2, func_only=True)
def test_waits(grandchild): grandchild.wait()
def test_it_was_asked():
    import stackd
    assert open(f"/proc/{os.getppid()}/comm").read() == "stackd\\n"
    assert stackd.connect(os.environ["STACKD_PYTEST_SERVER"]).call("stats")["requests"] > 3
""", "--stackd-timeout=600", prefix=["unshare", "--mount", "sh", "-ec", setting, "sh"])
    assert status == 1 and "1 failed, 1 passed" in output and '"eventful"' in output
    assert (directory / "loads").read_text() == "once"


def test_a_person_in_the_debugger_is_not_hurried(session):
    status, output = session("""
def test_thinks(pytestconfig):
    timer = pytestconfig.pluginmanager.get_plugin("stackd-timer")
    assert timer.limit["seconds"] == 600
    breakpoint()
    assert timer.limit is None
""", "--stackd-timeout=600", typed="continue\n")
    assert status == 0 and "(Pdb)" in output


def test_a_mistake_is_named_before_any_test_runs(session):
    source = "def test_passes(): pass"
    assert session(source, STACKD="absent")[0] == 0
    for option, program, why in [("5", "absent", "put stackd on PATH"),
                                 ("5m", str(STACKD), "number of seconds, not '5m'")]:
        status, output = session(source, "--stackd-timeout", option, STACKD=program)
        assert status == pytest.ExitCode.USAGE_ERROR and why in output
