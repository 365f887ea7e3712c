"""Addresses to functions, lines and inlined calls, beside llvm-symbolizer and eu-addr2line."""

import json
import os
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

from harness import STACKD, Server, Word
from measure import Contender, command, compare, require, resident_peak_kb
from symbolizers import SUBJECTS, differences, llvm_frames, random_code_addresses

MANY = 10_000
FEW = 20
WARM_BATCH = 1_000
LAST = "0xfedcba9876"  # In no program. Its echo shows that a peer has answered all before it.


def request(path: Path, addresses: list[str]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "symbolize",
                       "params": {"path": str(path), "addresses": addresses}}).encode() + b"\n"


def lines(addresses: list[str]) -> bytes:
    return "".join(f"{address}\n" for address in addresses).encode()


def peers(path: Path, known_address: str) -> dict[str, list[Word]]:
    found: dict[str, list[Word]] = {"llvm-symbolizer": ["llvm-symbolizer", "-a", f"--obj={path}"]}
    elfutils = ["eu-addr2line", "-afiC", "-e", str(path)]
    if subprocess.run([*elfutils, known_address], capture_output=True).returncode == 0:
        found["eu-addr2line"] = [*elfutils]
    else:
        print(f"\neu-addr2line finds no lines in {path.name}, which has no .debug_aranges")
    return found


class Resident:
    """A tool that stays running, and answers on its standard output."""

    def __init__(self, stack: ExitStack, *words: Word) -> None:
        self.process = stack.enter_context(subprocess.Popen(
            [str(word) for word in words], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL))

    def ask(self, question: bytes, end: bytes) -> None:
        """Reads until `end` has come."""
        assert self.process.stdin and self.process.stdout
        writer = threading.Thread(target=os.write, args=(self.process.stdin.fileno(), question))
        writer.start()
        seen = b""
        while end not in seen:
            part = os.read(self.process.stdout.fileno(), 1 << 16)
            require(part != b"", "a tool ended early")
            seen = seen[-len(end):] + part
        writer.join()


def warm(name: str, tool: Resident, questions: list[bytes], end: bytes) -> Contender:
    remaining = iter(questions)
    tool.ask(next(remaining), end)
    return Contender(name, lambda: tool.ask(next(remaining), end),
                     lambda: resident_peak_kb(tool.process.pid))


def compare_cold(title: str, path: Path, tools: dict[str, list[Word]], addresses: list[str],
                 rounds: int) -> None:
    compare(f"{title}, cold: a new process for {len(addresses)} addresses", [
        command("stackd symbolize", STACKD, "serve", "--stdio", input=request(path, addresses)),
        *[command(name, *words, input=lines(addresses)) for name, words in tools.items()],
    ], rounds)


def compare_warm(title: str, path: Path, tools: dict[str, list[Word]], rounds: int) -> None:
    """After one large batch, each round brings addresses that no tool has seen."""
    addresses = random_code_addresses(path, MANY + WARM_BATCH * (rounds + 1))
    batches = [addresses[:MANY], *[addresses[start:start + WARM_BATCH]
                                   for start in range(MANY, len(addresses), WARM_BATCH)]]
    with ExitStack() as stack:
        compare(f"{title}, warm: {WARM_BATCH} new addresses", [
            warm("stackd symbolize", Resident(stack, STACKD, "serve", "--stdio"),
                 [request(path, batch) for batch in batches], b"\n"),
            *[warm(name, Resident(stack, *words),
                   [lines([*batch, LAST]) for batch in batches], LAST.encode()[2:])
              for name, words in tools.items()],
        ], rounds)


def run(directory: Path, rounds: int) -> None:
    with Server(directory / "socket") as server:
        for title, build in SUBJECTS.items():
            path = build(directory)
            addresses = random_code_addresses(path, MANY)
            ours = server.connect().call("symbolize", path=str(path), addresses=addresses)
            different = differences(ours["addresses"], llvm_frames(path, addresses))
            require(len(different) <= MANY / 1000, f"stackd and llvm-symbolizer differ on {title}")
            # eu-addr2line fails if the last address has no line.
            known = next(answer["address"] for answer in ours["addresses"]
                         if "line" in answer["frames"][0])
            tools = peers(path, known)
            compare_cold(title, path, tools, [*addresses[1:FEW], known], rounds)
            compare_warm(title, path, tools, rounds)
            for name, words in tools.items():  # eu-addr2line takes seconds, so it gets one round.
                compare_cold(title, path, {name: words}, [*addresses[1:], known],
                             1 if name == "eu-addr2line" else rounds)
