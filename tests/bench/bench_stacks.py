"""The main job: every stack of a process with 64 threads, each 30 calls deep."""

import json
from pathlib import Path

from harness import STACKD, Client, Json, Program, Server, addresses, compile_program, functions
from measure import Contender, command, compare, require, resident_peak_kb
from peers import Gdb, eu_stack, gdb_command, gdb_functions

BACKTRACES = "thread apply all bt"


def request(name: str, server: Server, client: Client, **parameters: Json) -> Contender:
    """Timed from the request's first byte to the reply's last."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "stacks", "params": parameters}
    text = json.dumps(message).encode() + b"\n"
    buffer = bytearray(1 << 20)

    def ask() -> None:
        client.socket.sendall(text)
        while buffer[client.socket.recv_into(buffer) - 1] != ord("\n"):
            pass

    client.call("stacks", **parameters)
    return Contender(name, ask, lambda: resident_peak_kb(server.process.pid), repeats=10)


def own(names: list[Json]) -> list[Json]:
    """The tools choose differently among libc's aliases, and gdb stops at main."""
    return [name for name in names if name.startswith(("step_", "descend", "park", "worker"))]


def run(directory: Path, rounds: int) -> None:
    parked = compile_program("parked.c", directory / "parked")
    # gdb holds its process stopped, so it gets a twin.
    with Program(parked, 64, 30) as ours, Program(parked, 64, 30) as twin, \
            Server(directory / "socket") as server, Gdb(twin.pid) as gdb:
        client = server.connect()
        target = client.attach(ours.pid)
        threads = client.call("stacks", target=target)["threads"]
        require({thread["tid"]: addresses(thread) for thread in threads} == eu_stack(ours.pid),
                "stackd and eu-stack found different return addresses")
        require(sorted(own(functions(thread)) for thread in threads)
                == sorted(own(names) for names in gdb_functions(gdb.ask(BACKTRACES)).values()),
                "stackd and gdb found different functions")
        count = sum(len(thread["frames"]) for thread in threads)
        compare(f"Warm: {len(threads)} threads, {count} frames with inlined calls", [
            request("stackd stacks", server, client, target=target),
            request("stackd stacks, symbols none", server, client, target=target, symbols="none"),
            request("stackd stacks, consistent", server, client, target=target, consistent=True),
            Contender(f"gdb, attached: {BACKTRACES}", lambda: gdb.ask(BACKTRACES),
                      lambda: resident_peak_kb(gdb.process.pid)),
        ], rounds)
        compare("Cold: a new process each time", [
            command("stackd dump", STACKD, "dump", ours.pid),
            command("stackd dump --json", STACKD, "dump", "--json", ours.pid),
            command("gdb -batch", *gdb_command(ours.pid), "-batch", "-ex", BACKTRACES),
            command("eu-stack -s -i", "eu-stack", "-s", "-i", "-p", ours.pid),
        ], rounds)
        compare("Cold, with names but no lines", [
            command("stackd dump --symbols names", STACKD, "dump", "--symbols", "names", ours.pid),
            command("eu-stack", "eu-stack", "-p", ours.pid),
        ], rounds)
