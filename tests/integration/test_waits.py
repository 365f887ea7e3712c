"""What threads wait for, deadlocks, and threads that are grouped by their stacks."""

import os
import signal
from pathlib import Path

import pytest
from harness import (STACKD, dump, functions, run, task_status, thread_named, thread_states,
                     wait_until)

BUILDS = ["", "-m32", "-static -s", "-m32 -static -s"]
KINDS = ["normal", "recursive", "errorcheck", "adaptive", "shared", "robust", "rwlock", "inherit",
         "robust-inherit"]
NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def settle(pid):
    """Until no thread has run for a whole look at them all."""
    def switches():
        return task_status(pid, "voluntary_ctxt_switches")

    def is_still():
        before = switches()
        return set(thread_states(pid).values()) == {"S"} and before == switches()

    wait_until(is_still, "every thread to block")
    return pid


@pytest.fixture
def locks(build, start):
    """Starts the program. Gives its pid, and a function from a lock's number to its address."""
    def start_locks(*arguments, flags="", prefix=()):
        program = start(*prefix, build("waits/locks.c", *flags.split()), *arguments)
        mutexes, rwlocks, mutex_size, rwlock_size = (int(word, 0)
                                                     for word in program.read_line().split())
        first, size = (rwlocks, rwlock_size) if "rwlock" in arguments else (mutexes, mutex_size)
        pid = children(program.pid)[0] if prefix else program.pid
        return settle(pid), lambda number: hex(first + number * size)

    return start_locks


def waits(stacks):
    return {thread["name"]: thread.get("waitsFor") for thread in stacks["threads"]}


def tids(stacks, *names):
    return [thread_named(stacks, name)["tid"] for name in names]


def from_lowest(threads, addresses):
    """Ids can wrap around, so the first thread to start need not have the lowest."""
    first = threads.index(min(threads))
    return {"threads": threads[first:] + threads[:first],
            "locks": addresses[first:] + addresses[:first]}


def assert_cycle(stacks, address, count):
    threads = tids(stacks, *(f"t{i}" for i in range(count)))
    assert stacks["deadlocks"] == [
        from_lowest(threads, [address((i + 1) % count) for i in range(count)])]


@pytest.mark.parametrize("flags", ["", "-m32"])
@pytest.mark.parametrize("inside", [False, True])
def test_each_call_has_its_subject(client, build, start, directory, flags, inside):
    program = start(*NAMESPACE * inside, build("waits/subjects.c", *flags.split()), directory)
    server, own, datagram = (f"127.0.0.1:{port}" for port in program.read_line().split())
    pid = settle(children(program.pid)[0] if inside else program.pid)

    def file(number, **more):
        return {"fd": number, "path": os.readlink(f"/proc/{pid}/fd/{number}"), **more}

    pipe, listener = file(100), file(101, protocol="tcp", local=server)
    connected = file(102, protocol="tcp", local=own, peer=server)
    first, second = children(pid)
    expected = {
        "reads": ("read", [pipe]),
        "accepts": ("accept", [listener]),
        "receives": ("recv", [connected]),
        "accepts_unix": ("accept", [file(103, protocol="unix", local="a socket")]),
        "datagrams": ("recv", [file(106, protocol="udp", local=datagram)]),
        "locks": ("flock", [{"fd": 104, "path": str(directory / "lock")}]),
        "opens": ("openat", [{"path": 'a "fifo"\n'}]),
        "polls": ("poll", [pipe, connected]),
        "selects": ("select", [pipe, listener]),
        "epolls": ("epoll_wait", [file(105)]),
        "one_child": ("wait", [second]),
        "any_child": ("wait", [first, second]),
        "child_by_id": ("waitid", [first]),
        "sleeps": ("nanosleep", None),
    }
    before = task_status(pid, "voluntary_ctxt_switches")
    for _ in range(3):
        found = waits(client.call("stacks", pid=pid))
        for name, (call, subject) in expected.items():
            assert call in found[name]["syscall"]
            assert found[name].get("files", found[name].get("children")) == subject, name
    assert task_status(pid, "voluntary_ctxt_switches") == before
    text = run(STACKD, "dump", pid)
    assert f" on tcp {own} -> {server} (fd 102)\n" in text
    assert f" for any of the children {first}, {second}\n" in text
    assert 'waits in openat on a "fifo"\\u000a\n' in text


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_cycle_of_each_kind_of_lock_is_a_deadlock(client, locks, flags, kind):
    if "inherit" in kind and "-static" in flags:
        flags = flags.removesuffix(" -s")
    pid, address = locks("cycle", kind, 3, flags=flags)
    for _ in range(2):
        stacks = client.call("stacks", pid=pid)
        assert_cycle(stacks, address, 3)
        assert waits(stacks)["t0"]["kind"] == ("rwlock" if kind == "rwlock" else "mutex")


@pytest.mark.parametrize("flags", ["", "-m32"])
@pytest.mark.parametrize("kind", ["normal", "robust", "inherit"])
def test_a_thread_can_deadlock_on_itself(locks, kind, flags):
    pid, address = locks("cycle", kind, 1, flags=flags)
    assert_cycle(dump(pid), address, 1)
    assert_cycle(dump(pid, "--max-frames", 1), address, 1)
    assert f"mutex {address(0)} (mutexes), which it holds itself" in run(STACKD, "dump", pid)


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("prefix", [(), NAMESPACE])
def test_a_join_can_close_a_cycle(client, locks, flags, prefix):
    pid, address = locks("join", flags=flags, prefix=prefix)
    stacks = client.call("stacks", pid=pid)
    joiner, joined = tids(stacks, "joiner", "joined")
    assert stacks["deadlocks"] == [{"threads": sorted([joiner, joined]), "locks": [address(0)]}]
    assert waits(stacks)["joiner"]["thread"] == joined
    assert client.call("frames", pid=pid, tid=joined)["waitsFor"]["holder"] == joiner


@pytest.mark.parametrize("kind", ["normal", "robust", "inherit", "rwlock"])
def test_holders_in_a_pid_namespace_have_the_ids_that_we_see(locks, kind):
    pid, address = locks("cycle", kind, 2, prefix=NAMESPACE)
    assert_cycle(dump(pid), address, 2)


@pytest.mark.parametrize("options", [{"consistent": True}, {"registers": True}, {"count": 0}])
def test_a_deadlock_shows_however_the_threads_are_taken(client, locks, options):
    pid, address = locks("cycle", "normal", 2)
    target = client.attach(pid)
    assert_cycle(client.call("stacks", target=target, **options), address, 2)
    settle(pid)
    client.call("pause", target=target)
    assert_cycle(client.call("stacks", target=target, **options), address, 2)
    client.call("resume", target=target)
    settle(pid)
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: set(thread_states(pid).values()) == {"T"})
    assert_cycle(client.call("stacks", target=target, **options), address, 2)


def test_the_text_starts_with_the_deadlock(build, start):
    pid = settle(start(build("waits/transfer.cpp", compiler="g++")).pid)
    one, other = dump(pid)["deadlocks"][0]["threads"]
    lines = run(STACKD, "dump", pid).splitlines()
    assert lines[2] == "Deadlock of 2 threads:"
    assert lines[3].startswith(f'  Thread {one} "transfer" waits for mutex 0x')
    assert {line.partition(" (")[2].partition(")")[0] for line in lines[3:5]} == {
        "bank::checking", "bank::savings"}
    assert lines[3].endswith(f", held by thread {other}")
    assert any(line.startswith("  waits to join thread ") for line in lines)


def test_a_cycle_that_a_timeout_will_break_is_no_deadlock(locks):
    stacks = dump(locks("timed")[0])
    assert "deadlocks" not in stacks
    assert waits(stacks)["t0"]["timed"]
    assert [waits(stacks)[name]["holder"] for name in ("t0", "t1")] == tids(stacks, "t1", "t0")


def test_a_wait_that_the_kernel_has_restarted_keeps_its_subject(client, build, start, directory):
    pid = settle(start(build("waits/subjects.c"), directory).pid)
    target = client.attach(pid)
    before = waits(client.call("stacks", target=target))
    client.call("pause", target=target)
    client.call("resume", target=target)
    settle(pid)
    for _ in range(2):
        after = waits(client.call("stacks", target=target))
        assert after["polls"] == before["polls"] and after["polls"]["files"]
        assert after["sleeps"] == {"syscall": "restart_syscall"}


def test_a_timed_lock_keeps_its_holder_after_a_stop(client, locks):
    pid, _ = locks("timed")
    target = client.attach(pid)
    before = waits(client.call("stacks", target=target))
    client.call("pause", target=target)
    client.call("resume", target=target)
    after = client.call("stacks", pid=settle(pid))
    assert waits(after) == before and "deadlocks" not in after


@pytest.mark.parametrize("flags", BUILDS)
def test_waits_that_only_look_like_deadlocks_are_not(locks, flags):
    pid, address = locks("innocent", flags=flags)
    stacks = dump(pid)
    found = waits(stacks)
    assert "deadlocks" not in stacks
    assert (found["queued"]["address"], found["queued"]["holder"]) == (address(0), pid)
    assert found["orphan"]["abandoned"]
    assert [(found[name]["kind"], found[name].get("holder"))
            for name in ("orphan", "writer", "semaphore", "lookalike")] == [
        ("mutex", None), ("rwlock", None), ("futex", None), ("futex", None)]


def test_a_new_holder_shows_although_the_waiter_has_not_run(client, build, start):
    program = start(build("waits/locks.c"), "handover")
    target = client.attach(settle(program.pid))
    for _ in range(2):
        found = waits(client.call("stacks", target=target))
        assert found["first"]["holder"] == found["second"]["holder"] == program.pid
    assert program.ask("unlock") == "taken"
    settle(program.pid)
    stacks = client.call("stacks", target=target)
    (waiter,) = [name for name, wait in waits(stacks).items() if "holder" in wait]
    (winner,) = {"first", "second"} - {waiter}
    assert [waits(stacks)[waiter]["holder"]] == tids(stacks, winner)


def test_a_thousand_walks_under_heavy_contention_find_no_deadlock(client, build, start):
    target = client.attach(start(build("waits/locks.c"), "contend", 8).pid)
    held = 0
    for _ in range(1000):
        stacks = client.call("stacks", target=target, symbols="none", count=1)
        assert "deadlocks" not in stacks
        holders = {thread["tid"]: thread.get("waitsFor", {}).get("holder")
                   for thread in stacks["threads"]}
        assert all(tid != holder for tid, holder in holders.items())
        held += sum(map(bool, holders.values()))
    assert held > 100


def test_group_merges_threads_with_one_stack_and_keeps_what_each_waits_for(client, locks):
    pid = locks("cycle", "normal", 4)[0]
    plain = client.call("stacks", pid=pid)
    grouped = client.call("stacks", pid=pid, group=True)
    assert grouped == dump(pid, "--group")
    assert grouped["deadlocks"] == plain["deadlocks"]
    assert sorted(len(entry["tids"]) for entry in grouped["threads"]) == [1, 4]
    by_tid = {thread["tid"]: thread for thread in plain["threads"]}
    for entry in grouped["threads"]:
        members = [entry, *entry.get("others", [])]
        assert [member["tid"] for member in members] == entry["tids"]
        assert entry["frames"] == by_tid[entry["tid"]]["frames"]
        for member in members:
            assert member["waitsFor"] == by_tid[member["tid"]]["waitsFor"]
            assert functions(entry) == functions(by_tid[member["tid"]])
    assert run(STACKD, "dump", "--group", pid) == run(STACKD, "dump", pid)


def test_group_goes_by_the_frames_that_are_shown(client, locks):
    pid = locks("innocent")[0]
    stacks = client.call("stacks", pid=pid, group=True)
    assert sorted(tids(client.call("stacks", pid=pid), "queued", "orphan")) in [
        entry["tids"] for entry in stacks["threads"]]
    assert len(client.call("stacks", pid=pid, group=True, count=0)["threads"]) == 1
