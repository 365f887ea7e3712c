"""A stub is not trusted: whatever it does, the answer is right or the error says why."""

import itertools
import random
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from harness import STACKD, RpcError, addresses, dump, functions
from scripted_stub import HOSTED, PLAIN, ScriptedStub, frame, packet


@pytest.fixture
def program(build, start):
    return start(build("parked.c"), 0, 1).wait_until_blocked()


@pytest.fixture
def stub(directory, program):
    numbers = itertools.count()
    return lambda *script, **options: ScriptedStub(directory / f"stub{next(numbers)}", program.pid,
                                                   *script, **options)


def replacing(prefix, wire):
    """Sends `wire` for every request that starts with `prefix`."""
    return lambda request, reply: wire if request.startswith(prefix) else packet(reply)


def assert_walks(client, stub, program):
    (thread,) = client.call("stacks", remote=stub.address, symbols="none")["threads"]
    assert addresses(thread) == addresses(dump(program.pid, "--symbols", "none")["threads"][0])
    assert stub.finish()[-1] == "D"


@pytest.mark.parametrize("features, read", [
    (PLAIN, "m"), (PLAIN + ";QStartNoAckMode+", "m"), (HOSTED, "m"),
    (HOSTED + ";binary-upload+", "x"), (HOSTED + ";qEcho+", "x")])
def test_each_dialect_is_spoken_and_only_a_known_stub_is_pipelined(client, stub, program, features,
                                                                   read):
    speaker = stub(features=features)
    assert_walks(client, speaker, program)
    assert {request[0] for request in speaker.requests} & set("mx") == {read}
    assert speaker.was_pipelined == features.startswith(HOSTED)


@pytest.mark.parametrize("features", [PLAIN, HOSTED])
def test_fragments_noise_and_console_output_change_nothing(client, stub, program, features):
    def chatter(_, reply):
        return b"+\r\n" + packet(b"O" + b"\x1b[2Jhello".hex().encode()) + packet(reply)

    assert_walks(client, stub(chatter, features=features, piece_size=3), program)


def test_short_reads_are_completed(client, stub, program):
    assert_walks(client, stub(lambda request, reply: packet(
        reply[:1000] if request[0] == "m" else reply), features=HOSTED), program)


@pytest.mark.parametrize("fault", [b"$OK#00", b"-"])
def test_with_acknowledgements_a_damaged_packet_is_sent_again(client, stub, program, fault):
    turns = itertools.cycle([True, False])
    assert_walks(client, stub(lambda _, reply: fault if next(turns) else packet(reply)), program)


def test_registers_are_placed_by_number_and_offset(client, stub, program):
    files = {
        "target.xml": '<target><architecture>i386:x86-64</architecture><xi:include href="a.xml"/>'
                      '<reg name="pad" bitsize="448" regnum="0"/></target>',
        "a.xml": '<feature><reg name="rsp" bitsize="64" regnum="5"/>'
                 '<reg name="rip" bitsize="64" offset="128"/></feature>'}

    def describe(request, reply):
        is_file = request.startswith("qXfer:features")
        return packet(b"l" + files[request.split(":")[3]].encode() if is_file else reply)

    assert_walks(client, stub(describe, features=PLAIN + ";qXfer:features:read+"), program)


@pytest.mark.parametrize("prefix", ["g", "Hg"])
def test_a_thread_with_no_registers_is_unavailable(client, stub, prefix):
    stacks = client.call("stacks", remote=stub(replacing(prefix, packet(b"E01"))).address)
    assert stacks["threads"][0]["end"] == {"reason": "unavailable",
                                           "message": "the stub did not give its registers"}


XML = "qXfer:features"
FAULTS = {
    "checksum": ("g", b"$00#00", "wrong checksum"),
    "run": ("g", frame(b"*!"), "broken run or escape"),
    "escape": ("g", frame(b"00}"), "broken run or escape"),
    "run bomb": ("g", frame(b"0" + b"*~" * 20000), "past the limit"),
    "silence": ("g", b"", "did not answer .* within 0.5 s"),
    "half a packet": ("qXfer:auxv", b"$0011", "did not answer"),
    "flood": ("qXfer:auxv", packet(b"l") * 99, "not asked for"),
    "long read": ("m", packet(b"11" * 5000), "with too many"),
    "not hex": ("m", packet(b"zzzz"), 'with "zzzz"'),
    "stop": ("?", packet(b"hello"), 'sent "hello"'),
    "xml": (XML, packet(b"l<target><"), "bad XML"),
    "include loop": (XML, packet(b'l<xi:include href="target.xml"/>'), "endless includes"),
    "include name": (XML, packet(b'l<xi:include href="#00$k"/>'), "bad or endless includes"),
    "architecture": (XML, packet(b"l<architecture>vax</architecture>"), '"vax", which is not'),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_is_named_and_the_stub_is_still_told_to_detach(client, stub, fault):
    prefix, wire, message = FAULTS[fault]
    liar = stub(replacing(prefix, wire), features=HOSTED + (f";{XML}:read+" * (prefix == XML)))
    timeout = {"stubTimeoutMs": 500} if "did not answer" in message else {}
    with pytest.raises(RpcError, match=message) as failure:
        client.call("stacks", remote=liar.address, **timeout)
    assert liar.address in failure.value.message
    assert liar.finish()[-1] == "D"


@pytest.mark.parametrize("features", [PLAIN, HOSTED])
def test_a_drop_at_each_step_is_an_error(client, stub, program, features):
    whole = stub(features=features)
    assert_walks(client, whole, program)
    for step in range(len(whole.requests) - 1):
        turns = itertools.count()
        quitter = stub(lambda _, reply: None if next(turns) == step else packet(reply),
                       features=features)
        with pytest.raises(RpcError, match="closed the connection") as failure:
            client.call("stacks", remote=quitter.address, symbols="none")
        assert failure.value.kind == "remoteFailed"


def test_scrambled_replies_never_break_the_server(client, stub, program):
    for seed in range(60):
        chance = random.Random(seed)

        def scramble(request, reply):
            body = bytearray(reply)
            for _ in range(chance.choice([0, 0, 30]) if body and request != "qSupported" else 0):
                body[chance.randrange(min(len(body), 1600))] = chance.choice(b"0127f")
            return packet(body if request[0] in "mg" or seed % 4 == 0 else reply)

        try:
            assert client.call("stacks", remote=stub(scramble, features=HOSTED).address,
                               symbols="none")["arch"] == "x86_64"
        except RpcError as error:
            assert error.kind in ("remoteFailed", "unsupported", "noSuchProcess")
    assert_walks(client, stub(), program)


def test_a_local_file_that_is_cut_short_gives_way_to_a_copy(build, start, client, directory):
    path = Path(shutil.copy(build("calls.c", "-rdynamic"), directory))
    pid = start(path).wait_until_blocked().pid
    data = path.read_bytes()
    path.unlink()
    path.write_bytes(data[:4096])
    stub = ScriptedStub(directory / "stub", pid, features=HOSTED)
    (thread,) = client.call("stacks", remote=stub.address)["threads"]
    assert {"inner", "middle", "outer", "main"} <= set(functions(thread))


def test_a_silent_stub_holds_up_no_other_target(client, stub, program):
    may_answer = threading.Event()
    slow = stub(lambda _, reply: may_answer.wait() and packet(reply))
    client.send({"jsonrpc": "2.0", "id": 2, "method": "attach", "params": {"remote": slow.address}})
    assert_walks(client, stub(), program)
    may_answer.set()
    assert client.receive()["result"]["pid"] == program.pid
    client.call("detach", target=1)
    assert slow.finish()[-1] == "D"


def test_a_stub_that_cannot_interrupt_is_not_asked_to(client, stub):
    qemu = stub(replacing("c", b"+"), features=PLAIN + ";multiprocess+")
    target = client.call("attach", remote=qemu.address)["target"]
    client.call("resume", target=target)
    with pytest.raises(RpcError, match="cannot interrupt"):
        client.call("pause", target=target)
    assert client.call("wait", target=target, timeoutMs=0) == {"state": "running"}
    client.call("detach", target=target)
    assert qemu.finish()[-1] == "c"


@pytest.mark.parametrize("address, message", [
    ("127.0.0.1:1", "Connection refused. Is the stub running"),
    ("unix:/nonexistent", "No such file"), ("localhost", "not an address of the form"),
    ("localhost:99999", "not an address of the form"), ("| true", "closed the connection")])
def test_dump_says_why_it_cannot_connect(network, address, message):
    done = subprocess.run([*network.prefix, STACKD, "dump", "--remote", address],
                          capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr
