"""`run --listen`: a server that is the command's ancestor."""

import json
import os
import signal

import pytest
from harness import STACKD, Client, functions, thread_states, wait_until
from running import stackd_run


def test_the_command_can_ask_at_once_and_its_status_passes(directory):
    address = f"unix:{directory}/socket"
    done = stackd_run("--listen", address, "sh", "-c",
                      '"$0" dump --json --server "$1" $$; ls /proc/$$/fd >&2; exit 7', STACKD,
                      address)
    assert json.loads(done.stdout)["processes"][0]["name"] == "sh"
    assert done.returncode == 7 and "3" not in done.stderr.split()
    assert not (directory / "socket").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_command_that_is_killed_while_paused_ends_the_run(start, build, directory, cleanup,
                                                            number):
    run = start(STACKD, "run", "--listen", f"unix:{directory}/socket", "sh", "-c",
                'echo $$; exec "$0"', build("eventful.c"), ready=None)
    pid = int(run.read_line())
    assert run.read_line() == "ready"
    client = Client(directory / "socket")
    cleanup.callback(client.close)
    target = client.attach(pid)
    client.call("pause", target=target)
    assert "main" in functions(client.call("frames", target=target, tid=pid))
    assert set(thread_states(pid).values()) == {"t"}
    if number == signal.SIGKILL:
        os.kill(pid, number)
    else:
        run.process.send_signal(number)
        client.call("resume", target=target)
    assert wait_until(run.process.poll, "the run to end") == -number
    assert not (directory / "socket").exists()


def test_a_socket_that_cannot_be_made_stops_the_command_from_running(directory):
    for address, status in [(f"unix:{directory}/absent/socket", 125), ("tcp:localhost:0", 2)]:
        done = stackd_run("--listen", address, "echo", "ran")
        assert (done.returncode, done.stdout) == (status, "") and "listen" in done.stderr
