"""An editor's stop: pause, list the threads, and get the top frames of each, beside lldb-dap."""

import contextlib
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator

from harness import (PATIENCE, STACKD, Json, Program, Word, compile_program, newest_tid,
                     thread_states, wait_until)
from measure import require, resident_peak_kb

THREADS = 260
LEVELS = 20
PAGE = 1000
LATER_STOPS = 3
ADAPTERS: dict[str, list[Word]] = {"stackd dap": [STACKD, "dap"], "lldb-dap": ["lldb-dap-19"]}
TOTALS = ["the first stop", "a later stop", "from starting the adapter to the first stop's end"]


class Editor:
    """It asks one thing at a time, and parses every reply."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.process, self.requests, self.replies = process, process.stdin, process.stdout
        self.seq = 0
        self.events: set[str] = set()

    def receive(self) -> Json:
        length = int(self.replies.readline().partition(b":")[2])
        message = json.loads(self.replies.read(length + 2))
        if message["type"] == "event":
            self.events.add(message["event"])
        return message

    def ask(self, command: str, **arguments: Json) -> Json:
        self.seq += 1
        text = json.dumps({"seq": self.seq, "type": "request", "command": command,
                           "arguments": arguments}).encode()
        self.requests.write(b"Content-Length: %d\r\n\r\n%s" % (len(text), text))
        self.requests.flush()
        while (reply := self.receive()).get("request_seq") != self.seq:
            pass
        require(reply["success"], f"{command} failed: {reply.get('message')}")
        return reply.get("body")

    def stop(self, tid: int) -> dict[int, list[Json]]:
        self.events.clear()
        self.ask("pause", threadId=tid)
        while "stopped" not in self.events:
            self.receive()
        return {thread["id"]: self.ask("stackTrace", threadId=thread["id"], startFrame=0,
                                       levels=LEVELS)["stackFrames"]
                for thread in self.ask("threads")["threads"]}


@contextlib.contextmanager
def attached(command: list[Word], pid: int) -> Iterator[Editor]:
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=1 << 16) as process:
        try:
            editor = Editor(process)
            editor.ask("initialize", adapterID="bench", linesStartAt1=True, columnsStartAt1=True)
            editor.ask("attach", pid=pid)
            editor.ask("configurationDone")
            yield editor
            editor.ask("disconnect", terminateDebuggee=False)
            editor.requests.close()
            process.wait(PATIENCE)
        finally:
            process.kill()


def session(command: list[Word], program: Program) -> tuple[list[float], Json, int]:
    """Returns the times in TOTALS, the place of each frame, and the adapter's peak memory."""
    times = []
    program.wait_until_blocked()
    start = time.perf_counter()
    with attached(command, program.pid) as editor:
        attaching = time.perf_counter() - start
        for _ in range(1 + LATER_STOPS):
            wait_until_running(program)
            start = time.perf_counter()
            stacks = editor.stop(program.pid)
            times.append(time.perf_counter() - start)
            editor.ask("continue", threadId=program.pid)
        peak_kb = resident_peak_kb(editor.process.pid)
    places = {tid: [place(frame) for frame in frames] for tid, frames in stacks.items()}
    return [times[0], statistics.median(times[1:]), attaching + times[0]], places, peak_kb


def wait_until_running(program: Program) -> None:
    wait_until(lambda: set(thread_states(program.pid).values()) == {"S"}, "it to run again")


def place(frame: Json) -> Json:
    """lldb gives an inlined call's caller another address, and libc's functions other names."""
    is_ours = frame.get("source", {}).get("path", "").endswith("/parked.c")
    return frame["line"] if is_ours else int(frame["instructionPointerReference"], 16)


def deep_stack(parked: Path, rounds: int) -> None:
    with Program(parked, 1, 50000) as program, \
            attached(ADAPTERS["stackd dap"], program.pid) as editor:
        tid = newest_tid(program.pid)
        first_pages, wholes, pages = [], [], []
        for _ in range(rounds):
            wait_until_running(program)
            start = time.perf_counter()
            editor.stop(tid)
            first_pages.append(time.perf_counter() - start)
            count = len(editor.ask("stackTrace", threadId=tid)["stackFrames"])
            wholes.append(time.perf_counter() - start)
            editor.ask("continue", threadId=tid)
            editor.stop(tid)
            start = time.perf_counter()
            for first in range(LEVELS, count, PAGE):
                editor.ask("stackTrace", threadId=tid, startFrame=first, levels=PAGE)
            pages.append(time.perf_counter() - start)
            editor.ask("continue", threadId=tid)
    print(f"\nA stack of {count:,} frames, with stackd dap")
    for name, times in (("pause, and the first page", first_pages), ("and all the rest", wholes),
                        (f"or the rest in pages of {PAGE:,}", pages)):
        print(f"  {name:44} {statistics.median(times) * 1000:10.2f} ms")


def run(directory: Path, rounds: int) -> None:
    parked = compile_program("parked.c", directory / "parked")
    with Program(parked, THREADS - 1, 30) as program:
        results = [{name: session(command, program) for name, command in ADAPTERS.items()}
                   for _ in range(rounds)]
    places = [result[name][1] for result in results for name in ADAPTERS]
    require(len(places[0]) == THREADS and all(each == places[0] for each in places),
            "stackd and lldb-dap found different frames")
    for index, total in enumerate(TOTALS):
        print(f"\nPause, threads and the top {LEVELS} frames of {THREADS} threads: {total}")
        medians = {name: statistics.median(result[name][0][index] for result in results)
                   for name in ADAPTERS}
        for name, median in medians.items():
            print(f"  {name:44} {median * 1000:10.2f} ms {median / medians['stackd dap']:8.1f}x"
                  f" {results[-1][name][2] / 1024:8.1f} MB peak")
    deep_stack(parked, rounds)
