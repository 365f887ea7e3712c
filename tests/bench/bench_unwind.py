"""`unwind` for a frontend that owns the process, beside `frames` on the same paused thread."""

from pathlib import Path

from frontend import feed, memory_of, modules_in_maps
from harness import Json, Program, Server, compile_program
from measure import Contender, compare, require

CHUNK = 16 << 10


def run(directory: Path, rounds: int) -> None:
    with Program(compile_program("calls.c", directory / "calls"), 30) as program, \
            Server(directory / "socket") as server:
        pid = program.wait_until_blocked().pid
        client = server.connect()
        attached = client.call("attach", pid=pid)
        thread = {"target": attached["target"], "tid": pid}
        client.call("pause", target=attached["target"])
        registers = client.call("frames", **thread, registers=True)["frames"][0]["registers"]
        request = {"arch": attached["arch"], "registers": registers,
                   "modules": modules_in_maps(pid)}
        memory: list[Json] = []
        frames = feed(client, memory_of(pid), memory, CHUNK, **request)[-1]["frames"]
        require(frames == client.call("frames", **thread)["frames"],
                "unwind and frames found different frames")
        libraries = sorted(Path("/usr/lib/x86_64-linux-gnu").glob("lib*.so.*.*"))[:300]
        crowded = {**request, "modules": request["modules"] + [
            {"path": str(path), "base": hex((1 + index) << 32)}
            for index, path in enumerate(libraries)]}
        compare(f"One thread of {len(frames)} frames, warm, through a Python client", [
            Contender("unwind, given the stack",
                      lambda: client.call("unwind", memory=memory, **request), repeats=50),
            Contender("unwind, starting with no memory",
                      lambda: feed(client, memory_of(pid), [], CHUNK, **request), repeats=50),
            Contender(f"unwind, with {len(crowded['modules'])} modules",
                      lambda: client.call("unwind", memory=memory, **crowded), repeats=50),
            Contender("frames, on the paused process",
                      lambda: client.call("frames", **thread), repeats=50),
        ], rounds)
