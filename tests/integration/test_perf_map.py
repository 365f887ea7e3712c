"""JIT code is named from the process's perf map file."""

import os

import pytest
from naming import View, bare, build_chain, install, needs_root, only_child, with_mount

pytestmark = needs_root  # Each program gets a /tmp of its own.


class Jit:
    def __init__(self, client, program, pid, map_file):
        self.address = int(program.read_line(), 16)
        self.view = View(client, pid(program.pid))
        self.map_file = map_file

    def write(self, text, mode="wb"):
        with self.map_file.open(mode) as file:
            file.write(text.format(self.address).encode(errors="surrogateescape"))

    def name(self):
        frames = self.view.stacks()["threads"][0]["frames"]
        (frame,) = [frame for frame in frames if int(frame["pc"], 16) == self.address + 6]
        return frame.get("function")


@pytest.fixture
def start_jit(build, client, directory, start):
    install(build("names/jit.c"), directory / "jit")

    def start_with(*prefix):
        program = start(*with_mount(directory, "/tmp"), *prefix, "/tmp/jit", ready=None)
        return Jit(client, program, only_child if prefix else int,
                   directory / f"perf-{1 if prefix else program.pid}.map")

    return start_with


@pytest.fixture
def jit(start_jit):
    return start_jit()


@pytest.mark.parametrize("text, name", [
    ("{:x} 8 compiled\n", "compiled"),
    ("{:x} 8 compiled", "compiled"),
    ("0x{:016x} 0x0000000000000008 int Shop.open(long)\n", "int Shop.open(long)"),
    ("{:X} 8 JS:*open /a b/shop.js:1:2\r\n1000 8 other\r\n", "JS:*open /a b/shop.js:1:2"),
    ("\n\n  {:x}\t8\tcompiled  \n\n", "compiled"),
    ("{0:x} 8 first\r{0:x} 8 编译\r1000 8 other\r", "编译"),
    ("\ufeff{:x} 8 compiled\n", "compiled"),
    ("# a note\nzz 8 no\n10\n\0\0\n{:x} 8 compiled\nffffffffffffffff 8 wraps\n", "compiled"),
    ("{0:x} 8 first\n{0:x} 8 recompiled\n", "recompiled"),
    ("{0:x} 8 compiled\n{0:x} 0 empty\n{0:x} 8\n{0:x} -8 negative\n", "compiled"),
    ("{:x} 8 caf\udce9\n", "caf\ufffd"),
    ("{:x} 4 too short\n", None),
    ("", None),
])
def test_maps_are_read_as_people_and_tools_write_them(text, name, jit):
    jit.write(text)
    assert jit.name() == name


def test_the_map_is_followed_as_it_appears_grows_and_goes(jit):
    assert jit.name() is None
    jit.write("1000 8 other\n{:x} 8 com")
    assert jit.name() == "com"
    jit.write("piled\n", "ab")
    assert jit.name() == "compiled"
    jit.write("{:x} 8 optimized\n", "ab")
    assert jit.name() == "optimized"
    jit.map_file.unlink()
    assert jit.name() is None


def test_the_last_line_wins_in_a_large_map(jit):
    others = "".join(f"{0x1000 + 16 * i:x} 10 other\n" for i in range(10_000))
    for name, more in [("first", others), ("second", ""), ("third", others)]:
        jit.write(f"{{:x}} 8 {name}\n{more}", "ab")
        assert jit.name() == name


@pytest.mark.parametrize("later", ["{:x} 8 b\n", "{:x} 8 b\n" + "1000 8 other\n" * 200],
                         ids=["shorter", "longer"])
def test_a_rewritten_map_replaces_the_old_one(later, jit):
    jit.write("{:x} 8 a\n" + "1000 8 other\n" * 100)
    assert jit.name() == "a"
    jit.write(later)
    assert jit.name() == "b"


def test_a_process_in_a_pid_namespace_names_its_map_by_the_pid_it_knows(start_jit):
    jit = start_jit("unshare", "--pid", "--fork")
    jit.write("{:x} 8 compiled\n")
    assert jit.name() == "compiled"


@pytest.mark.parametrize("flaw", ["another user's", "older than the process", "a fifo"])
def test_a_map_that_is_not_the_processs_own_is_ignored(flaw, jit):
    jit.write("{:x} 8 compiled\n")
    assert jit.name() == "compiled"
    if flaw == "another user's":
        os.chown(jit.map_file, 65534, 65534)
    elif flaw == "a fifo":
        jit.map_file.unlink()
        os.mkfifo(jit.map_file)
    else:
        os.utime(jit.map_file, (0, 0))
    assert jit.name() is None


def test_the_map_names_what_a_module_does_not(directory, client, start):
    build_chain(directory, "-s", "-rdynamic")
    pid = start(*with_mount(directory, "/tmp"), "/tmp/chain").pid
    view = View(client, pid)
    assert view.chain() == bare("chain_wait", None, "chain_enter", "main")
    map_file = directory / f"perf-{pid}.map"
    map_file.write_text("0 7fffffffffffffff builtin\n")
    assert view.chain() == bare("chain_wait", "builtin", "chain_enter", "main")
    assert View(client, pid).chain() == view.chain()
    map_file.unlink()
    assert view.chain() == bare("chain_wait", None, "chain_enter", "main")


def test_a_long_line_is_cut_and_its_rest_is_not_a_line(jit):
    start = f"{jit.address:x} 8 "
    name = "n" * (65536 - len(start))
    jit.write(f"{start}{name}{start}rest")
    assert jit.name() == name
    jit.write(f"{start}more\n", mode="ab")
    assert jit.name() == name
    jit.write(f"{start}next\n", mode="ab")
    assert jit.name() == "next"


def test_a_map_counts_toward_the_cache_limit(jit, client):
    jit.name()
    before = client.call("stats")["cache"]["bytes"]
    jit.write("1000 8 other\n" * 100_000 + "{:x} 8 compiled\n")
    assert jit.name() == "compiled"
    assert client.call("stats")["cache"]["bytes"] > before + 100_000 * 32
    client.call("detach", target=jit.view.target)
    assert client.call("stats")["cache"]["bytes"] < before + 100_000


def test_a_map_that_the_cache_has_no_room_for_is_used_but_not_kept(jit, serve):
    client = serve("--cache-size", 1).connect()
    jit.view = View(client, jit.view.stacks()["pid"])
    jit.write("1000 8 other\n" * 100_000 + "{:x} 8 compiled\n")
    assert [jit.name(), jit.name()] == ["compiled"] * 2
    assert client.call("stats")["cache"]["bytes"] <= 1 << 20
    jit.map_file.unlink()
    assert jit.name() is None


@pytest.mark.parametrize("limit", ["size", "lines"])
def test_a_map_past_a_limit_gives_no_name_that_may_be_outdated(jit, client, limit):
    jit.write("{:x} 8 first\n" + "1 0 a\n" * 8_000_000 * (limit == "lines"))
    if limit == "size":
        os.truncate(jit.map_file, (1 << 30) + 1)
    jit.write("\n{:x} 8 recompiled\n", "ab")
    stacks = jit.view.stacks()
    assert stacks["warnings"] == ["the perf map is not used: it is over the limit of "
                                  + ("1 GiB" if limit == "size" else "8000000 names")]
    for method, more in [("frames", {"tid": stacks["pid"]}),
                         ("symbolize", {"addresses": [jit.address]})]:
        assert client.call(method, target=jit.view.target, **more)["warnings"] == stacks["warnings"]
    assert jit.name() is None
    jit.write("{:x} 8 fresh\n")
    assert jit.name() == "fresh" and "warnings" not in jit.view.stacks()
