"""What ten times the size costs: first where the frames grow, and then where they do not."""

from pathlib import Path
from typing import Callable

from harness import STACKD, Json, Program, Server, addresses
from measure import Contender, command, compare, request, require
from peers import eu_stack
from subjects import libraries, padded, parked

# What grows, its smaller size, how to start it, and the walk options.
CASES: list[tuple[str, int, Callable[[Path, int], Program], Json]] = [
    ("threads", 1000, lambda path, size: parked(path, size, 30), {}),
    ("calls deep", 10_000, lambda path, size: parked(path, 1, size), {}),
    ("calls deep", 100_000, lambda path, size: parked(path, 1, size), {}),
    ("libraries on the stack", 50, lambda path, size: libraries(path, size, size), {}),
    ("calls deep, of which 20 are asked for", 20_000,
     lambda path, size: parked(path, 1, size), {"count": 20}),
    ("libraries off the stack", 50, lambda path, size: libraries(path, size, 5), {}),
    ("mappings", 5000, lambda path, size: libraries(path, 5, 5, size), {}),
    ("units of 512 functions off the stack", 50, padded, {}),
]


def contenders(size: int, pid: int, server: Server, options: Json) -> list[Contender]:
    client = server.connect()
    target = client.attach(pid)
    count = options.get("count")
    found = client.call("stacks", target=target, symbols="none", **options)["threads"]
    require({each["tid"]: addresses(each) for each in found}
            == {tid: stack[:count] for tid, stack in eu_stack(pid).items()},
            "stackd and eu-stack found different return addresses")
    warm = request(f"{size:,}: stacks, warm", server, client, target=target, **options)
    warm.repeats = 2
    return [warm, command(f"{size:,}: stackd dump", STACKD, "dump", pid,
                          *([f"--max-frames={count}"] if count else []))]


def run(directory: Path, rounds: int) -> None:
    for what, size, start, options in CASES:
        with start(directory, size) as small, start(directory, 10 * size) as large, \
                Server(directory / "small") as first, Server(directory / "large") as second:
            for pair in zip(contenders(size, small.wait_until_blocked().pid, first, options),
                            contenders(10 * size, large.wait_until_blocked().pid, second, options)):
                compare(f"Ten times the {what}", pair, rounds)
    for title, threads, depth in [("1,000 threads, 30 deep", 1000, 30),
                                  ("One thread, 100,000 deep", 1, 100_000)]:
        with parked(directory, threads, depth) as program:
            compare(f"{title}, cold, addresses only", [
                command("stackd dump --json --symbols none", STACKD, "dump", "--json", "--symbols",
                        "none", program.pid),
                command("eu-stack -q", "eu-stack", "-q", "-n", 0, "-p", program.pid),
            ], rounds)
