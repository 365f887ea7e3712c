"""Downloads from debuginfod. All of it runs in a network namespace, since the real server listens
on every interface."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
from harness import STACKD, run, wait_until
from naming import (CHAIN, NAMELESS, SOURCES, SYMBOLS_ONLY, View, build_chain, build_id, install,
                    needs_root, own_frames, split_off_debug_file)

pytestmark = needs_root

PORT = 8002
URL = f"http://127.0.0.1:{PORT}"


@pytest.fixture
def inside(start, directory):
    """The prefix of a command that runs in the namespace, with a download cache of its own."""
    holder = start("unshare", "--net", "sh", "-ec", "ip link set lo up; echo ready; exec cat")
    return ["nsenter", "--net", "--target", holder.pid, "env", "no_proxy=*",
            f"DEBUGINFOD_CACHE_PATH={directory}/cache"]


@pytest.fixture
def program(directory):
    program = build_chain(directory / "build")
    split_off_debug_file(program, directory / "served/chain.debug")
    return program


@pytest.fixture
def start_debuginfod(inside, start, directory):
    def has(path):
        return subprocess.run([*map(str, inside), f"DEBUGINFOD_URLS={URL}",
                               f"DEBUGINFOD_CACHE_PATH={directory}/probe{next(probes)}",
                               "debuginfod-find", "debuginfo", build_id(path)],
                              capture_output=True).returncode == 0

    def start_serving():
        start(*inside, "debuginfod", "-d", ":memory:", "-p", PORT, "-F", directory / "served",
              ready=None, stderr=subprocess.DEVNULL)
        wait_until(lambda: all(map(has, (directory / "served").iterdir())), "debuginfod's scan")

    probes = iter(range(10_000))  # A cache would remember a miss.
    return start_serving


@pytest.fixture
def slow_server(inside, start, program, directory):
    return start(*inside, sys.executable, SOURCES / "slow_server.py", PORT, build_id(program),
                 directory / "served/chain.debug")


def dumped(*command):
    return own_frames(json.loads(run(*command))["processes"][0])


def test_debuginfod_is_asked_only_when_a_server_is_named(inside, program, start_debuginfod, start):
    start_debuginfod()
    dump = [STACKD, "dump", "--json", start(program).wait_until_blocked().pid]
    assert dumped(*inside, *dump) == NAMELESS
    assert dumped(*inside, "DEBUGINFOD_URLS=", *dump) == NAMELESS
    assert wait_until(lambda: dumped(*inside, *dump, "--debuginfod", URL) == CHAIN)
    assert dumped(*inside, f"DEBUGINFOD_URLS={URL}", *dump) == CHAIN


def test_a_server_downloads_a_debug_file_and_its_supplement(inside, directory, start_debuginfod,
                                                            start, serve):
    program = build_chain(directory / "build")
    (directory / "served").mkdir()
    run("dwz", "-m", directory / "served/common", "-M", "/usr/lib/debug/.dwz/absent", program,
        install(program, directory / "twin"))
    split_off_debug_file(program, directory / "served/chain.debug")
    start_debuginfod()
    view = View(serve("--debuginfod", URL, prefix=inside).connect(), start(program).pid)
    assert wait_until(lambda: view.chain() == CHAIN)
    assert view.module()["debugFile"] == f"{directory}/cache/{build_id(program)}/debuginfo"
    assert view.faults() == ""


def test_fetch_prints_the_path_of_the_download(inside, program, start_debuginfod, directory):
    start_debuginfod()
    fetch = [*inside, f"DEBUGINFOD_URLS={URL}", STACKD, "fetch"]
    path = run(*fetch, build_id(program).upper())
    assert path == f"{directory}/cache/{build_id(program)}/debuginfo\n"
    with pytest.raises(RuntimeError, match="no server has a debug file with the build-id abcd"):
        run(*fetch, "abcd")
    with pytest.raises(RuntimeError, match="exited with 2"):
        run(*fetch, "../abcd")


def test_a_server_that_cannot_be_reached_is_named_in_the_faults(inside, program, start, serve):
    view = View(serve("--debuginfod", URL, prefix=inside).connect(), start(program).pid)
    assert view.chain() == NAMELESS
    assert wait_until(lambda: view.chain() and "debuginfod: cannot download" in view.faults())


def test_a_stalled_download_holds_no_request_and_finishes_later(inside, program, slow_server, start,
                                                                serve):
    view = View(serve("--debuginfod", URL, prefix=inside).connect(), start(program).pid)
    assert view.chain() == NAMELESS
    assert slow_server.read_line() == "stalled"
    assert view.chain() == NAMELESS
    assert "debuginfod: still downloading" in view.faults()
    assert slow_server.ask("") == "released", "it was asked only once"
    assert wait_until(lambda: view.chain() == CHAIN)
    assert view.faults() == ""


def test_names_alone_start_no_download_for_a_program_with_symbols(inside, directory, start, serve):
    program = build_chain(directory, "-Wl,--strip-debug")
    view = View(serve("--debuginfod", URL, prefix=inside).connect(), start(program).pid)
    assert view.chain(symbols="names") == SYMBOLS_ONLY
    assert view.faults() == ""
    assert view.chain() == SYMBOLS_ONLY
    assert "debuginfod: " in view.faults()


def test_dump_shows_progress_on_a_terminal_and_leaves_the_download_running(
        inside, program, slow_server, start, directory):
    dump = [*inside, f"DEBUGINFOD_URLS={URL}", STACKD, "dump", "--json",
            start(program).wait_until_blocked().pid]
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as messages:
        output = subprocess.check_output(list(map(str, dump)), stderr=messages)
        text = ""
        while "still downloading in the background" not in text:
            text += shown.read(4096).decode()
    assert own_frames(json.loads(output)["processes"][0]) == NAMELESS
    assert re.search(r"downloading debug info for chain: [\d.]+\skB of [\d.]+\skB", text)
    assert (slow_server.read_line(), slow_server.ask("")) == ("stalled", "released")
    wait_until(lambda: os.path.exists(f"{directory}/cache/{build_id(program)}/debuginfo"))
    slow_server.close()
    assert dumped(*dump) == CHAIN


def test_a_download_of_another_build_is_refused(inside, program, directory, start, serve):
    other = build_chain(directory / "other", "-DREBUILT")
    liar = start(*inside, sys.executable, SOURCES / "slow_server.py", PORT, build_id(program),
                 other)
    assert liar.ask("") == "released"
    view = View(serve("--debuginfod", URL, prefix=inside).connect(), start(program).pid)
    assert wait_until(lambda: view.chain() == NAMELESS and "build-id differs" in view.faults())
