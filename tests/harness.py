"""What the integration tests and the benchmarks share: programs to look at, and a client."""

import atexit
import ctypes
import fcntl
import functools
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar, Union

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
BUILD = Path(os.environ.get("STACKD_BUILD", ROOT / "build")).resolve()
STACKD = BUILD / "stackd"
PATIENCE = 30.0
LIBC = ctypes.CDLL(None)
PR_SET_PTRACER = 0x59616d61

Json = Any
Word = Union[str, int, Path]
T = TypeVar("T")

# No test may reach a debuginfod server that it did not start itself.
os.environ.pop("DEBUGINFOD_URLS", None)


def run(*command: Word, **options: Any) -> str:
    """The output of a command that must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} exited with {done.returncode}:\n{done.stderr}")
    return str(done.stdout)


def with_kernel_headers(compiler: str, flags: Sequence[Word]) -> list[Word]:
    """gcc-multilib would link them for -m32, but cannot be installed beside cross compilers."""
    is_i386 = "-m32" in flags and "-linux-" not in compiler
    return [*flags, *["-idirafter", "/usr/include/x86_64-linux-gnu"] * is_i386]


def compile_program(source: Word, output: Path, *flags: Word, compiler: str = "gcc") -> Path:
    """Builds a file from tests/programs, with -O2 -g unless `flags` say otherwise."""
    run(compiler, "-O2", "-g", "-pthread", "-D_GNU_SOURCE", PROGRAMS / str(source), "-o", output,
        *with_kernel_headers(compiler, flags))
    return output


@functools.cache
def shared_folder() -> Path:
    """With $STACKD_PROGRAMS, every worker and every run that is given it shares the folder."""
    if not (name := os.environ.get("STACKD_PROGRAMS")):
        name = tempfile.mkdtemp(prefix="stackd-programs-")
        atexit.register(shutil.rmtree, name)
    os.chmod(name, 0o755)
    return Path(name)


def make_once(name: str, recipe: object, make: Callable[[Path], object]) -> Path:
    """The file that `make` wrote for this recipe, now or before. Nobody may change it."""
    folder = shared_folder() / hashlib.sha256(repr((name, recipe)).encode()).hexdigest()[:12]
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    with open(f"{folder}.state", "a") as state:
        fcntl.flock(state, fcntl.LOCK_EX)
        if os.fstat(state.fileno()).st_size == 0:
            make(folder / name)
            state.write("made")
    return folder / name


def build_program(source: Word, *flags: Word, compiler: str = "gcc") -> Path:
    """As compile_program, but once for each set of flags."""
    return make_once(Path(str(source)).stem, (source, flags, compiler),
                     lambda output: compile_program(source, output, *flags, compiler=compiler))


def build_go(source: str, *flags: str) -> Path:
    home = shared_folder() / "go"
    return make_once(Path(source).stem, (source, flags), lambda output: run(
        "/usr/bin/go", "build", *flags, "-o", output, PROGRAMS / source,
        env={"PATH": os.environ["PATH"], "HOME": home}))


def wait_until(condition: Callable[[], Optional[T]], what: str = "a condition") -> T:
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.002)
    return value


def thread_states(pid: int) -> dict[int, str]:
    """Each thread's state letter, straight from /proc."""
    states = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            states[int(task.name)] = chr((task / "stat").read_bytes().rpartition(b") ")[2][0])
        except (FileNotFoundError, ProcessLookupError):
            continue
    return states


def functions(thread: Json) -> list[Optional[str]]:
    return [frame.get("function") for frame in thread["frames"]]


def addresses(thread: Json) -> list[int]:
    """The pc of each real frame."""
    return [int(frame["pc"], 16) for frame in thread["frames"] if not frame.get("inline")]


def allow_tracing() -> None:
    """Yama would let only an ancestor look. This lasts through exec, so it suits any language."""
    LIBC.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)


class Program:
    """A process that we start in a group of its own, and end with that group."""

    def __init__(self, *command: Word, ready: Optional[str] = "ready", **options: Any) -> None:
        self.process = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, text=True, errors="replace",
                                        start_new_session=True, preexec_fn=allow_tracing, **options)
        self.pid = self.process.pid
        if ready is not None and (line := self.read_line()) != ready:
            self.close()
            raise RuntimeError(f"{command[0]} said {line!r}, not {ready!r}")

    def read_line(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline()).rstrip("\n")

    def ask(self, line: str) -> str:
        """Sends a line, and returns the line that comes back."""
        assert self.process.stdin
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return self.read_line()

    def wait_until_blocked(self) -> "Program":
        wait_until(lambda: "R" not in thread_states(self.pid).values(), "every thread to block")
        return self

    def close(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        with self.process:
            pass

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RpcError(Exception):
    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.code: int = error["code"]
        self.kind: str = error["data"]["kind"]
        self.message: str = error["message"]


class Client:
    """One connection, with one JSON text per line."""

    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self.input = self.socket.makefile("rb", buffering=1 << 20)
        self.notifications: list[Json] = []

    def send(self, message: Json) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Json:
        return json.loads(self.input.readline().decode("utf-8"))

    def call(self, method: str, **parameters: Json) -> Json:
        self.send({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
        while "id" not in (reply := self.receive()):
            self.notifications.append(reply)
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def notification(self) -> tuple[str, Json]:
        """The next one's method and parameters."""
        message = self.notifications.pop(0) if self.notifications else self.receive()
        return message["method"], message["params"]

    def attach(self, pid: int, **parameters: Json) -> int:
        return int(self.call("attach", pid=pid, **parameters)["target"])

    def close(self) -> None:
        self.input.close()
        self.socket.close()


class Server:
    """`stackd serve` on a socket of its own. Closing it checks that it ends cleanly and silently,
    which is how a sanitizer's report fails a test."""

    def __init__(self, path: Path, *arguments: Word, prefix: Sequence[Word] = (),
                 **options: Any) -> None:
        self.path = path
        self.address = f"unix:{path}"
        self.clients: list[Client] = []
        command = [*prefix, STACKD, "serve", "--listen", self.address, *arguments]
        self.process = subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE,
                                        text=True, errors="replace", **options)
        assert self.process.stderr
        line = self.process.stderr.readline()
        if line != f"listening on {self.address}\n":
            raise RuntimeError(f"the server said {line!r}")

    def connect(self) -> Client:
        self.clients.append(Client(self.path))
        return self.clients[-1]

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def close(self) -> None:
        for client in self.clients:
            client.close()
        if self.process.returncode is not None:
            return
        self.process.terminate()
        messages = self.process.communicate(timeout=PATIENCE)[1]
        if self.process.returncode != 0 or messages:
            raise RuntimeError(f"the server exited with {self.process.returncode}:\n{messages}")

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def dump(pid: int, *arguments: Word, **options: Any) -> Json:
    """A process's entry in `stackd dump --json`."""
    return json.loads(run(STACKD, "dump", "--json", *arguments, pid, **options))["processes"][0]


def thread_named(stacks: Json, name: str) -> Json:
    """The one thread with this name in a `stacks` result."""
    (thread,) = [thread for thread in stacks["threads"] if thread["name"] == name]
    return thread


def oldest_first(stacks: Json) -> list[Json]:
    """The threads of a result as they were started, but one that crashed first. That is not the
    order of their tids, if those wrapped around."""
    return sorted(stacks["threads"], key=lambda thread: (
        "signal" not in thread, thread["tid"] < stacks["pid"], thread["tid"]))


def newest_tid(pid: int) -> int:
    return max(thread_states(pid), key=lambda tid: (tid < pid, tid))


def task_status(pid: int, field: str) -> dict[int, str]:
    """One field of each thread's status file."""
    return {int(task.name): (task / "status").read_text(errors="replace")
            .partition(f"\n{field}:")[2].split()[0] for task in Path(f"/proc/{pid}/task").iterdir()}


def symbol_address(path: Path, name: str) -> int:
    """A symbol's ELF address, according to nm."""
    return next(int(line.split()[0], 16) for line in run("nm", path).splitlines()
                if line.endswith(f" {name}"))
