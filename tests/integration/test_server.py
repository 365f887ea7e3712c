"""Sockets, access, many clients, and the end."""

import json
import os
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import (PATIENCE, STACKD, RpcError, functions, oldest_first, run, thread_states,
                     wait_until)

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def failure_of(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.fixture
def public_stackd(directory):
    return shutil.copy(STACKD, directory)


def test_the_socket_is_private_whatever_the_umask(serve):
    assert stat.S_IMODE(serve(umask=0).path.stat().st_mode) == 0o600


def test_another_user_is_refused_even_through_an_open_socket(server, public_stackd):
    server.path.chmod(0o666)
    message = failure_of(*AS_NOBODY, public_stackd, "call", "--server", server.address, "hello")
    assert f"answers only uid {os.geteuid()}" in message


def test_another_users_process_is_refused_with_the_remedy(start, build, public_stackd):
    message = failure_of(*AS_NOBODY, public_stackd, "dump", start(build("calls.c")).pid)
    assert f"another user (uid {os.geteuid()}; stackd has uid 65534)" in message


def test_root_without_the_capability_is_told_so(start, build):
    pid = start(build("states.c"), "undumpable").pid
    message = failure_of(*NO_CAPABILITIES, STACKD, "dump", pid)
    assert "lacks the capability CAP_SYS_PTRACE" in message


def test_an_ordinary_user_can_dump_a_running_program_of_its_own(start, build, public_stackd):
    pid = start(*AS_NOBODY, build("witness.c"), "spinner").pid
    wait_until(lambda: " spin " in run(*AS_NOBODY, public_stackd, "dump", pid), "the spinner")


def test_an_undumpable_process_is_refused_even_to_its_owner(start, build, public_stackd):
    pid = start(*AS_NOBODY, build("states.c"), "undumpable").pid
    assert "not dumpable" in failure_of(*AS_NOBODY, public_stackd, "dump", pid)


def test_a_server_reads_itself_but_will_not_pause_itself(server, client):
    target = client.attach(server.process.pid)
    with pytest.raises(RpcError, match="stackd itself"):
        client.call("pause", target=target)
    assert "main" in functions(oldest_first(client.call("stacks", target=target))[0])


def test_call_finds_the_default_socket(start, directory):
    environment = os.environ | {"XDG_RUNTIME_DIR": str(directory)}
    start(STACKD, "serve", env=environment, stderr=subprocess.STDOUT,
          ready=f"listening on unix:{directory}/stackd.sock")
    assert json.loads(run(STACKD, "call", "hello", env=environment))["name"] == "stackd"


def test_only_a_dead_servers_socket_is_replaced(server, start, directory):
    assert "already listening" in failure_of(STACKD, "serve", "--listen", server.address)
    (directory / "file").write_text("precious")
    assert "not a socket" in failure_of(STACKD, "serve", "--listen", f"unix:{directory}/file")
    server.kill()
    start(STACKD, "serve", "--listen", server.address, stderr=subprocess.STDOUT,
          ready=f"listening on {server.address}")
    assert server.connect().call("hello")


def test_a_handle_belongs_to_its_connection(start, build, server):
    owner, other = server.connect(), server.connect()
    target = owner.attach(start(build("calls.c")).pid)
    with pytest.raises(RpcError, match="no target 1"):
        other.call("threads", target=target)
    owner.close()
    wait_until(lambda: other.call("stats")["targets"] == 0, "the target to be released")


def test_many_clients_and_targets_get_their_own_answers(start, build, serve):
    server = serve("--cache-size", 1)
    pids = [start(build("parked.c"), count, 10).wait_until_blocked().pid for count in (1, 2, 3, 4)]
    expected = {pid: server.connect().call("stacks", pid=pid, symbols="names") for pid in pids}

    def converse(client):
        return all(client.call("stacks", pid=pid, symbols="names") == expected[pid]
                   for pid in pids * 5)

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(converse, [server.connect() for _ in range(12)]))


def test_a_client_that_does_not_read_or_finish_stalls_nobody(start, build, server, client):
    pid = start(build("parked.c"), 64, 30).pid
    server.connect().socket.sendall(b'{"jsonrpc": "2.0", "meth')
    deaf = server.connect()
    request = b'{"jsonrpc": "2.0", "id": %d, "method": "stacks", "params": {"pid": %d}}\n'
    deaf.socket.sendall(b"".join(request % (number, pid) for number in range(200)))
    for _ in range(20):
        assert len(client.call("threads", pid=pid)["threads"]) == 65
    assert client.call("stats")["requests"] < 200  # The server has stopped listening to it.
    assert [deaf.input.readline()[:40].split(b",")[1] for _ in range(200)] == [
        b'"id":%d' % number for number in range(200)]


def test_a_target_that_will_not_stop_stalls_no_other(start, build, server, client):
    """A pause is retried for as long as another tracer has the thread."""
    stubborn, other = start(build("calls.c")), start(build("calls.c"))
    start("strace", "-qq", "-o", os.devnull, "-p", stubborn.pid, ready=None)
    wait_until(lambda: "TracerPid:\t0" not in Path(f"/proc/{stubborn.pid}/status").read_text())
    target = client.attach(stubborn.pid)
    for _ in range(50):
        client.send({"jsonrpc": "2.0", "id": 0, "method": "pause", "params": {"target": target}})
    client.send({"jsonrpc": "2.0", "id": 1, "method": "threads", "params": {"pid": other.pid}})
    assert any(client.receive()["id"] == 1 for _ in range(50))


def test_closed_connections_leave_no_descriptors(start, build, server):
    pid = start(build("parked.c"), 8, 3).pid
    descriptors = Path(f"/proc/{server.process.pid}/fd")
    server.connect().call("hello")
    count = len(list(descriptors.iterdir()))
    for _ in range(10):
        client = server.connect()
        for subject in [{"pid": pid}, {"target": client.attach(pid)}] * 3:
            client.call("stacks", symbols="none", **subject)
        client.close()
    wait_until(lambda: len(list(descriptors.iterdir())) == count, "descriptors to be closed")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=str)
def test_a_signal_ends_the_server_cleanly_amid_work(start, build, serve, number):
    server = serve(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    client = server.connect()
    pid = start(build("parked.c"), 8, 3).pid
    client.call("pause", target=client.attach(pid))
    for _ in range(50):
        client.send({"jsonrpc": "2.0", "id": 1, "method": "stacks", "params": {"target": 1}})
    server.process.send_signal(number)
    assert server.process.communicate(timeout=PATIENCE)[1] == ""
    assert server.process.returncode == 0 and not server.path.exists()
    assert "t" not in thread_states(pid).values()
