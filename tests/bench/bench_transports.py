"""Every method, warm: through each transport and the Python client, on each kind of target, and
through DAP. The process has 64 threads, each 30 calls deep."""

import json
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Callable, Optional, Union

from bench_dap import ADAPTERS, attached
from cores import dumping, kernel_core
from frontend import memory_of, modules_in_maps, piece
from harness import (ROOT, STACKD, Client, Json, Program, RpcError, Server, compile_program,
                     oldest_first)
from measure import Contender, command, compare, require
from stubs import Network
from tcp import StreamClient, TcpServer
from wiping import wipe_with_libraries

sys.path.insert(0, str(ROOT / "clients" / "python"))
import stackd  # noqa: E402

REPEATS = 3
AnyClient = Union[Client, stackd.Client]
Action = Callable[[], object]


def asking(client: AnyClient, method: str, **parameters: Json) -> Action:
    """The Python client parses each reply. The others only read it."""
    client.call(method, **parameters)
    if not isinstance(client, Client):
        return lambda: client.call(method, **parameters)
    bare = client
    text = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}) + "\n"

    def ask() -> None:
        bare.socket.sendall(text.encode())
        require(b'"result"' in bare.input.readline()[:40], f"{method} failed")

    return ask


def supplied_stack(client: AnyClient, pid: int, tid: int) -> Json:
    """The parameters of `unwind`."""
    top = client.call("frames", pid=pid, tid=tid, registers=True)["frames"][0]
    sp = int(top["sp"], 16)
    return {"arch": "x86_64", "registers": top["registers"], "modules": modules_in_maps(pid),
            "memory": [piece(sp, memory_of(pid)(sp, 8192))]}


def actions(client: AnyClient, subject: Json, has_all: bool) -> tuple[dict[str, Action], Json]:
    """With `has_all`, also the methods that need no target. Returns the stacks' offsets too."""
    target = client.call("attach", **subject)["target"]
    if "remote" in subject:
        client.call("resume", target=target)
    threads = oldest_first(client.call("stacks", target=target, symbols="none"))
    tid, frames = threads[-1]["tid"], threads[-1]["frames"]
    requests: dict[str, Json] = {
        "stacks": {}, "threads": {}, "frames": {"tid": tid}, "modules": {},
        "readMemory": {"address": frames[0]["sp"], "length": 4096},
        "symbolize": {"addresses": [frame["pc"] for frame in frames]},
        "explain": {"address": frames[5]["pc"]}, "wait": {"timeoutMs": 0}}
    found = {}
    for method, parameters in requests.items():
        try:
            found[method] = asking(client, method, target=target, **parameters)
        except RpcError as error:
            require(error.kind == "unsupported", error.message)
    if "core" not in subject:
        found["pause resume"] = lambda: [client.call(each, target=target)
                                         for each in ("pause", "resume")]
    if "remote" not in subject:  # gdbserver ends at the detach. `run.py remote` times that.
        found["attach detach"] = lambda: client.call(
            "detach", target=client.call("attach", **subject)["target"])
    if has_all:
        found["unwind"] = asking(client, "unwind", **supplied_stack(client, subject["pid"], tid))
        found |= {method: asking(client, method) for method in ("hello", "stats", "rpc.discover")}
        require(set(" ".join(found).split()) | {"rpc.discover"} == {"rpc.discover"} | {
            each["name"] for each in client.call("rpc.discover")["methods"]}, "a method is missing")
    return found, [[frame["offset"] for frame in thread["frames"][1:]] for thread in threads[1:]]


def print_grid(columns: dict[str, dict[str, Action]], rounds: int) -> None:
    print(f"\nWarm, in ms\n  {'':14}" + "".join(f"{name:>12}" for name in columns))
    for row in next(iter(columns.values())):
        times: dict[str, list[float]] = {name: [] for name in columns}
        for _ in range(rounds):
            for name, column in columns.items():
                for _ in range(REPEATS * (row in column)):
                    times[name].append(Contender(name, column[row]).time())
        medians: list[Optional[float]] = [statistics.median(each) if each else None
                                          for each in times.values()]
        print(f"  {row:14}" + "".join(f"{median * 1000:12.2f}" if median else f"{'-':>12}"
                                      for median in medians), flush=True)


def time_dap(pid: int, rounds: int) -> None:
    times: dict[str, list[float]] = {}
    with attached(ADAPTERS["stackd dap"], pid) as editor:
        def ask(name: str, **arguments: Json) -> Json:
            start = time.perf_counter()
            body = editor.ask(name, **arguments)
            times.setdefault(name, []).append(time.perf_counter() - start)
            return body

        for _ in range(rounds * REPEATS):
            ask("pause", threadId=pid)
            tid = ask("threads")["threads"][-1]["id"]
            top = ask("stackTrace", threadId=tid)["stackFrames"][0]
            scope = ask("scopes", frameId=top["id"])["scopes"][0]
            ask("variables", variablesReference=scope["variablesReference"])
            ask("readMemory", memoryReference=top["instructionPointerReference"], count=4096)
            ask("modules")
            ask("continue", threadId=pid)
    print("\nThrough DAP, in a new stop each time")
    for name, each in times.items():
        print(f"  {name:44} {statistics.median(each) * 1000:10.2f} ms")


def other_targets(stack: ExitStack, parked: Path) -> dict[str, tuple[AnyClient, Json]]:
    def start(*words: Union[str, int, Path], **options: Json) -> Program:
        return stack.enter_context(Program(*words, **options)).wait_until_blocked()

    wiped = wipe_with_libraries(parked, parked.with_name("wiped"))
    bare = start(wiped, 64, 30, cwd=wiped.parent, env={"LD_LIBRARY_PATH": "."})
    core = kernel_core(start(*dumping(parked, 64, 30), cwd=parked.parent))
    far = start(parked, 64, 30)
    network = stack.enter_context(Network())
    address = network.gdbserver(far.pid)
    server = stack.enter_context(Server(parked.with_name("socket"), prefix=network.prefix))
    return {"no tables": (server.connect(), {"pid": bare.pid}),
            "core": (server.connect(), {"core": str(core)}),
            "remote": (server.connect(), {"remote": address})}


def run(directory: Path, rounds: int) -> None:
    parked = compile_program("parked.c", directory / "parked")
    ours, theirs = socket.socketpair()
    with Program(parked, 64, 30) as program, TcpServer(directory / "plain") as plain, \
            TcpServer(directory / "tls", "--tls") as tls, stackd.start(STACKD) as private, \
            subprocess.Popen([STACKD, "serve", "--stdio"], stdin=theirs.fileno(),
                             stdout=theirs.fileno(), stderr=subprocess.DEVNULL), ours, theirs, \
            ExitStack() as stack:
        pid = program.wait_until_blocked().pid
        stdio = StreamClient(ours)
        stack.callback(stdio.input.close)
        clients: dict[str, AnyClient] = {
            "Unix socket": plain.connect(), "TCP": plain.enter(), "TLS": tls.enter(),
            "stdio": stdio, "Python": private,
            "Python, TLS": stackd.connect(tls.tcp_address, token_file=tls.token_file,
                                          fingerprint=tls.fingerprint)}
        columns = {name: actions(client, {"pid": pid}, True) for name, client in clients.items()}
        columns |= {name: actions(client, subject, False)
                    for name, (client, subject) in other_targets(stack, parked).items()}
        require(all(stacks == columns["TCP"][1] for _, stacks in columns.values()),
                "the transports or the targets gave different stacks")
        print_grid({name: column for name, (column, _) in columns.items()}, rounds)
        time_dap(pid, rounds)

        def dump(name: str, server: TcpServer, *options: str) -> Contender:
            return command(name, STACKD, "dump", "--json", *options, pid, env=server.environment)

        compare("A new `stackd dump --json` and a new connection each time", [
            dump("Unix socket", plain, "--server", plain.address),
            dump("TCP", plain, "--server", plain.tcp_address),
            dump("TLS", tls, "--server", tls.tcp_address, f"--fingerprint={tls.fingerprint}"),
            dump("no server", plain),
        ], rounds)
