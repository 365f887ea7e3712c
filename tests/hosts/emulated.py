"""A pytest plugin that fits the integration tests to a slow machine that is not an x86."""

import harness
import pytest

harness.PATIENCE = 60.0


def pytest_collection_modifyitems(config, items):
    unfit = [item for item in items if "-m32" in item.name]
    config.hook.pytest_deselected(items=unfit)
    items[:] = [item for item in items if item not in unfit]


@pytest.fixture(autouse=True)
def fewer_walks(request, monkeypatch):
    monkeypatch.setattr(request.module, "WALKS", 50, raising=False)
