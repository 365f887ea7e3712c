"""`dump` and `call`, as a person at a terminal meets them."""

import itertools
import json
import os
import pty
import re
import socket
import subprocess

import pytest
from harness import STACKD, dump, run, thread_states, wait_until

COLOUR = re.compile(r"\x1b\[\d+m")


def text(program, *arguments):
    return run(STACKD, "dump", *arguments, program.wait_until_blocked().pid)


def stackd(*arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([STACKD, *map(str, arguments)], stderr=subprocess.PIPE, text=True,
                          **options)


def text_on_terminal(program, **environment):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        stackd("dump", program.pid, stdout=theirs, check=True,
               env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment)
        os.write(theirs, b"\0")
        os.close(theirs)
        output = b""
        while not output.endswith(b"\0"):
            output += terminal.read(4096)
    return output[:-1].decode().replace("\r\n", "\n")


def test_frames_are_aligned_and_say_what_the_json_says(start, build):
    program = start(build("calls.c"))
    title, _, heading, wait, *lines = text(program).splitlines()
    assert wait == "  waits in pause"
    assert title == f'Process {program.pid} "calls" (x86_64), 1 thread'
    assert heading == f'Thread {program.pid} "calls" (sleeping)'
    assert [line.split() for line in lines] == [
        [f"#{number}", "(inlined)" if frame.get("inline") else frame["pc"], frame["module"],
         frame["function"],
         f"{frame['file']}:{frame['line']}" if "file" in frame else f"+{frame['offset']}"]
        for number, frame in enumerate(dump(program.pid)["threads"][0]["frames"])]
    assert len({tuple(word.start() for word in re.finditer(r"\S+", line)) for line in lines}) == 1


def test_identical_stacks_are_shown_once_with_their_threads(start, build):
    program = start(build("witness.c"), "epoll", "sigwait", "epoll", "epoll-hour")
    output = text(program)
    alike = [thread for thread in dump(program.pid)["threads"] if "epoll" in thread["name"]]
    names = [", ".join(str(thread["tid"]) for thread in run_of_name) + f' "{name}"'
             for name, run_of_name in itertools.groupby(alike, lambda thread: thread["name"])]
    assert f'\n3 threads (sleeping): {", ".join(names)}\n' in output
    assert output.count("wait_for_events") == 1 and "(x86_64), 5 threads\n" in output


def test_recursion_is_folded_and_frames_keep_their_numbers(start, build):
    program = start(build("calls.c"), 1000)
    output = text(program)
    fold = re.search(r"#(\d+)-#(\d+) repeat (\d+) more times", output)
    first, last, times = map(int, fold.groups())
    frames = dump(program.pid)["threads"][0]["frames"]
    assert last == first + 1 and len(output.splitlines()) < 25
    assert len(re.findall(r"^  #", output, re.MULTILINE)) + 2 * times == len(frames)
    assert re.search(rf"#{len(frames) - 1} .* _start", output)


def test_guessed_frames_and_signal_frames_are_marked(start, build):
    guessed = text(start(build("calls.c", "-O0", "-g0", "-fno-asynchronous-unwind-tables")))
    assert re.search(r" outer .*\[guessed: \w+]\n", guessed)
    assert not re.search(r" inner .*guessed", guessed)
    assert text(start(build("handlers.c"), "same")).count("[signal]\n") == 2


def test_a_line_says_why_a_stack_ended_early(start, build):
    assert text(start(build("calls.c")), "--max-frames", 2).endswith("past the limit\n")
    assert text(start(build("false_tables.c"), "cycle")).endswith("would repeat an earlier one\n")
    leaderless = start(build("states.c"), "leaderless")
    wait_until(lambda: thread_states(leaderless.pid)[leaderless.pid] == "Z")
    assert "(exited)\n  ... no stack: the thread has exited\n" in text(leaderless)


def test_colour_is_for_terminals_only(start, build):
    program = start(build("calls.c"))
    plain = text(program)
    coloured = text_on_terminal(program)
    assert "\x1b" not in plain and "\x1b[33mmiddle\x1b[0m" in coloured
    assert COLOUR.sub("", coloured) == plain
    assert text_on_terminal(program, NO_COLOR="1") == plain
    assert text_on_terminal(program, TERM="dumb") == plain


@pytest.mark.parametrize("name, shown", [
    ("\x1b[2J\x07\r\n", r"\u001b[2J\u0007\u000d\u000a"),
    ("\u009b\u202e", r"\u009b\u202e"),
    ('],"end":,{"pc":', '],"end":,{"pc":'),
], ids=["escapes", "unicode controls", "JSON"])
def test_a_name_cannot_drive_the_terminal(start, build, directory, name, shown):
    (directory / name).write_bytes(build("calls.c").read_bytes())
    (directory / name).chmod(0o755)
    output = text(start(directory / name))
    assert f'"{shown}" (x86_64), 1 thread\n' in output and f"  {shown}  middle" in output
    assert output.replace("\n", "").isprintable()


def test_dump_through_a_server_equals_dump_alone(start, build, server):
    program = start(build("parked.c"), 4, 5)
    assert text(program, "--server", server.address) == text(program)


def test_one_missing_process_does_not_cost_the_others(start, build):
    pid = start(build("calls.c")).pid
    done = stackd("dump", "--json", 2 ** 31 - 1, pid)
    missing, found = json.loads(done.stdout)["processes"]
    assert (missing["error"]["data"]["kind"], found["pid"]) == ("noSuchProcess", pid)
    assert (done.returncode, done.stderr) == (1, "stackd: there is no process 2147483647\n")


def test_call_prints_the_result_or_the_error(start, build, server, client):
    pid = start(build("calls.c")).wait_until_blocked().pid
    done = stackd("call", "--server", server.address, "stacks", json.dumps({"pid": pid}))
    assert json.loads(done.stdout) == client.call("stacks", pid=pid)
    done = stackd("call", "--server", server.address, "stack")
    assert (done.returncode, done.stdout) == (1, "") and 'no method "stack"' in done.stderr
    done = stackd("call", "--server", f"{server.address}.not", "hello")
    assert done.returncode == 1 and "Start a server" in done.stderr


@pytest.mark.parametrize("arguments", [
    "", "dumb", "dump", "dump 12x", "dump --symbols all 1", "dump --max-frames 0 1", "call",
    "call hello [", "serve --listen 1234", "serve --stdio --listen unix:x", "help dumb",
    "dump --remote unix:x --stub-timeout 0"])
def test_wrong_usage_exits_with_2(arguments):
    done = stackd(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "") and done.stderr


def test_output_that_cannot_be_written_is_a_failure(start, build):
    with open("/dev/full", "w") as full:
        done = stackd("dump", start(build("calls.c")).pid, stdout=full)
    assert done.returncode == 1 and "cannot write" in done.stderr


@pytest.mark.parametrize("arguments", ["help dump", "--help dump", "dump -h"])
def test_help_can_be_asked_for_in_the_usual_ways(arguments):
    assert run(STACKD, *arguments.split()) == run(STACKD, "dump", "--help")


def test_an_address_may_be_in_capitals(start, build, server):
    program = start(build("calls.c"))
    assert text(program, "--tree", "--server", f"UNIX:{server.path}") == text(program)


def test_a_stub_is_sought_from_here_and_may_get_part_of_a_second(server, directory):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(directory / "stub"))
        silent.listen()
        done = stackd("dump", "--server", server.address, "--remote", "UNIX:stub",
                      "--stub-timeout", "0.05", cwd=directory)
    assert done.returncode == 1 and "within 0.05 s" in done.stderr
