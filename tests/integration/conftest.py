import contextlib
import itertools
import signal
import tempfile
from pathlib import Path

import pytest
from harness import Program, Server, build_program
from naming import View
from stubs import Network

SLOW_FILES = {"test_architectures", "test_without_tables", "test_wait_for_function", "test_waits",
              "test_unwind", "test_remote_stacks"}


def pytest_configure():
    """Under `&` or nohup these start out ignored, and every child would ignore them too."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    """A file goes whole to one worker, so a slow one at the end would leave the others idle."""
    items.sort(key=lambda item: item.path.stem not in SLOW_FILES)


@pytest.fixture(autouse=True)
def deadline():
    """A program that a fault has frozen never answers. That must fail the test, not hang it."""
    def give_up(*_):
        raise TimeoutError("the test is stuck")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(300)
    yield
    signal.alarm(0)


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def directory(cleanup):
    """Unlike tmp_path, it is short enough for a socket, and other users can read it."""
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stackd-test-")))
    path.chmod(0o755)
    return path


@pytest.fixture
def serve(cleanup, directory):
    """Starts servers, which end with the test."""
    numbers = itertools.count()

    def start_server(*arguments, **options):
        path = directory / f"server{next(numbers)}.sock"
        return cleanup.enter_context(Server(path, *arguments, **options))

    return start_server


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def client(server):
    return server.connect()


@pytest.fixture
def start(cleanup):
    """Starts programs, which end with the test."""
    return lambda *command, **options: cleanup.enter_context(Program(*command, **options))


@pytest.fixture
def look(client, start):
    """Starts a program, and attaches to it once it is waiting."""
    return lambda *command, **options: View(client, start(*command).pid, **options)


@pytest.fixture
def network(cleanup):
    return cleanup.enter_context(Network())


@pytest.fixture
def launch(network):
    """Starts programs for stubs to trace. They end after the stubs, which would keep their exits
    from us."""
    return lambda *command, **options: network.start(*command, ready="ready", **options)


@pytest.fixture
def inside(network, serve):
    """A client of a server that can reach the stubs in `network`."""
    return serve(prefix=network.prefix).connect()


@pytest.fixture(scope="session")
def build():
    """Builds each program once for each set of flags. Tests must not change the result."""
    return build_program
