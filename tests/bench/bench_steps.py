"""A walk at every instruction of a program with no tables, on each emulated architecture."""

from pathlib import Path

from cross import VARIANTS
from harness import Server
from stepper import step_through
from stubs import Network


def run(directory: Path, rounds: int) -> None:
    print("\nSingle steps under qemu with no tables or symbols, and how many gave a wrong stack")
    with Network() as network, Server(directory / "steps.sock") as server:
        for name, variant in VARIANTS.items():
            for flags in (("-O2", "-static"), ("-Os",)):
                count, wrong = step_through(server.connect(), network,
                                            directory / f"{name}{flags[0]}-root", variant, *flags,
                                            is_wiped=True, limit=300 * rounds)
                print(f"  {name:16} {' '.join(flags):12} {count:6} {len(wrong):4}", flush=True)
