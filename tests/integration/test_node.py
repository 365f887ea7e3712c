"""Runs tests/node, where Microsoft's client libraries speak DAP and JSON-RPC to stackd."""

import json
import os
import subprocess

import pytest
from cores import dumping, gdb_batch, kernel_core
from harness import PATIENCE, ROOT, STACKD, Program, run

NODE_TESTS = ROOT / "tests" / "node"


@pytest.fixture(scope="module")
def files(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("node")
    crashing = build("crashing.c")
    core = directory / "crashing.core"
    run(*gdb_batch("-ex", "run", "-ex", f"gcore {core}", "--args", crashing, "fault"))
    with Program(*dumping(build("parked.c"), 0, 1), cwd=directory) as program:
        cut_core = kernel_core(program)
    os.truncate(cut_core, cut_core.stat().st_size // 2)
    return {"stackd": STACKD, "crashing": crashing, "core": core, "cutCore": cut_core,
            "parked": build("parked.c"), "sanitized": build("crashing.c", "-fsanitize=address"),
            "tableless": build("parked.c", "-g0", "-fno-asynchronous-unwind-tables")}


@pytest.mark.parametrize("name", sorted(path.name for path in NODE_TESTS.glob("*.test.js")))
def test_in_node(name, files, directory, network):
    assert (NODE_TESTS / "node_modules").exists(), "run `npm ci` in tests/node"
    given = json.dumps({**files, "directory": directory}, default=str)
    node = network.start("node", NODE_TESTS / name, stderr=subprocess.STDOUT,
                         env={**os.environ, "STACKD_TEST_FILES": given})
    report = node.process.stdout.read()
    assert node.process.wait(PATIENCE) == 0 and "ok 1 " in report, report
