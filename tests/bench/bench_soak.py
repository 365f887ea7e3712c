"""A million checked requests from 32 clients. It fails unless what the server holds stays flat."""

from pathlib import Path

from soak import Usage, assert_flat, soak


def columns(usage: Usage) -> str:
    return f"{usage.resident_kb / 1024:9.1f} {usage.descriptors:12} {usage.threads:8}"


def run(directory: Path, rounds: int) -> None:
    count = max(rounds, 2)
    print(f"\n  {'requests':>9}",
          *(f"{state}: MB".rjust(9) + "  descriptors  threads" for state in ("busy", "idle")))
    stages = []
    for stage in soak(directory, count, 1_000_000 // count + 32):
        print(f"  {stage.total:9}", columns(stage.busy), columns(stage.idle), flush=True)
        stages.append(stage)
    assert_flat(stages)
