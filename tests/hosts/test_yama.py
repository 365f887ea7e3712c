"""Yama's restricted tracing. It is a setting of the whole machine, so only an emulated one has
these tests run."""

import subprocess
from pathlib import Path

import pytest
from harness import STACKD, wait_until
from running import stackd_run

NOBODY = {"user": 65534, "group": 65534}
SPIN = ["sh", "-c", "while :; do :; done"]


@pytest.fixture(autouse=True)
def restricted():
    setting = Path("/proc/sys/kernel/yama/ptrace_scope")
    earlier = setting.read_text()
    setting.write_text("1")
    yield
    setting.write_text(earlier)


@pytest.mark.parametrize("command", [["sleep", "1000"], SPIN], ids=["blocked", "running"])
def test_a_stranger_is_refused_with_the_reason(command):
    with subprocess.Popen(command, **NOBODY) as process:
        try:
            wait_until(lambda: command[0] in Path(f"/proc/{process.pid}/comm").read_text())
            done = subprocess.run([STACKD, "dump", str(process.pid)], capture_output=True,
                                  text=True, **NOBODY)
        finally:
            process.kill()
    assert done.returncode != 0 and "kernel.yama.ptrace_scope is 1" in done.stderr


@pytest.mark.parametrize("mode", [[], ["--catch"]], ids=["plain", "catch"])
def test_run_reads_its_own_tree_and_the_orphans_in_it(mode):
    done = stackd_run("--timeout", 3, *mode, "sh", "-c", f"(sleep 1000 &); {SPIN[2]}", **NOBODY)
    assert done.returncode == 124 and "no access" not in done.stderr
    assert done.stderr.count("__libc_start_main") == 2 and "nanosleep" in done.stderr
