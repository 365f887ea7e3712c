"""Many threads, and one very deep one."""

from pathlib import Path

from harness import STACKD, Program, Server, addresses, compile_program
from measure import command, compare, request, require
from peers import eu_stack


def run(directory: Path, rounds: int) -> None:
    parked = compile_program("parked.c", directory / "parked")
    for title, threads, depth in [("1,000 threads, 30 deep", 1000, 30),
                                  ("One thread, 100,000 deep", 1, 100000)]:
        with Program(parked, threads, depth) as program, Server(directory / "socket") as server:
            client = server.connect()
            target = client.attach(program.pid)
            found = client.call("stacks", target=target, symbols="none")["threads"]
            require({each["tid"]: addresses(each) for each in found} == eu_stack(program.pid),
                    "stackd and eu-stack found different return addresses")
            compare(title, [
                request("stackd stacks, warm", server, client, target=target),
                command("stackd dump", STACKD, "dump", program.pid),
                command("stackd dump --json --symbols none", STACKD, "dump", "--json", "--symbols",
                        "none", program.pid),
                command("eu-stack -q (no names)", "eu-stack", "-q", "-n", 0, "-p", program.pid),
            ], rounds)
