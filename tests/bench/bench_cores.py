"""Every stack in a core: a small one, one with 10 GiB of heap, and one with 2,000 threads."""

from pathlib import Path

from cores import dump_core, dumping, gdb_batch, gdb_stacks, kernel_core
from harness import STACKD, Program, Word, addresses, compile_program
from measure import command, compare, require


def measure(title: str, rounds: int, program: Path, *arguments: Word) -> None:
    with Program(*dumping(program, *arguments), cwd=program.parent) as process:
        core = kernel_core(process.wait_until_blocked())
    threads = dump_core(core)["threads"]
    require({thread["tid"]: addresses(thread) for thread in threads} == gdb_stacks(program, core),
            "stackd and gdb found different return addresses")
    title = f"{title}: {len(threads)} threads, {core.stat().st_size >> 20} MiB, mostly sparse"
    eu_stack: list[Word] = ["eu-stack", "--core", core, "-e", program]
    compare(title, [
        command("stackd dump --core", STACKD, "dump", "--core", core),
        command("gdb -batch", *gdb_batch("-ex", "thread apply all bt", program, core)),
        command("eu-stack -s -i", *eu_stack, "-s", "-i"),
    ], rounds)
    compare(f"{title}; names but no lines", [
        command("stackd dump --core --symbols names",
                STACKD, "dump", "--core", core, "--symbols", "names"),
        command("eu-stack", *eu_stack),
    ], rounds)
    core.unlink()


def run(directory: Path, rounds: int) -> None:
    parked = compile_program("parked.c", directory / "parked")
    doomed = compile_program("doomed.c", directory / "doomed")
    measure("A small core", rounds, doomed)
    measure("The same with a huge heap", rounds, doomed, 10)
    measure("A typical core", rounds, parked, 64, 30)
    measure("Many threads", rounds, parked, 2000, 5)
