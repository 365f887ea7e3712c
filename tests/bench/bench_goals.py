"""The main job, every stack of a live process, against the best peer and the goal for each path."""

import os
import re
import signal
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, Iterator

from harness import (BUILD, STACKD, Client, Json, Program, Server, addresses, compile_program, dump,
                     functions, newest_tid, thread_states, wait_until)
from measure import Contender, command, compare, on_cores, request, require, resident_peak_kb
from peers import BACKTRACES, Gdb, eu_stack, gdb_command, gdb_functions

LIBDWFL = BUILD / "tests" / "resident_libdwfl"
PYTHON_THREADS = """
import threading
def descend(depth):
    return sum(map(descend, [depth - 1])) if depth else (parked.wait(), threading.Event().wait())
parked = threading.Barrier(16, lambda: print("ready", flush=True))
for depth in range(1, 16):
    threading.Thread(target=descend, args=[depth % 4]).start()
descend(0)
"""
IDLE_NODE = "setInterval(() => {}, 1e9); setImmediate(() => console.log('ready'))"


@dataclass
class Goal:
    path: str
    ours: float
    peer: str
    theirs: float
    ratio: float  # How many times as much the peer should take.
    unit: str = "ms"


def against_best(path: str, medians: dict[str, float], ours: str, ratio: float) -> Goal:
    peer = min((name for name in medians if not name.startswith("stackd")),
               key=lambda name: medians[name])
    return Goal(path, medians[ours] * 1000, peer.partition(",")[0], medians[peer] * 1000, ratio)


def by_tid(threads: Json) -> dict[int, list[int]]:
    return {thread["tid"]: addresses(thread) for thread in threads}


def own(names: list[Json]) -> list[Json]:
    """The tools choose differently among libc's aliases, and gdb stops at main."""
    return [name for name in names if name.startswith(("step_", "descend", "park", "worker"))]


def checked_libdwfl(libdwfl: Program, client: Client, target: int) -> Contender:
    found = {int(tid): [int(pc, 16) for pc in pcs.split(",")[:-1]]
             for tid, pcs in re.findall(r" (\d+):(\S+)", libdwfl.ask("show"))}
    require(by_tid(client.call("stacks", target=target, symbols="none")["threads"]) == found,
            "stackd and libdwfl found different return addresses")
    times: list[str] = []
    return Contender("libdwfl, resident, timed in-process",
                     lambda: times.append(libdwfl.ask("walk")),
                     lambda: resident_peak_kb(libdwfl.pid), repeats=10,
                     seconds=lambda: int(times.pop()) / 1e9)


def run_every_thread(program: Program) -> None:
    os.kill(program.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, program.pid, os.WSTOPPED)
    os.kill(program.pid, signal.SIGCONT)
    wait_until(lambda: set(thread_states(program.pid).values()) == {"S"})


def warm_in_one_place(parked: Path, rounds: int, place: str) -> Iterator[Goal]:
    with Program(parked, 64, 30) as program, Server(parked.with_name("socket")) as server, \
            Program(LIBDWFL, program.pid, ready=None) as libdwfl:
        client = server.connect()
        target = client.attach(program.pid)
        peer = checked_libdwfl(libdwfl, client, target)
        bare = request("stackd stacks, symbols none", server, client, target=target, symbols="none")
        named = request("stackd stacks", server, client, target=target)
        medians = compare(f"Warm, {place}: 64 x 30", [
            bare, named,
            request("stackd stacks, consistent", server, client, target=target, consistent=True),
            peer], rounds)
        yield against_best("Warm, 64 x 30, addresses only", medians, bare.name, 3)
        yield against_best("The same with names, lines and inlines", medians, named.name, 2)
        medians = compare(f"Warm, {place}: every thread has run since the last request", [
            replace(each, prepare=lambda: run_every_thread(program))
            for each in (bare, peer)], rounds)
        yield against_best("Warm, addresses only, every thread has run", medians, bare.name, 2)
    with Program(parked, 1000, 30) as program, Server(parked.with_name("socket")) as server, \
            Program(LIBDWFL, program.pid, ready=None) as libdwfl:
        client = server.connect()
        target = client.attach(program.pid)
        peer = checked_libdwfl(libdwfl, client, target)
        bare = request("stackd stacks, symbols none", server, client, target=target, symbols="none")
        medians = compare(f"Warm, {place}: 1,000 threads",
                          [replace(each, repeats=5) for each in (bare, peer)], rounds)
        yield against_best("Warm, 1,000 threads, addresses only", medians, bare.name, 3)


def warm(parked: Path, rounds: int) -> Iterator[Goal]:
    """libdwfl wakes each thread, which is much quicker if no idle core has to be woken too. So all
    is timed on one core as well, and the worse of the two ratios counts."""
    free = list(warm_in_one_place(parked, rounds, "on any core"))
    with on_cores({max(os.sched_getaffinity(0))}):
        confined = list(warm_in_one_place(parked, rounds, "on one core"))
    for pair in zip(free, confined):
        yield min(pair, key=lambda goal: goal.theirs / goal.ours)


def attached_gdb(parked: Path, rounds: int) -> Iterator[Goal]:
    # gdb holds its process stopped, so it gets a twin.
    with Program(parked, 64, 30) as program, Program(parked, 64, 30) as twin, \
            Server(parked.with_name("socket")) as server, Gdb(twin.pid) as gdb:
        client = server.connect()
        target = client.attach(program.pid)
        threads = client.call("stacks", target=target)["threads"]
        require(sorted(own(functions(thread)) for thread in threads)
                == sorted(own(names) for names in gdb_functions(gdb.ask(BACKTRACES)).values()),
                "stackd and gdb found different functions")
        count = sum(len(thread["frames"]) for thread in threads)
        ours = request("stackd stacks", server, client, target=target)
        medians = compare(f"Warm: {len(threads)} threads, {count} frames with inlined calls", [
            ours, Contender(f"gdb, attached: {BACKTRACES}", lambda: gdb.ask(BACKTRACES),
                            lambda: resident_peak_kb(gdb.process.pid))], rounds)
        yield against_best("Warm, 64 x 30, against a peer with lines", medians, ours.name, 2)


def cold(title: str, program: Program, rounds: int, ratio: float,
         with_gdb: bool = False) -> Iterator[Goal]:
    pid = program.wait_until_blocked().pid
    require(by_tid(dump(pid)["threads"]) == eu_stack(pid),
            f"stackd and eu-stack found different return addresses in {title}")
    ours = replace(command("stackd dump", STACKD, "dump", pid), repeats=3)
    gdb = command("gdb", *gdb_command(pid), "-batch", "-ex", BACKTRACES)
    peers = [command("eu-stack -s -i", "eu-stack", "-s", "-i", "-n", 0, "-p", pid)]
    medians = compare(f"Cold: {title}", [ours, *peers, *[gdb] * with_gdb], rounds)
    yield against_best(f"Cold, {title}", medians, ours.name, ratio)
    if with_gdb:
        our_peak, their_peak = ((each.peak_kb() or 0) / 1024 for each in (ours, gdb))
        yield Goal(f"Peak memory, cold, {title}", our_peak, gdb.name, their_peak, 2, "MB")


def cold_dumps(parked: Path, rounds: int) -> Iterator[Goal]:
    with Program(parked, 64, 30) as program:
        yield from cold("64 x 30", program, rounds, 5, with_gdb=True)
        ours = command("stackd dump --symbols names",
                       STACKD, "dump", "--symbols", "names", program.pid)
        medians = compare("Cold: 64 x 30, with names but no lines",
                          [ours, command("eu-stack", "eu-stack", "-p", program.pid)], rounds)
        yield against_best("Cold, 64 x 30, names only", medians, ours.name, 2)
    with Program("python3.11d", "-c", PYTHON_THREADS) as program:
        yield from cold("python3.11d with 16 threads", program, rounds, 5, with_gdb=True)
    with Program(parked, 1, 30) as program:
        yield from cold("two threads", program, rounds, 2)
    with Program("node", "-e", IDLE_NODE) as program:
        yield from cold("node", program, rounds, 2)


def stalls_of(role: str, title: str, parked: Path, rounds: int) -> Iterator[Goal]:
    """The thread gets a core of its own, so that it need not wait for the tool's time slice."""
    cores = os.sched_getaffinity(0)
    require(len(cores) > 1, "it needs two cores")
    with on_cores(cores - {max(cores)}), Program(parked, 64, 30, role) as program, \
            Server(parked.with_name("socket")) as server:
        os.sched_setaffinity(program.pid if role == "spin" else newest_tid(program.pid),
                             {max(cores)})
        client = server.connect()
        target = client.attach(program.pid)

        def longest_stall() -> float:
            """Since it was last asked."""
            os.kill(program.pid, signal.SIGUSR1)
            return int(program.read_line()) / 1e6

        medians = compare(f"Longest hold of {title}, by its own clock", [
            replace(each, prepare=longest_stall, seconds=longest_stall, peak_kb=lambda: None)
            for each in [
                request("stackd stacks", server, client, target=target),
                request("stackd stacks, consistent", server, client, target=target,
                        consistent=True),
                replace(command("stackd dump", STACKD, "dump", program.pid), repeats=5),
                replace(command("eu-stack -q", "eu-stack", "-q", "-p", program.pid), repeats=5),
                command("gdb", *gdb_command(program.pid), "-batch", "-ex", BACKTRACES),
            ]], rounds)
    for name in ("stacks", "dump"):
        yield against_best(f"`{name}` holds {title}", medians, f"stackd {name}", 2)


def stalls(parked: Path, rounds: int) -> Iterator[Goal]:
    """eu-stack loads its tables while it holds the first thread."""
    yield from stalls_of("spin", "a running main thread", parked, rounds)
    yield from stalls_of("spin-last", "a running last thread", parked, rounds)


def run(directory: Path, rounds: int) -> None:
    parked = compile_program("parked.c", directory / "parked")
    parts: list[Callable[[Path, int], Iterator[Goal]]] = [warm, attached_gdb, cold_dumps, stalls]
    goals = [goal for part in parts for goal in part(parked, rounds)]
    print("\n| Path | stackd | Best peer | Ratio | Goal |\n|---|--:|---|--:|--:|")
    for goal in sorted(goals, key=lambda goal: goal.unit == "MB"):
        ratio = goal.theirs / goal.ours
        print(f"| {goal.path} | {goal.ours:.3g} {goal.unit} | {goal.peer}: {goal.theirs:.3g}"
              f" {goal.unit} | {ratio:.1f} | {goal.ratio}{', missed' * (ratio < goal.ratio)} |")
