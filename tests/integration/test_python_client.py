"""The Python client, as a script uses it. test_tcp_clients.py has TCP."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import stackd
from harness import ROOT, STACKD, dump, functions, oldest_first, run, thread_states, wait_until


@pytest.fixture
def private(cleanup):
    return cleanup.enter_context(stackd.start(STACKD))


@pytest.fixture
def pid(start, build):
    return start(build("parked.c"), 4, 3).wait_until_blocked().pid


def test_a_private_server_and_a_shared_one_agree_with_dump(private, server, pid, directory):
    with stackd.connect(server.address) as shared, shared.attach(pid, sysroot=directory) as target:
        assert private.stacks(pid) == target.stacks() == dump(pid)
        assert target.frames(pid) == oldest_first(dump(pid))[0]
        start = shared.call("modules", pid=pid)["modules"][0]["start"]
        assert target.read_memory(start, 4) == target.read_memory(int(start, 16), 4) == b"\x7fELF"
    assert server.connect().call("stats")["targets"] == 0


def test_the_types_name_every_key_that_comes(private, pid):
    stacks = private.stacks(pid, registers=True, group=True)
    threads = stacks["threads"]
    for kind, values in [(stackd.Stacks, [stacks]), (stackd.Thread, threads),
                         (stackd.End, [thread["end"] for thread in threads]),
                         (stackd.Frame, [frame for each in threads for frame in each["frames"]])]:
        for value in values:
            assert kind.__required_keys__ <= set(value) <= set(kind.__annotations__)


def test_the_default_socket_is_found(start, directory, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(directory))
    with pytest.raises(FileNotFoundError, match="stackd.sock"):
        stackd.connect()
    start(STACKD, "serve", stderr=subprocess.STDOUT,
          ready=f"listening on unix:{directory}/stackd.sock")
    with stackd.connect() as client:
        assert client.call("hello")["name"] == "stackd"


def test_errors_have_a_kind_and_leave_the_client_usable(private, pid):
    for parameters, kind in [({"pid": 2**31 - 1}, "noSuchProcess"),
                             ({"pid": pid, "colour": 1}, "invalidParams"),
                             ({"pid": pid, "stopAt": "\0"}, "parseError"),
                             ({"pid": pid, "stopAt": "x" * (17 << 20)}, "limitExceeded")]:
        with pytest.raises(stackd.Error) as failure:
            private.stacks(**parameters)
        assert pickle.loads(pickle.dumps(failure.value)).kind == kind
        assert private.stacks(pid)["pid"] == pid


def test_a_late_reply_is_not_taken_for_the_next(server, pid):
    with stackd.connect(server.address, timeout=1) as client:
        server.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: set(thread_states(server.process.pid).values()) == {"T"})
        with pytest.raises(TimeoutError):
            client.call("hello")
        server.process.send_signal(signal.SIGCONT)
        client.timeout = None
        assert client.stacks(pid)["pid"] == pid


def test_threads_may_share_a_client(private, pid):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda count: len(oldest_first(private.stacks(pid, count=count))[1]
                                               ["frames"]), [1, 2, 3, 4] * 20)) == [1, 2, 3, 4] * 20


def test_closing_ends_the_server_and_its_pause(pid):
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    before = children.read_text()
    with stackd.start(STACKD) as client:
        client.attach(pid).pause()
        assert set(thread_states(pid).values()) == {"t"}
    assert "t" not in thread_states(pid).values() and children.read_text() == before


def test_a_crash_is_waited_for_and_announced(private, start, build):
    program = start("prlimit", "--core=0", build("eventful.c"))
    with private.attach(program.pid, catch=True) as target:
        print("crash", file=program.process.stdin, flush=True)
        event = target.wait()
        assert event["signal"] == "SIGSEGV" and set(event) <= set(stackd.Event.__annotations__)
        assert functions(target.frames(event["tid"]))[0] == "crash"
        wait_until(lambda: private.call("hello") and private.notifications)
        assert private.notifications[0][0] == "stopped"


def test_a_server_that_does_not_start_says_why(monkeypatch):
    with pytest.raises(ConnectionError, match="no such host"):
        stackd.start(["sh", "-c", "echo no such host >&2"])
    monkeypatch.setenv("STACKD", "/nonexistent/stackd")
    with pytest.raises(FileNotFoundError, match="set STACKD"):
        stackd.start()


@pytest.mark.parametrize("address", ["localhost:1", "tcp:1", "unix:", "tcp://localhost:1"])
def test_a_bad_address_is_named(address):
    with pytest.raises(ValueError, match="unix:PATH or tcp:HOST:PORT"):
        stackd.connect(address)


def test_pip_installs_it_offline_with_its_types_and_its_plugin(directory):
    run("cp", "-r", ROOT / "clients" / "python", directory / "source")
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", directory / "venv")
    python = directory / "venv" / "bin" / "python"
    run(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir",
        directory / "source")
    installed = Path(run(python, "-c", "import stackd; print(stackd.__path__[0])").strip())
    assert directory / "venv" in installed.parents and (installed / "py.typed").exists()
    version = run(python, "-c", "from importlib.metadata import *\n"
                  "print('stackd', version('stackd'), *requires('stackd') or [])")
    assert version == run(STACKD, "--version")
    assert "--stackd-timeout" in run(python, "-m", "pytest", "--help", cwd=directory)
