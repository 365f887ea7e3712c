"""Nothing that a client, a target or a file does may crash the server, stall other clients or leave
a target stopped. The server's clean exit is checked after each test."""

import itertools
import os
import resource
import shutil
import signal
import threading
from pathlib import Path

import pytest
from harness import (PATIENCE, STACKD, RpcError, Server, functions, thread_states,
                     wait_until)
from naming import (CHAIN, build_chain, build_chain_with_library, build_library,
                    split_off_debug_file, with_mount)
from strain import is_free, is_sanitized, request, silent_stub, status_number


@pytest.fixture
def pid(start, build):
    return start(build("parked.c"), 3, 2).wait_until_blocked().pid


@pytest.mark.parametrize("catch", [False, True])
def test_a_process_that_forks_amid_requests_loses_no_child(start, build, client, catch):
    program = start(build("forking.c"))
    target = client.attach(program.pid, catch=catch)
    for walk in range(200):
        assert client.call("stacks", target=target, symbols="none",
                           consistent=walk % 2 == 0)["threads"]
        if walk % 10 == 0:
            client.call("pause", target=target)
            client.call("resume", target=target)
    assert program.ask("") == "0"
    client.call("detach", target=target)
    assert is_free(program.pid) and program.ask("") == "0"


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_handle_never_leads_to_a_later_process_with_its_pid(start, build, client, is_paused):
    launcher, later = build("with_pid.c"), build("calls.c")
    first = start(build("parked.c"), 0, 1)
    target = client.attach(first.pid)
    client.call("stacks", pid=first.pid, symbols="none")
    if is_paused:
        client.call("pause", target=target)
    first.close()
    start(launcher, first.pid, later)
    for method, parameters in [("stacks", {}), ("threads", {}), ("pause", {}), ("resume", {}),
                               ("readMemory", {"address": 4096, "length": 1})]:
        with pytest.raises(RpcError, match="has exited"):
            client.call(method, target=target, **parameters)
    assert is_free(first.pid)
    assert "inner" in functions(client.call("stacks", pid=first.pid)["threads"][0])
    successor = client.attach(first.pid)
    assert client.call("wait", target=successor, timeoutMs=0) == {"state": "running"}
    client.call("pause", target=successor)
    client.call("detach", target=target)
    assert thread_states(first.pid) == {first.pid: "t"}
    client.call("detach", target=successor)
    assert is_free(first.pid)


@pytest.mark.parametrize("is_debug_file", [False, True], ids=["library", "debug file"])
def test_a_file_that_is_cut_and_rewritten_amid_requests(directory, look, is_debug_file):
    if is_debug_file:
        program = build_chain(directory)
        victim = split_off_debug_file(program, directory / "chain.debug", link=True)
    else:
        program, victim = build_chain_with_library(directory), directory / "libchain.so"
    whole = victim.read_bytes()
    other = build_library(directory / "other", "-DREBUILT").read_bytes()
    view = look(program)
    assert view.chain() == CHAIN
    is_over = threading.Event()

    def rewrite():
        with victim.open("r+b", buffering=0) as file:
            for contents in itertools.cycle([whole[:4096], whole, other, whole, b"", whole]):
                os.pwrite(file.fileno(), contents, 0)
                file.truncate(len(contents))
                if contents is whole and is_over.is_set():
                    return

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for _ in range(500):
            assert view.stacks()["threads"][0]["frames"][0]["module"] == "libc.so.6"
    finally:
        is_over.set()
        writer.join()
    os.utime(victim, (1, 1))  # The clock of file times may be too coarse to show the last write.
    wait_until(lambda: view.chain() == CHAIN, "the names to come back")


def test_half_a_message_and_a_hang_up_end_a_pause(client, pid):
    client.call("pause", target=client.attach(pid))
    client.socket.sendall(b'{"jsonrpc": "2.0", "meth')
    client.close()
    wait_until(lambda: is_free(pid), "the pause to end")


def test_a_client_that_vanishes_while_it_is_not_being_read_leaves_no_pause(client, pid, directory):
    client.call("pause", target=client.attach(pid))
    with silent_stub(directory / "stub") as stub:
        client.send([request("attach", remote=f"unix:{directory}/stub", stubTimeoutMs=600_000)]
                    + [request("threads", target=2)] * 100)
        with stub.accept()[0]:
            client.close()
            wait_until(lambda: is_free(pid), "the pause to end")


def test_a_server_with_no_descriptors_left_recovers(serve, pid):
    """The limit falls behind the server's back, so its reserve is of no help."""
    expected = serve().connect().call("stacks", pid=pid)
    for spare in range(12):
        with serve() as server:
            client = server.connect()
            client.call("hello")
            own = server.process.pid
            limits = resource.prlimit(own, resource.RLIMIT_NOFILE)
            count = len(os.listdir(f"/proc/{own}/fd"))
            resource.prlimit(own, resource.RLIMIT_NOFILE, (count + spare, limits[1]))
            client.send([request("attach", pid=pid), request("pause", target=1),
                         request("stacks", target=1), request("detach", target=1)])
            kinds = {reply["error"]["data"]["kind"] for reply in client.receive()
                     if "error" in reply}
            assert kinds <= {"systemError", "unknownTarget", "limitExceeded"} and is_free(pid)
            resource.prlimit(own, resource.RLIMIT_NOFILE, limits)
            wait_until(lambda: set(thread_states(pid).values()) == {"S"})
            assert server.connect().call("stacks", pid=pid) == expected


def test_a_server_that_can_start_no_more_threads_still_ends_a_pause(
        start, build, directory, cleanup, monkeypatch):
    user = 60000 + os.getpid() % 4000  # The limit counts all of a user's threads.
    as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    shutil.chown(directory, user)
    monkeypatch.setattr("harness.STACKD", shutil.copy(STACKD, directory))
    pid = start(*as_user, build("calls.c")).pid
    server = cleanup.enter_context(Server(directory / "socket",
                                          prefix=["prlimit", "--nproc=24", *as_user]))
    holder, other = server.connect(), server.connect()
    holder.call("pause", target=holder.attach(pid))
    other.send([request("attach", pid=pid)] * 100)
    assert all("result" in reply for reply in other.receive())
    hog = start("prlimit", "--nproc=24", *as_user, "/usr/bin/python3", "-uc", """if True:
        import threading
        try:
            while True:
                threading.Thread(target=threading.Event().wait).start()
        except RuntimeError:
            input("ready\\n")""")
    other.send([request("threads", target=target) for target in range(1, 101)])
    assert all("result" in reply for reply in other.receive())
    holder.close()
    wait_until(lambda: is_free(pid), "the pause to end")
    hog.close()


def test_a_trickle_of_requests_keeps_no_threads_of_a_burst(server, client, directory, pid):
    with silent_stub(directory / "stub") as stub:
        client.send([request("attach", remote=f"unix:{directory}/stub")] * 64)
        links = [stub.accept()[0] for _ in range(64)]
    for link in links:
        link.close()
    assert len(client.receive()) == 64
    wait_until(lambda: client.call("threads", pid=pid)
               and status_number(server.process.pid, "Threads") < 8, "idle threads to end")


def test_large_replies_share_their_memory_and_give_it_back(start, build, server, client):
    def page_faults():
        return int(Path(f"/proc/{own}/stat").read_text().split()[9])

    def ask_for_all():
        client.send(request("stacks", target=target))
        return client.input.readline()

    own = server.process.pid
    target = client.attach(start(build("parked.c"), 1, 100_000).wait_until_blocked().pid)
    client.call("stacks", target=target, count=10)
    before_kb = status_number(own, "RssAnon")
    reply = ask_for_all()
    costs = []
    for _ in range(3):
        earlier = page_faults()
        assert ask_for_all() == reply
        costs.append(page_faults() - earlier)
    assert client.call("hello", token="x" * (15 << 20))
    client.call("detach", target=target)
    if not is_sanitized():
        assert len(reply) > 32 << 20 and min(costs) < len(reply) / 4096 / 10
        wait_until(lambda: status_number(own, "RssAnon") < before_kb + (8 << 10), "memory to go")


def test_a_server_leaves_its_successors_socket_alone(server, cleanup):
    server.path.unlink()
    successor = cleanup.enter_context(Server(server.path))
    server.close()
    assert successor.connect().call("hello")


def test_sigterm_lets_go_of_every_kind_of_hold(start, build, server, client):
    paused, caught, awaited = [start(build("eventful.c")) for _ in range(3)]
    client.call("pause", target=client.attach(paused.pid))
    client.attach(caught.pid, catch=True)
    target = client.attach(awaited.pid)
    client.send(request("wait", 2, target=target))
    client.send(request("wait", 3, target=target, function="absent"))
    client.call("threads", target=target)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.communicate(timeout=PATIENCE)[1] == "" and server.process.returncode == 0
    assert all(is_free(each.pid) and each.ask("") == "0" for each in (paused, caught, awaited))


def test_a_host_look_up_ends_with_the_stub_timeout(network, serve, directory):
    os.mkfifo(directory / "hosts")
    (directory / "nsswitch.conf").write_text("hosts: files\n")
    prefix = [*network.prefix, *with_mount(directory / "hosts", "/etc/hosts"),
              *with_mount(directory / "nsswitch.conf", "/etc/nsswitch.conf")]
    client = serve(prefix=prefix).connect()
    with pytest.raises(RpcError, match="localhost: the resolver did not answer"):
        client.call("attach", remote="localhost:1", stubTimeoutMs=100)
    with pytest.raises(RpcError, match="Connection refused"):
        client.call("attach", remote="127.0.0.1:1")
