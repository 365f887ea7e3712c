"""`serve --log-level`."""

import re
import shutil

import pytest
from harness import PATIENCE, RpcError


def lines_of(server):
    """Ends the server, and returns its log without the times."""
    server.process.terminate()
    lines = server.process.communicate(timeout=PATIENCE)[1].splitlines()
    assert server.process.returncode == 0
    return [re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ (.*)", line)[1] for line in lines]


@pytest.mark.parametrize("level, shown", [("error", ()), ("warning", ("warning",)),
                                          ("INFO", ("warning", "info"))])
def test_each_attach_detach_and_refusal_has_a_line(serve, start, build, directory, level, shown):
    pid = start(shutil.copy(build("calls.c"), directory / "a\n\x1b[2Jé")).pid
    server = serve("--log-level", level)
    client = server.connect()
    client.call("detach", target=client.attach(pid))
    with pytest.raises(RpcError) as failure:
        client.call("x\ry")
    client.attach(pid)
    message = failure.value.message.replace("\r", "\\u000d")
    assert lines_of(server) == [line for line in [
        f"info: client 1: attached target 1 to pid {pid} (a\\u000a\\u001b[2Jé)",
        "info: client 1: detached target 1",
        f"warning: client 1: refused x\\u000dy: methodNotFound: {message}",
        f"info: client 1: attached target 2 to pid {pid} (a\\u000a\\u001b[2Jé)",
        "info: client 1: detached target 2"] if line.startswith(shown)]


def test_a_log_that_nobody_reads_stalls_nothing(serve):
    server = serve("--log-level", "warning")
    client = server.connect()

    def be_refused(count):
        client.send([1] * count)
        assert len(client.receive()) == count

    for _ in range(20):
        be_refused(1000)
    kept = server.process.stderr.buffer.raw.read(1 << 21).count(b"\n")
    be_refused(1)
    assert lines_of(server)[-1].endswith(f"({20000 - kept} earlier lines were dropped)")
