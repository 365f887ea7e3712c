"""A running thread, which stackd does not stop until it is out of any large write: what that wait
costs, and how many writes it saves."""

import json
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import Sequence

from harness import BUILD, STACKD, Program, Server, Word, compile_program, wait_until
from measure import Contender, command, compare, request

WITHOUT_PERF = BUILD / "tests" / "without_perf"
PERF_EVENTS_LINGER = 1.2  # Seconds for which the kernel keeps them turned on.
COMPUTE = """
import os, sys
os.write(os.open(os.devnull, os.O_WRONLY), bytes(int(sys.argv[1])))
print("ready", flush=True)
while True:
    sum(range(1000))
"""


def time_requests(directory: Path, title: str, written: int, rounds: int) -> None:
    with Program("/usr/bin/python3", "-c", COMPUTE, written) as program, \
            Server(directory / "socket") as server, \
            Server(directory / "refused", prefix=[WITHOUT_PERF]) as refused, \
            Program(BUILD / "tests" / "resident_libdwfl", program.pid, ready=None) as libdwfl:
        pid = program.pid
        ours = command("stackd dump", STACKD, "dump", pid)
        compare(f"Cold: {title}", [
            replace(each, prepare=lambda: time.sleep(PERF_EVENTS_LINGER)) for each in (
                ours, command("stackd dump, no perf events", WITHOUT_PERF, STACKD, "dump", pid),
                command("eu-stack -s -i", "eu-stack", "-s", "-i", "-p", pid))], rounds)
        times: list[str] = []
        compare(f"Warm: {title}", [
            request("stackd stacks", server, server.connect(), pid=pid),
            request("stackd stacks, no perf events", refused, refused.connect(), pid=pid),
            Contender("libdwfl, resident, timed in-process",
                      lambda: times.append(libdwfl.ask("walk")), repeats=10,
                      seconds=lambda: int(times.pop()) / 1e9)], rounds)


def seen(witness: Program, count: str) -> int:
    return int(json.loads(witness.ask(""))[count])


def cuts_first_write(witness: Path, tool: Sequence[Word], drained: int) -> bool:
    with Program(witness, "result") as program:
        wait_until(lambda: seen(program, "drained") > drained)
        subprocess.run([*map(str, tool), str(program.pid)], check=True, capture_output=True)
        program.wait_until_blocked()
        return seen(program, "interruptions") > 0


def run(directory: Path, rounds: int) -> None:
    time_requests(directory, "Python, computing", 1, rounds)
    time_requests(directory, "Python, computing after a large write", 1 << 20, rounds)
    witness = compile_program("witness.c", directory / "witness")
    tools: dict[str, list[Word]] = {
        "stackd dump": [STACKD, "dump"],
        "stackd dump, no perf events": [WITHOUT_PERF, STACKD, "dump"],
        "eu-stack": ["eu-stack", "-p"]}
    count = 4 * rounds
    print(f"\nA thread's first write, of 1 GiB to a pipe: how many of {count} were cut short")
    for name, tool in tools.items():
        cuts = sum(cuts_first_write(witness, tool, (turn << 29) // count) for turn in range(count))
        print(f"  {name:44} {cuts:4}", flush=True)
