"""How long a running thread is kept from running, by its own clock, beside 64 blocked ones."""

import os
import signal
import statistics
from pathlib import Path

from bench_stacks import BACKTRACES, request
from harness import STACKD, Program, Server, compile_program
from measure import command, require
from peers import gdb_command


def run(directory: Path, rounds: int) -> None:
    """The thread gets a core of its own, or waiting for the tool's time slice would count."""
    cores = os.sched_getaffinity(0)
    require(len(cores) > 1, "it needs two cores")
    os.sched_setaffinity(0, cores - {max(cores)})
    try:
        measure_stalls(directory, rounds, max(cores))
    finally:
        os.sched_setaffinity(0, cores)


def measure_stalls(directory: Path, rounds: int, core: int) -> None:
    parked = compile_program("parked.c", directory / "parked")
    with Program(parked, 64, 30, "spin") as program, Server(directory / "socket") as server:
        os.sched_setaffinity(program.pid, {core})
        client = server.connect()
        target = client.attach(program.pid)
        contenders = [
            request("stackd stacks", server, client, target=target),
            request("stackd stacks, consistent", server, client, target=target, consistent=True),
            command("stackd dump", STACKD, "dump", program.pid),
            command("eu-stack -s -i", "eu-stack", "-s", "-i", "-p", program.pid),
            command("gdb -batch", *gdb_command(program.pid), "-batch", "-ex", BACKTRACES),
        ]

        def longest_stall_since_last_asked() -> int:
            os.kill(program.pid, signal.SIGUSR1)
            return int(program.read_line())

        stalls: dict[str, list[int]] = {contender.name: [] for contender in contenders}
        for _ in range(rounds):
            for contender in contenders:
                longest_stall_since_last_asked()
                contender.action()
                stalls[contender.name].append(longest_stall_since_last_asked())
    print("\nLongest stall of a running thread")
    for name, microseconds in stalls.items():
        print(f"  {name:44} {statistics.median(microseconds) / 1000:10.2f} ms")
