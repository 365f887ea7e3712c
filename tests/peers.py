"""The tools whose answers stackd's are compared with."""

import re
import subprocess

from harness import run

# stackd shows no arguments, so gdb is spared them.
BACKTRACES = "thread apply all bt -frame-arguments presence -entry-values no"


def eu_stack(pid: int, check: bool = True) -> dict[int, list[int]]:
    """Each thread's pc and return addresses. With `check`, it must finish every stack."""
    stacks: dict[int, list[int]] = {}
    words = ["eu-stack", "-q", "-n", "0", "-p", str(pid)]
    output = run(*words) if check else subprocess.run(words, capture_output=True, text=True).stdout
    for line in output.splitlines():
        if heading := re.match(r"TID (\d+):", line):
            frames = stacks[int(heading[1])] = []
        elif line.startswith("#"):
            frames.append(int(line.split()[1], 16))
    return stacks


def gdb_command(pid: int) -> list[str]:
    return ["gdb", "-q", "-nx", "-iex", "set debuginfod enabled off", "-iex", "set width 0",
            "-iex", "set height 0", "-p", str(pid)]


class Gdb:
    """A gdb that stays attached, and so holds the process stopped."""

    def __init__(self, pid: int) -> None:
        self.process = subprocess.Popen(gdb_command(pid), stdin=subprocess.PIPE, bufsize=0,
                                        stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.read_to_prompt()

    def read_to_prompt(self) -> str:
        assert self.process.stdout
        output = bytearray()
        while not output.endswith(b"(gdb) "):
            if not (part := self.process.stdout.read(1 << 16)):
                raise RuntimeError(f"gdb ended:\n{output.decode()}")
            output += part
        return output.decode(errors="replace")

    def ask(self, command: str) -> str:
        assert self.process.stdin
        self.process.stdin.write(command.encode() + b"\n")
        return self.read_to_prompt()

    def __enter__(self) -> "Gdb":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate(b"detach\n")


def gdb_functions(backtraces: str) -> dict[int, list[str]]:
    """Each thread's functions, from the output of `thread apply all bt`."""
    stacks: dict[int, list[str]] = {}
    for line in backtraces.splitlines():
        if heading := re.match(r"Thread \d+ .*\(LWP (\d+)\)", line):
            frames = stacks[int(heading[1])] = []
        elif stacks and (frame := re.match(r"#\d+ +(?:0x\w+ in )?(\S+)", line)):
            frames.append(frame[1])
    return stacks
