"""Many clients put mixed requests to one server, while targets and libraries come and go. Every
answer is checked."""

import contextlib
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

from harness import (Client, Json, Program, RpcError, Server, addresses, compile_program, dump,
                     functions, thread_states)

CLIENTS = 32


class Usage(NamedTuple):
    resident_kb: int
    descriptors: int
    threads: int


def usage_of(pid: int) -> Usage:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return Usage(pages * 4, len(os.listdir(f"/proc/{pid}/fd")), len(thread_states(pid)))


class World:
    """The processes that all clients share."""

    def __init__(self, directory: Path, stack: contextlib.ExitStack) -> None:
        self.program = compile_program("parked.c", directory / "parked")
        self.host = compile_program("host.c", directory / "host")
        self.libraries = {name: compile_program("visitor.c", directory / f"{name}.so", "-shared",
                                                "-fPIC", f"-DNAME={name}", f"-DFRAME={size}")
                          for name, size in (("in_first", 16), ("in_second", 400))}
        self.steady = stack.enter_context(Program(self.program, 2, 4)).wait_until_blocked()
        self.truth = dump(self.steady.pid)["threads"]
        self.paused = stack.enter_context(Program(self.program, 1, 3)).wait_until_blocked()
        self.witness = stack.enter_context(Program(
            compile_program("witness.c", directory / "witness"), "epoll", "epoll-hour", "sigwait"))
        self.witness.wait_until_blocked()

    def assert_unharmed(self) -> None:
        assert json.loads(self.witness.ask(""))["interruptions"] == 0
        for program in (self.steady, self.paused, self.witness):
            assert set(thread_states(program.wait_until_blocked().pid).values()) == {"S"}


class Visitor:
    """One client. Each of its errands makes a few requests."""

    def __init__(self, world: World, client: Client, seed: int) -> None:
        self.world = world
        self.client = client
        self.random = random.Random(seed)
        self.count = 0
        self.target = self.call("attach", pid=world.steady.pid)["target"]

    def call(self, method: str, **parameters: Json) -> Json:
        self.count += 1
        self.client.notifications.clear()
        return self.client.call(method, **parameters)

    def refusal(self, method: str, **parameters: Json) -> str:
        try:
            return f"an answer: {self.call(method, **parameters)}"
        except RpcError as error:
            return str(error.kind)

    def read_steady(self) -> None:
        thread = self.random.choice(self.world.truth)
        found = self.call("frames", target=self.target, tid=thread["tid"])
        assert found["frames"] == thread["frames"]
        bare = self.call("stacks", pid=self.world.steady.pid, symbols="none")["threads"]
        assert [addresses(each) for each in bare] == [addresses(each) for each in self.world.truth]
        assert len(self.call("threads", target=self.target)["threads"]) == len(self.world.truth)

    def read_code(self) -> None:
        top = self.world.truth[0]["frames"][0]
        assert self.call("explain", target=self.target, address=top["pc"])["source"] == "ehFrame"
        assert top["function"] in json.dumps(
            self.call("symbolize", target=self.target, addresses=[top["pc"]]))
        (module,) = [module for module in self.call("modules", target=self.target)["modules"]
                     if module["name"] == top["module"]]
        assert self.call("readMemory", target=self.target, address=module["start"],
                         length=3)["data"] == "f0VM"

    def read_witness(self) -> None:
        stacks = self.call("stacks", pid=self.world.witness.pid, symbols="names",
                           consistent=self.random.random() < 0.5)
        assert {thread["end"]["reason"] for thread in stacks["threads"]} == {"outermost"}

    def blunder(self) -> None:
        assert self.refusal("stacks", target=self.target, depth=1) == "invalidParams"
        assert self.refusal("stack") == "methodNotFound"

    def pause(self) -> None:
        target = self.call("attach", pid=self.world.paused.pid)["target"]
        assert self.call("pause", target=target)["state"] == "paused"
        assert "main" in functions(self.call("frames", target=target, tid=self.world.paused.pid))
        self.call(self.random.choice(["resume", "threads"]), target=target)
        self.call("detach", target=target)

    def follow_a_life(self) -> None:
        with Program(self.world.host) as host:
            target = self.call("attach", pid=host.pid)["target"]
            for name, library in self.world.libraries.items():
                host.ask(f"visit {library}")
                names = functions(self.call("frames", target=target, tid=host.pid))
                assert name in names and names.count("visit_library") == 1
                host.ask("")
        assert self.call("wait", target=target)["state"] == "exited"
        self.call("detach", target=target)

    def run(self, count: int) -> int:
        errands: dict[Callable[[], None], int] = {
            self.read_steady: 120, self.read_code: 30, self.read_witness: 30, self.blunder: 15,
            self.pause: 4, self.follow_a_life: 1}
        while self.count < count:
            self.random.choices(list(errands), list(errands.values()))[0]()
        return self.count


def soak(directory: Path, stages: int, requests: int) -> Iterator[tuple[int, Usage]]:
    """After each stage of so many requests, by new clients: the total, and the server's usage."""
    with contextlib.ExitStack() as stack:
        world = World(directory, stack)
        server = stack.enter_context(Server(directory / "soak.sock"))
        total = 0
        for stage in range(stages):
            visitors = [Visitor(world, server.connect(), stage * CLIENTS + number)
                        for number in range(CLIENTS)]
            with ThreadPoolExecutor(CLIENTS) as pool:
                total += sum(pool.map(Visitor.run, visitors, [requests // CLIENTS] * CLIENTS))
            usage = usage_of(server.process.pid)
            for visitor in visitors:
                visitor.client.close()
            world.assert_unharmed()
            yield total, usage
