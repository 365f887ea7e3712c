"""Many clients put mixed requests to one server, while targets and libraries come and go. Every
answer is checked, and so is what the server holds."""

import contextlib
import json
import os
import random
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from statistics import median
from typing import Callable, Iterator, NamedTuple

from harness import (Client, Json, Program, RpcError, Server, addresses, compile_program, dump,
                     functions, thread_states, wait_until)
from strain import is_sanitized, status_number

CLIENTS = 32
MAX_BUSY_THREADS = 2 * CLIENTS  # A worker for each, and some that watch, stop or close targets.
KEPT_THREADS = 3  # Two idle workers, and one of ThreadSanitizer's.
MAX_GROWTH_KB = 2048


class Usage(NamedTuple):
    resident_kb: int
    descriptors: int
    threads: int


def usage_of(pid: int) -> Usage:
    return Usage(status_number(pid, "VmRSS"), len(os.listdir(f"/proc/{pid}/fd")),
                 status_number(pid, "Threads"))


class Stage(NamedTuple):
    total: int  # Of requests so far.
    busy: Usage  # The most that was seen of each.
    idle: Usage


class World:
    """The processes that all clients share."""

    def __init__(self, directory: Path, stack: contextlib.ExitStack) -> None:
        self.directory = directory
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

    def __init__(self, world: World, server: Server, seed: int) -> None:
        self.world = world
        self.server = server
        self.random = random.Random(seed)
        self.count = 0
        self.connect()

    def connect(self) -> None:
        self.client = Client(self.server.path)
        self.target = self.call("attach", pid=self.world.steady.pid)["target"]

    def reconnect(self) -> None:
        self.client.close()
        self.connect()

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
        """Its libraries are new files, as after a build, and are deleted at its end."""
        with tempfile.TemporaryDirectory(dir=self.world.directory) as place, \
                Program(self.world.host) as host:
            target = self.call("attach", pid=host.pid)["target"]
            for name, library in self.world.libraries.items():
                host.ask(f"visit {shutil.copy(library, place)}")
                names = functions(self.call("frames", target=target, tid=host.pid))
                assert name in names and names.count("visit_library") == 1
                assert self.call("wait", target=target, function=name)["function"] == name
                host.ask("")
        assert self.call("wait", target=target)["state"] == "exited"
        self.call("detach", target=target)

    def run(self, count: int) -> int:
        errands: dict[Callable[[], None], int] = {
            self.read_steady: 120, self.read_code: 30, self.read_witness: 30, self.blunder: 15,
            self.pause: 4, self.follow_a_life: 1, self.reconnect: 1}
        while self.count < count:
            self.random.choices(list(errands), list(errands.values()))[0]()
        return self.count


def await_rest(world: World, server: Server, fresh: Usage) -> Usage:
    """With no clients, a server must be back where it started, but for its caches."""
    pid = server.process.pid
    wait_until(lambda: usage_of(pid).descriptors == fresh.descriptors, "descriptors to be closed")
    wait_until(lambda: usage_of(pid).threads <= fresh.threads + KEPT_THREADS, "threads to end")
    # The going of its libraries shows that the server has tidied up since.
    last = Visitor(world, server, 0)
    last.follow_a_life()
    last.client.close()
    wait_until(lambda: ".so (deleted)" not in Path(f"/proc/{pid}/maps").read_text(),
               "deleted libraries to be let go")
    wait_until(lambda: set(thread_states(pid).values()) == {"S"}, "memory to be given back")
    return usage_of(pid)


def soak(directory: Path, stages: int, requests: int) -> Iterator[Stage]:
    """Each stage has so many requests, by new clients, and then a rest."""
    with contextlib.ExitStack() as stack:
        world = World(directory, stack)
        server = stack.enter_context(Server(directory / "soak.sock"))
        fresh = usage_of(server.process.pid)
        total = 0
        for stage in range(stages):
            visitors = [Visitor(world, server, stage * CLIENTS + number)
                        for number in range(CLIENTS)]
            with ThreadPoolExecutor(CLIENTS) as pool:
                runs = [pool.submit(visitor.run, requests // CLIENTS) for visitor in visitors]
                busy = usage_of(server.process.pid)
                while wait(runs, timeout=0.1).not_done:
                    busy = Usage(*(max(pair) for pair in zip(busy, usage_of(server.process.pid))))
            total += sum(run.result() for run in runs)
            for visitor in visitors:
                visitor.client.close()
            idle = await_rest(world, server, fresh)
            world.assert_unharmed()
            yield Stage(total, busy, idle)


def assert_flat(stages: list[Stage]) -> None:
    """Each rest has checked descriptors and threads. Memory may not grow from half to half."""
    early, late = stages[:len(stages) // 2], stages[len(stages) // 2:]
    assert max(stage.busy.threads for stage in stages) <= MAX_BUSY_THREADS, "too many threads"
    growth_kb = (median(stage.idle.resident_kb for stage in late)
                 - median(stage.idle.resident_kb for stage in early))
    assert is_sanitized() or growth_kb <= MAX_GROWTH_KB, f"memory has grown by {growth_kb} KiB"
