"""A remote's /proc/PID/maps comes through the stub, which may say anything."""

import random
from pathlib import Path

import pytest
from harness import addresses, dump
from scripted_stub import HOSTED, ScriptedStub, packet


def file_of(text, most=1 << 20):
    return lambda size, offset: b"F%x;%s" % (len(piece := text[offset:offset + min(size, most)]),
                                             piece)


@pytest.fixture
def jit(build, start):
    """Its walk passes through code that only the maps file tells of."""
    program = start(build("names/jit.c"), ready=None)
    program.read_line()
    return program.wait_until_blocked()


@pytest.fixture
def maps(jit):
    return Path(f"/proc/{jit.pid}/maps").read_bytes()


@pytest.fixture
def walk(client, directory, jit):
    def walk_with(read, opening=b"F5"):
        def script(request, reply):
            if request.startswith("vFile:pread:5,"):
                return packet(read(*(int(word, 16) for word in request.split(",")[1:])))
            is_maps = request.startswith("vFile:open:" + f"/proc/{jit.pid}/maps".encode().hex())
            return packet(opening if is_maps else reply)

        (directory / "stub").unlink(missing_ok=True)
        stub = ScriptedStub(directory / "stub", jit.pid, script, HOSTED)
        (thread,) = client.call("stacks", remote=stub.address, symbols="none")["threads"]
        assert stub.finish()[-1] == "D" and len(stub.requests) < 10000
        return addresses(thread)

    return walk_with


@pytest.mark.parametrize("damage", [
    lambda text: text, lambda text: text.rstrip(), lambda text: text * 2,
    lambda text: b"\n\nzz\n9-1 r-xp 0 0:0 0\n-\n" + text], ids=["none", "unended", "twice", "junk"])
@pytest.mark.parametrize("most", [300, 4096])
def test_sound_lines_count_whatever_is_around_them(walk, jit, maps, damage, most):
    expected = addresses(dump(jit.pid, "--symbols", "none")["threads"][0])
    assert walk(file_of(damage(maps), most)) == expected != walk(None, b"")


@pytest.mark.parametrize("reply", [
    b"", b"F", b"F-1,5", b"E01", b"F;", b"F5", b"F5;abc", b"F1;abc", b"Fffffffffffffffff;a",
    b"F1000;" + b"a" * 4096, b"F800;" + b"a" * 2048, b"F1;\n", b"F3;\0;\0"],
    ids=lambda reply: str(reply[:8]))
def test_a_bad_or_endless_file_counts_as_none(walk, reply):
    assert walk(lambda *_: reply) == walk(None, b"F-1,2")


def test_scrambled_lines_never_break_the_server(walk, jit, maps):
    top = walk(file_of(maps))[0]
    for seed in range(25):
        chance, text = random.Random(seed), bytearray(maps)
        for _ in range(40):
            text[chance.randrange(len(text))] = chance.choice(b"0f-x \n\0\xff/")
        assert walk(file_of(bytes(text)))[0] == top
