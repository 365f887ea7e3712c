"""Whole stacks of real programs whose tables are wiped, at random instants, and what they cost."""

import re
import subprocess
from pathlib import Path
from typing import Callable

from harness import STACKD, Program, Server, addresses, compile_program, dump, oldest_first
from instants import Score, Stacks, instants, true_stacks, workload
from measure import command, compare, request, require
from peers import gdb_command
from wiping import wipe_with_libraries

DEVELOPED_ON = ["lua", "gawk", "bash", "jq", "stb-gcc-i386", "stb-clang-i386"]
HELD_OUT = ["python", "perl", "ruby", "sqlite", "xz"]
INSTANTS_EACH_ROUND = 40  # The peers take seconds, so they see only the first of each round's.


def parse(pid: int, *words: object, heading: str, frame: str) -> Stacks:
    """The peers exit with an error when they cannot finish a stack, which is no failure here. They
    run in the target's directory, since its libraries have relative paths."""
    output = subprocess.run([str(word) for word in words], capture_output=True, text=True,
                            errors="replace", timeout=300, cwd=f"/proc/{pid}/cwd").stdout
    stacks: Stacks = {}
    for line in output.splitlines():
        if thread := re.search(heading, line):
            frames = stacks[int(thread[1])] = []
        elif stacks and (address := re.search(frame, line)):
            frames.append(int(address[1], 16))
    return stacks


PEERS: dict[str, Callable[[int], Stacks]] = {
    "eu-stack": lambda pid: parse(pid, "eu-stack", "-q", "-p", pid, heading=r"^TID (\d+):",
                                  frame=r"^#\d+ +0x(\w+)"),
    "gdb": lambda pid: parse(pid, *gdb_command(pid), "-batch", "-ex", "set backtrace past-main on",
                             "-ex", "set backtrace limit 500",
                             "-ex", "thread apply all frame apply all -q -s p/x $pc",
                             heading=r"^Thread \d+ .*(?:LWP|process) (\d+)",
                             frame=r"^\$\d+ = 0x(\w+)"),
    "lldb": lambda pid: parse(pid, "lldb-19", "--batch", "--no-lldbinit",
                              "-O", r'settings set frame-format "PC ${frame.pc}\n"',
                              "-O", r'settings set thread-stop-format "TID ${thread.id%tid}\n"',
                              "-p", pid, "-o", "thread backtrace -c 500 all", "-o", "detach",
                              heading=r"TID (\d+)", frame=r"PC 0x(\w+)"),
}


def print_scores(name: str, scores: dict[str, Score], left_out: int) -> None:
    cells = [f"{score.exact:5}/{score.stacks:<5} {score.invented:5}/{score.frames:<6}"
             for score in scores.values()]
    print(f"  {name:15} {' '.join(cells)} {left_out:5}", flush=True)


def score_group(title: str, names: list[str], directory: Path, rounds: int, server: Server) -> None:
    tools = ["stackd", *PEERS]
    print(f"\n{title}: exact/stacks and invented/frames; last, stacks with no known truth")
    print(f"  {'':15} " + " ".join(f"{tool:^24}" for tool in tools))
    client = server.connect()
    totals = {tool: Score() for tool in tools}
    all_left_out = 0
    for name in names:
        scores = {tool: Score() for tool in tools}
        left_out = 0
        stops = instants(workload(name, directory), directory / name, rounds * INSTANTS_EACH_ROUND)
        for number, pid in enumerate(stops):
            truth = true_stacks(pid)
            threads = client.call("stacks", pid=pid, symbols="none")["threads"]
            left_out += len(threads) - len(truth)
            found = {"stackd": {thread["tid"]: addresses(thread) for thread in threads}}
            if number % INSTANTS_EACH_ROUND == 0:
                found.update({peer: ask(pid) for peer, ask in PEERS.items()})
            for tool, stacks in found.items():
                scores[tool].add(truth, stacks)
                totals[tool].add(truth, stacks)
        print_scores(name, scores, left_out)
        all_left_out += left_out
    print_scores("all", totals, all_left_out)


def time_both(directory: Path, rounds: int, server: Server) -> None:
    whole = compile_program("parked.c", directory / "parked", "-g0")
    wiped = wipe_with_libraries(whole, directory / "parked-wiped")
    with Program(whole, 64, 30) as first, \
            Program(wiped, 64, 30, cwd=wiped.parent, env={"LD_LIBRARY_PATH": "."}) as second:
        offsets = [[[frame["offset"] for frame in thread["frames"]]
                    for thread in oldest_first(dump(program.pid, "--symbols", "none"))]
                   for program in (first, second)]
        require(offsets[0] == offsets[1], "the stacks differ without tables")
        for peer, ask in PEERS.items():
            require(ask(first.pid) == true_stacks(first.pid), f"{peer} fails even with tables")
        client = server.connect()
        programs = {"with tables": first.pid, "without": second.pid}
        compare("Warm: 64 threads, 30 deep, addresses only", [
            request(name, server, client, target=client.attach(pid), symbols="none")
            for name, pid in programs.items()], rounds)
        compare("Cold", [command(name, STACKD, "dump", "--json", "--symbols", "none", pid)
                         for name, pid in programs.items()], rounds)


def run(directory: Path, rounds: int) -> None:
    with Server(directory / "socket") as server:
        time_both(directory, rounds, server)
        score_group("Programs developed on", DEVELOPED_ON, directory, rounds, server)
        score_group("Programs held out", HELD_OUT, directory, rounds, server)
