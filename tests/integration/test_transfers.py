"""A stop cuts a large write short, so a thread that may be in one is taken in some other way."""

import json

import pytest
from harness import BUILD, functions, task_status, thread_named, wait_until


@pytest.fixture
def witness(start, build):
    return lambda role: start(build("witness.c"), role)


def seen(program):
    return json.loads(program.ask(""))


@pytest.fixture(params=["with perf events", "without"])
def any_client(request, serve):
    is_refused = request.param == "without"
    return serve(prefix=[BUILD / "tests" / "without_perf"] * is_refused).connect()


@pytest.mark.parametrize("role", ["pipe", "socket", "waitall"])
def test_a_blocked_transfer_is_not_cut_short_for_more_registers(witness, client, role):
    program = witness(role).wait_until_blocked()
    thread = thread_named(client.call("stacks", pid=program.pid, registers=True), role)
    assert thread["end"] == {"reason": "outermost"}
    assert seen(program.wait_until_blocked())["interruptions"] == 0


@pytest.mark.parametrize("role", ["pipe-stream", "socket-stream"])
def test_a_transfer_that_is_running_at_the_first_look_is_not_cut_short(witness, any_client, role):
    program = witness(role)
    wait_until(lambda: seen(program)["laps"] > 100)
    threads = []
    for _ in range(20):
        target = any_client.attach(program.pid)
        threads.append(thread_named(any_client.call("stacks", target=target), role))
        any_client.call("detach", target=target)
    # One that shares our processor may never be caught blocked, and is then left alone.
    taken = [thread for thread in threads if thread["end"]["reason"] != "unavailable"]
    assert len(taken) > 10 and all("stream" in functions(thread) for thread in taken)
    assert seen(program)["interruptions"] == 0


def test_a_threads_first_write_is_not_cut_short(witness, client):
    for _ in range(3):
        program = witness("result")
        # By then it has lately blocked, or has been in the kernel for long enough to show.
        wait_until(lambda: seen(program)["drained"] > 1 << 27)
        stacks = client.call("stacks", pid=program.pid)
        assert "write_result" in functions(thread_named(stacks, "result"))
        assert seen(program)["interruptions"] == 0
        program.process.kill()


def test_a_thread_that_seldom_writes_can_be_watched_closely(witness, client):
    program = witness("seldom")
    wait_until(lambda: seen(program)["laps"])

    def has_seen_enough():
        for _ in range(20):
            stacks = client.call("stacks", pid=program.pid)
            assert "write_seldom" in functions(thread_named(stacks, "seldom"))
        return seen(program)["laps"] > 50

    wait_until(has_seen_enough)
    assert seen(program)["interruptions"] == 0


@pytest.mark.parametrize("role, depth, is_stopped", [("wrote", 3, False), ("wrote-deep", 41, True)])
def test_a_running_writer_is_stopped_only_if_its_stack_is_too_deep_for_perf_events(
        witness, client, role, depth, is_stopped):
    program = witness(role)
    wait_until(lambda: seen(program)["laps"])

    def look(**options):
        return thread_named(client.call("stacks", pid=program.pid, registers=True, **options), role)

    def sleeps():
        return int(task_status(program.pid, "voluntary_ctxt_switches")[stopped["tid"]])

    stopped = look(consistent=True)
    assert functions(stopped).count("spin_below") == depth
    earlier_sleeps = sleeps()
    for _ in range(5):
        thread = look()
        assert (thread["state"], thread["end"]) == ("running", {"reason": "outermost"})
        assert functions(thread) == functions(stopped)
        assert [frame["sp"] for frame in thread["frames"]] == [
            frame["sp"] for frame in stopped["frames"]]
        assert thread["frames"][0]["registers"].keys() == stopped["frames"][0]["registers"].keys()
    assert (sleeps() > earlier_sleeps) == is_stopped


def test_a_thread_that_has_left_its_transfer_for_good_is_still_taken(witness, any_client):
    program = witness("pipe-spinner").wait_until_blocked()
    target = any_client.attach(program.pid)
    thread = thread_named(any_client.call("stacks", target=target), "pipe-spinner")
    assert thread["state"] == "sleeping"
    any_client.call("pause", target=target)  # This ends the write.
    any_client.call("resume", target=target)
    wait_until(lambda: seen(program)["laps"])
    thread = thread_named(any_client.call("stacks", target=target), "pipe-spinner")
    assert (thread["state"], thread["end"]) == ("running", {"reason": "outermost"})
