"""Both ways through ssh, with a real server in a network namespace."""

import json
import os
import re
import signal

import pytest
import stackd
from harness import STACKD, dump, functions, run, task_status, thread_states, wait_until


@pytest.fixture
def ssh(network, directory):
    """The command that logs in. It reads nobody's configuration or keys but its own."""
    key = directory / "key"
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    (directory / ".ssh").mkdir(0o700)
    key.with_suffix(".pub").rename(directory / ".ssh" / "authorized_keys")
    host_key = re.search("ssh-ed25519 .*", run("dropbearkey", "-t", "ed25519", "-f",
                                               directory / "host_key"))[0]
    (directory / "known").write_text(f"host {host_key}\n")
    (directory / "passwd").write_text(f"root:*:0:0::{directory}:/bin/sh\n")
    address, _ = network.listen(
        "unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/passwd; exec "$@"',
        directory / "passwd", "/usr/sbin/dropbear", "-F", "-E", "-s", "-P", directory / "pid",
        "-r", directory / "host_key", "-p", "127.0.0.1:{port}")
    return [*network.prefix, "ssh", "-F", "/dev/null", "-i", str(key), "-oBatchMode=yes",
            "-oIdentityAgent=none", f"-oUserKnownHostsFile={directory}/known",
            "-oHostKeyAlias=host", "-p", address.partition(":")[2], "127.0.0.1"]


def is_free(pid):
    return (set(task_status(pid, "TracerPid").values()) == {"0"}
            and not {"t", "T"} & set(thread_states(pid).values()))


def test_a_server_needs_no_set_up(ssh, start, build):
    pid = start(build("parked.c"), 4, 3).wait_until_blocked().pid
    with stackd.start([*ssh, STACKD]) as client:
        assert client.stacks(pid) == dump(pid)
        client.attach(pid).pause()
        assert not is_free(pid)
    wait_until(lambda: is_free(pid), "the pause to end")


def test_a_stub_is_reached_and_lets_go(ssh, launch, build):
    pid = launch(build("parked.c"), 4, 3).wait_until_blocked().pid
    expected = [functions(thread) for thread in dump(pid)["threads"]]
    found = json.loads(run(STACKD, "dump", "--json", "--remote",
                           f"| {' '.join(ssh)} gdbserver --once - --attach {pid}"))["processes"][0]
    assert [functions(thread) for thread in found["threads"]] == expected
    wait_until(lambda: is_free(pid), "gdbserver to let go")


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["the dump", "ssh too"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_stub_lets_go_however_the_dump_ends(ssh, network, launch, build, send, number):
    program = launch(build("eventful.c"))
    command = f"| {' '.join(ssh)} gdbserver --once - --attach {program.pid}"
    watcher = network.start("env", "--default-signal", STACKD, "dump", "--continue", "--remote",
                            command)
    wait_until(lambda: "0" not in task_status(program.pid, "TracerPid").values(), "gdbserver")
    assert program.ask("running again?") == "0"
    send(watcher.pid, number)
    wait_until(lambda: is_free(program.pid), "gdbserver to let go")
    assert program.ask("unharmed?") == "0"
