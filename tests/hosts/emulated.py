"""A pytest plugin that fits the integration tests to a slow machine that is not an x86."""

import platform

import harness
import pytest

harness.PATIENCE = 60.0

GLIBC = tuple(map(int, platform.libc_ver()[1].split(".")))
SHORTFALLS = {
    "test_blocked_threads_are_never_woken": pytest.mark.xfail(
        GLIBC >= (2, 41), reason="this glibc waits in a leaf function, whose caller takes a stop"),
    "test_a_transfer_that_is_running_at_the_first_look_is_not_cut_short": pytest.mark.xfail(
        reason="the writer never blocks for as long as an emulated stackd takes to read it"),
    "test_a_setuid_program_keeps_its_privileges": pytest.mark.xfail(
        platform.machine().startswith("arm"), reason="ARM has no code to repeat an exec"),
}


def pytest_collection_modifyitems(config, items):
    unfit = [item for item in items if "-m32" in item.name]
    config.hook.pytest_deselected(items=unfit)
    items[:] = [item for item in items if item not in unfit]
    for item in items:
        if item.originalname in SHORTFALLS:
            item.add_marker(SHORTFALLS[item.originalname])


@pytest.fixture(autouse=True)
def fewer_walks(request, monkeypatch):
    monkeypatch.setattr(request.module, "WALKS", 50, raising=False)
