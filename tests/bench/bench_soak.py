"""A million checked requests from 32 clients, and what the server holds along the way."""

from pathlib import Path

from soak import soak


def run(directory: Path, rounds: int) -> None:
    print(f"\n  {'requests':>9} {'MB':>6} {'descriptors':>12} {'threads':>8}")
    for total, usage in soak(directory, rounds, 1_000_000 // rounds + 32):
        print(f"  {total:9} {usage.resident_kb / 1024:6.1f} {usage.descriptors:12} "
              f"{usage.threads:8}", flush=True)
