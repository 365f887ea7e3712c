"""Fails a test that runs too long, with the native stacks of its process and its children."""

import faulthandler
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO, Any, Generator, Optional

import pytest

from . import watchdog
from .private import find_program, set_tracer

HELP = "Fail a test that runs longer than this, and show its native stacks (0: no limit)"
SERVER_VARIABLE = "STACKD_PYTEST_SERVER"
YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")

Wrapper = Generator[None, Any, None]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("stackd").addoption("--stackd-timeout", metavar="SECONDS", help=HELP)
    # From 8.4 on, pytest knows numbers, and from 9 on it refuses one in TOML for a string.
    kind: Any = "float" if pytest.version_tuple >= (8, 4) else None
    parser.addini("stackd_timeout", HELP, kind)


def parse_seconds(value: Any) -> float:
    try:
        if (seconds := float(value)) >= 0:
            return seconds
    except (TypeError, ValueError):
        pass
    raise pytest.UsageError(f"a stackd timeout is a number of seconds, not {value!r}")


def default_seconds(config: pytest.Config) -> float:
    return parse_seconds(getattr(config.known_args_namespace, "stackd_timeout", None)
                         or config.getini("stackd_timeout") or 0)


def program() -> str:
    try:
        return find_program()
    except FileNotFoundError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Wrapper:
    """Yama lets only an ancestor look at a test's children, so pytest starts again below stackd.
    Nothing of the project has been loaded yet, and output is not yet captured."""
    script = Path(sys.argv[0])
    is_main = script.name in ("pytest", "py.test", "pytest-3") or script.match("pytest/__main__.py")
    if (is_main and SERVER_VARIABLE not in os.environ and default_seconds(early_config)
            and YAMA_SCOPE.exists() and YAMA_SCOPE.read_text().strip() == "1"
            and tuple(sys.argv[1:]) == early_config.invocation_params.args):
        address = os.environ[SERVER_VARIABLE] = f"unix:/tmp/stackd-{os.urandom(8).hex()}.sock"
        os.execv(program(), ["stackd", "run", "--listen", address, "--", sys.executable,
                             *sys.orig_argv[1:]])
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"stackd_timeout(seconds, func_only=False): {HELP}")
    config.pluginmanager.register(Timer(config), "stackd-timer")


class Timer:
    def __init__(self, config: pytest.Config) -> None:
        self.default_seconds = default_seconds(config)
        self.program = program() if self.default_seconds else None
        self.terminal = os.dup(2)  # While a test runs, that is captured.
        self.directory: Optional[str] = getattr(config, "workerinput", {}).get("stackd_directory")
        self.config = config
        self.orders: Optional[IO[bytes]] = None
        self.limit: Optional[dict[str, Any]] = None
        self.is_debugging = False
        config.add_cleanup(lambda: os.close(self.terminal))

    def reports(self) -> Path:
        if not self.directory:
            directory = tempfile.TemporaryDirectory(prefix="stackd-pytest-")
            self.config.add_cleanup(directory.cleanup)
            self.directory = directory.name
        return Path(self.directory)

    def report_path(self, test: str) -> Path:
        return self.reports() / hashlib.sha256(test.encode(errors="replace")).hexdigest()

    def start_watchdog(self) -> IO[bytes]:
        server = [f"--server={address}"] if (address := os.environ.get(SERVER_VARIABLE)) else []
        python_stacks = tempfile.TemporaryFile()
        with subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog.__file__, str(os.getpid()),
                 str(python_stacks.fileno()), self.program or program(), "dump", *server],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.terminal,
                pass_fds=[python_stacks.fileno()], start_new_session=True) as launcher:
            assert launcher.stdin and launcher.stdout
            orders = open(os.dup(launcher.stdin.fileno()), "wb", buffering=0)
            set_tracer(int(launcher.stdout.readline()))
        # Before 3.6, pytest-xdist now and then runs a worker's tests on another thread.
        can_interrupt = threading.current_thread() is threading.main_thread()
        if can_interrupt:
            signal.signal(watchdog.INTERRUPT, self.interrupt)
        faulthandler.register(watchdog.INTERRUPT, python_stacks, chain=can_interrupt)
        for undo in (python_stacks.close, lambda: faulthandler.unregister(watchdog.INTERRUPT),
                     orders.close):
            self.config.add_cleanup(undo)
        return orders

    def set_limit(self, limit: Optional[dict[str, Any]]) -> None:
        self.limit = limit
        if limit and not self.orders:
            self.orders = self.start_watchdog()
        if self.orders:
            self.orders.write(json.dumps(limit).encode() + b"\n")

    def interrupt(self, *_: object) -> None:
        __tracebackhide__ = True
        if self.limit and os.path.exists(self.limit["report"]):
            pytest.fail(self.limit["failure"])

    def time(self, item: pytest.Item, phase: str) -> Wrapper:
        marker = item.get_closest_marker("stackd_timeout")
        seconds = self.default_seconds if marker is None else parse_seconds(
            marker.args[0] if marker.args else marker.kwargs.get("seconds"))
        is_exempt = phase != "call" and marker and marker.kwargs.get("func_only")
        if not seconds or is_exempt or self.is_debugging:
            yield
            return
        report = self.report_path(item.nodeid)
        subject = item.nodeid if phase == "call" else f"The {phase} of {item.nodeid}"
        self.set_limit({"seconds": seconds, "report": str(report),
                        "is_worker": hasattr(self.config, "workerinput"),
                        "failure": f"{subject} ran for more than {seconds:g} s"})
        yield
        self.set_limit(None)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        yield from self.time(item, "setup")

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        yield from self.time(item, "call")

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        yield from self.time(item, "teardown")

    def take_report(self, test: str) -> Optional[str]:
        if not self.directory or not (path := self.report_path(test)).exists():
            return None
        stacks = path.read_text(encoding="utf-8", errors="replace")
        path.unlink()
        return stacks

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Wrapper:
        """The stacks join the failure itself, so that they reach a JUnit file too."""
        report = (yield).get_result()
        if stacks := self.take_report(item.nodeid):
            if report.passed:  # It has caught the interruption, as a bare `except` does.
                report.outcome = "failed"
                report.longrepr = f"{item.nodeid} ran past its limit\n\n{stacks}"
            elif hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("native stacks", stacks)
            else:
                report.sections.append(("native stacks", stacks))

    def pytest_enter_pdb(self) -> None:
        self.is_debugging = True
        self.set_limit(None)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["stackd_directory"] = str(self.reports())

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """With pytest-xdist, the run outlives a worker that had to be killed."""
        report.longrepr = self.take_report(crashitem) or report.longrepr
