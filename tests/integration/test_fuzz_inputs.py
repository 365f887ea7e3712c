"""Each fuzz target passes its own checks on its seeds, and on the inputs that once broke it."""

import pytest
from fuzz_seeds import SEEDS, write_seeds
from harness import BUILD, ROOT, run

TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))


@pytest.mark.parametrize("name", TARGETS)
def test_known_inputs_pass(directory, name):
    assert name in SEEDS
    write_seeds(name, directory)
    inputs = [*directory.iterdir(), *ROOT.glob(f"tests/fuzz/inputs/{name}/*")]
    assert int(run(BUILD / "tests" / f"fuzz_{name}", *inputs)) == len(inputs) > 1
