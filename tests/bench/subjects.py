"""Starts the programs that `wide` and `growth` look at. Each stays blocked."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from harness import BUILD, PROGRAMS, ROOT, Program, Word, compile_program, run, wait_until
from symbolizers import build_rust

PACKAGES = BUILD / "bench-packages"
DEBUG_DIRECTORY = PACKAGES / "usr/lib/debug"


def unpack_packages() -> dict[str, str]:
    """Returns the environment to run them in. To install them would start their services."""
    PACKAGES.mkdir(exist_ok=True)
    for name in (ROOT / "scripts/packages/bench.txt").read_text().split():
        if not (PACKAGES / name).exists():
            print(f"Unpacking {name} into {PACKAGES}", flush=True)
            with tempfile.TemporaryDirectory() as downloads:
                run("apt-get", "download", name, cwd=downloads)
                run("dpkg-deb", "--extract", *Path(downloads).iterdir(), PACKAGES)
            (PACKAGES / name).touch()
    return {"LD_LIBRARY_PATH": ":".join(f"{PACKAGES}/{lib}/x86_64-linux-gnu"
                                        for lib in ("lib", "usr/lib"))}


@contextmanager
def ceph(directory: Path) -> Iterator[Program]:
    """It waits for its configuration, and so never reaches for a cluster."""
    os.mkfifo(directory / "ceph.conf")
    with Program(PACKAGES / "usr/bin/ceph-osd", "-f", "-i", 0, "-c", directory / "ceph.conf",
                 env=unpack_packages(), ready=None) as program:
        wait_until(lambda: Path(f"/proc/{program.pid}/wchan").read_text()
                   in ("wait_for_partner", "fifo_open"), "Ceph to open its configuration")
        yield program


@contextmanager
def postgres(_: Path) -> Iterator[Program]:
    """One backend, in the middle of a query. It listens on nothing."""
    programs = PACKAGES / "usr/lib/postgresql/15"
    environment = unpack_packages()
    user: list[Word] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    user = user if os.getuid() == 0 else []  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="stackd-postgres-") as home:
        os.chmod(home, 0o755)
        for part in (programs, PACKAGES / "usr/share/postgresql"):
            shutil.copytree(part, home / part.relative_to(PACKAGES),
                            ignore=shutil.ignore_patterns("bitcode", "man"))
        tools, data = home / programs.relative_to(PACKAGES) / "bin", Path(home, "data")
        data.mkdir()
        os.chown(data, 65534 if user else -1, -1)
        run(*user, tools / "initdb", "--no-sync", "--auth=reject", data, env=environment, cwd=home)
        with Program(*user, tools / "postgres", "--single", "-D", data, "postgres", ready=None,
                     cwd=home, env=environment, stderr=subprocess.DEVNULL) as program:
            program.ask("select count(*) from (select pg_sleep(1e6) from pg_class) sleeps")
            wait_until(lambda: "poll" in Path(f"/proc/{program.pid}/wchan").read_text(), "a sleep")
            yield program
            program.process.terminate()  # So that it frees its shared memory.
            program.process.wait()


def rust(directory: Path) -> Program:
    return Program(build_rust(directory))


def go(directory: Path) -> Program:
    run("/usr/bin/go", "build", "-o", directory / "shop", PROGRAMS / "names/shop.go",
        env={**os.environ, "GOCACHE": f"{directory}/cache", "XDG_CONFIG_HOME": str(directory)})
    return Program(directory / "shop")


def java(directory: Path) -> Program:
    run("javac", "-d", directory, PROGRAMS / "names/Shop.java")
    return Program("java", "-XX:-UsePerfData", "-cp", directory, "Shop")


def parked(directory: Path, threads: int, depth: int, *flags: str) -> Program:
    path = directory / "".join(["parked", *flags])
    return Program(path if path.exists() else compile_program("parked.c", path, *flags),
                   threads, depth)


def libraries(directory: Path, loaded: int, called: int, mappings: int = 0) -> Program:
    """The stack goes through `called` of the `loaded` libraries."""
    if not (directory / "libraries").exists():
        compile_program("libraries.c", directory / "libraries")
        compile_program("libraries.c", directory / "0.so", "-DLIBRARY", "-shared", "-fPIC")
    for index in range(loaded):
        if not (directory / f"{index}.so").exists():
            shutil.copy(directory / "0.so", directory / f"{index}.so")
    return Program(directory / "libraries", loaded, called, mappings, cwd=directory)


def padded(directory: Path, copies: int) -> Program:
    """parked.c, linked after that many copies of itself that never run."""
    unit = directory / "parked.o"
    if not unit.exists():
        compile_program("parked.c", unit, "-c")
        run("objcopy", "--localize-symbol=main", unit, directory / "padding.o")
    path = directory / f"padded-{copies}"
    run("gcc", "-pthread", *[directory / "padding.o"] * copies, unit, "-o", path)
    return Program(path, 1, 30)
