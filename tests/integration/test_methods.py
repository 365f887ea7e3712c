"""The walk options, and the methods that are not about walks."""

import base64
import re
from pathlib import Path

import pytest
from harness import RpcError, addresses, functions, run, symbol_address


@pytest.fixture
def program(start, build):
    return start(build("calls.c")).wait_until_blocked()


@pytest.fixture
def walk(program, client):
    target = client.attach(program.pid)
    return lambda **options: client.call("frames", target=target, tid=program.pid, **options)


def test_start_and_count_give_every_slice_of_a_stack(walk):
    whole = walk()["frames"]
    for start in range(len(whole) + 2):
        for count in range(len(whole) + 2):
            thread = walk(start=start, count=count)
            assert thread["frames"] == whole[start:start + count]
            has_more = start + count < len(whole)
            assert thread["end"]["reason"] == ("limit" if has_more else "outermost")


def test_each_symbol_level_adds_to_the_one_before(walk):
    none, names, full = (walk(symbols=level) for level in ("none", "names", "full"))
    assert addresses(none) == addresses(names) == addresses(full)
    index = functions(names).index("middle")
    assert set(none["frames"][index]) == {"pc", "sp", "method", "module", "offset"}
    assert names["frames"][index] == none["frames"][index] | {"function": "middle"}
    inlined, holder = full["frames"][functions(full).index("inlined"):][:2]
    assert (inlined["inline"], inlined["pc"], holder["function"]) == (True, holder["pc"], "outer")
    assert {"file", "line", "column"} < set(holder) and "inline" not in holder


def test_registers_are_those_that_each_frame_still_knows(walk):
    top, *_, bottom = walk(registers=True)["frames"]
    assert len(top["registers"]) == 17
    assert set(bottom["registers"]) == {"rip", "rsp", "rbp", "rbx", "r12", "r13", "r14", "r15"}
    assert (bottom["registers"]["rip"], bottom["registers"]["rsp"]) == (bottom["pc"], bottom["sp"])


def test_excluded_frames_are_left_out_and_not_counted(walk):
    whole = walk()["frames"]
    own = [frame for frame in whole if frame["module"] == "calls"]
    assert walk(exclude=["libc.so.6"])["frames"] == own
    assert walk(exclude=["libc.so.6"], start=1, count=2)["frames"] == own[1:3]
    (middle,) = [frame for frame in whole if frame["function"] == "middle"]
    call = {"from": hex(int(middle["pc"], 16) - 1), "to": middle["pc"]}
    assert walk(exclude=[call])["frames"] == [frame for frame in whole if frame != middle]


@pytest.mark.parametrize("function", ["middle", "inlined"])
def test_stop_at_ends_the_walk_with_that_function(walk, function):
    thread = walk(stopAt=function)
    assert (functions(thread)[-1], thread["end"]) == (function, {"reason": "stopAt"})
    assert walk(stopAt=function[:3])["end"] == {"reason": "outermost"}


def test_stop_at_works_without_symbols(walk):
    assert addresses(walk(stopAt="middle", symbols="none")) == addresses(walk(stopAt="middle"))


def test_with_no_methods_there_is_only_the_top_frame(walk):
    thread = walk(methods=[])
    assert (len(addresses(thread)), thread["end"]) == (1, {"reason": "noRule"})


def test_hello_says_what_the_server_is(client):
    hello = client.call("hello")
    assert (hello["name"], hello["protocol"]) == ("stackd", 1)
    assert "x86_64" in hello["architectures"] and re.fullmatch(r"\d+\.\d+\.\d+", hello["version"])


def test_attach_threads_and_detach(program, client):
    assert client.call("attach", pid=program.pid) == {
        "target": 1, "pid": program.pid, "arch": "x86_64", "state": "running"}
    assert client.call("threads", target=1)["threads"] == [
        {"tid": program.pid, "name": "calls", "state": "sleeping"}]
    assert client.call("stats")["targets"] == 1
    with pytest.raises(RpcError) as failure:
        client.call("frames", target=1, tid=1)
    assert failure.value.kind == "noSuchThread"
    assert client.call("detach", target=1) == {}
    assert client.call("stats")["targets"] == 0
    with pytest.raises(RpcError) as failure:
        client.call("threads", target=1)
    assert failure.value.kind == "unknownTarget"


def test_modules_agree_with_the_kernel_and_readelf(program, build, client):
    path = build("calls.c")
    modules = {each["name"]: each for each in client.call("modules", pid=program.pid)["modules"]}
    assert set(modules) == {"calls", "libc.so.6", "ld-linux-x86-64.so.2", "[vdso]"}
    base = "0x" + Path(f"/proc/{program.pid}/maps").read_text().partition("-")[0]
    own = modules["calls"]
    assert (own["path"], own["start"], own["bias"]) == (str(path), base, base)
    assert f"Build ID: {own['buildId']}\n" in run("readelf", "--notes", path)
    assert modules["[vdso]"]["source"] == "memory"


def test_read_memory_and_symbolize_take_runtime_addresses(program, build, client):
    target = client.attach(program.pid)
    bias = int(client.call("modules", target=target)["modules"][0]["bias"], 16)
    greeting, middle = (hex(bias + symbol_address(build("calls.c"), name))
                        for name in ("greeting", "middle"))
    assert client.call("readMemory", target=target, address=greeting, length=13) == {
        "data": base64.b64encode(b"hello, reader").decode()}
    found = client.call("symbolize", target=target, addresses=[middle, "0x10"])["addresses"]
    assert [functions(entry) for entry in found] == [["middle"], [None]]


def test_a_read_says_where_memory_ends(program, client):
    target = client.attach(program.pid)
    end = int(re.search(r"-(\w+) .*\[stack]", Path(f"/proc/{program.pid}/maps").read_text())[1], 16)
    result = client.call("readMemory", target=target, address=hex(end - 5), length=100)
    assert (len(base64.b64decode(result["data"])), result["unreadable"]) == (5, hex(end))
    with pytest.raises(RpcError, match="0x10") as failure:
        client.call("readMemory", target=target, address="0x10", length=1)
    assert failure.value.kind == "unreadable"
