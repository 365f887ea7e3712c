"""The map follows dlopen, dlclose and exec, and the cache never changes an answer."""

import shutil

import pytest
from harness import functions, symbol_address, wait_until


@pytest.fixture
def libraries(build, directory):
    """The same code at the same offsets, but for the function's name and frame size."""
    return {name: shutil.copy(build("visitor.c", "-shared", "-fPIC", f"-DNAME={name}",
                                    f"-DFRAME={size}"), directory / f"{name}.so")
            for name, size in [("in_first", 200), ("in_other", 600)]}


@pytest.fixture
def host(start, build):
    return start(build("host.c"))


def main_thread(client, program):
    program.wait_until_blocked()
    return functions(client.call("frames", pid=program.pid, tid=program.pid))


def module_paths(client, program):
    return [module["path"] for module in client.call("modules", pid=program.pid)["modules"]]


def test_the_map_follows_dlopen_and_dlclose(host, libraries, client):
    library = str(libraries["in_first"])
    assert "main" in main_thread(client, host) and library not in module_paths(client, host)
    host.ask(f"visit {library}")
    assert "in_first" in main_thread(client, host) and library in module_paths(client, host)
    assert host.ask("") == "unloaded"
    assert library not in module_paths(client, host)


@pytest.mark.parametrize("shares_path", [False, True])
def test_another_library_at_the_same_address_gets_its_own_rows_and_names(
        host, libraries, client, directory, shares_path):
    places = set()
    for name, library in [*libraries.items()] * 2:
        path = shutil.copy(library, directory / "plugin.so") if shares_path else library
        places.add(host.ask(f"visit {path}"))
        names = main_thread(client, host)
        assert names[names.index("await_line") + 1:][:4] == [name, "visit", "visit_library", "main"]
        host.ask("")
    assert len(places) == 1


def test_a_fast_dlopen_loop_never_gives_one_library_the_others_name(host, libraries, client):
    host.ask(f"cycle {libraries['in_first']} {libraries['in_other']}")
    sightings = []

    def has_seen_enough():
        for _ in range(100):
            names = functions(client.call("frames", pid=host.pid, tid=host.pid))
            if "linger" in names:
                sightings.append(tuple(names[names.index("linger") + 1:][:4]))
        return len(sightings) >= 500 and len(set(sightings)) > 1

    wait_until(has_seen_enough, "enough stacks inside the libraries")
    assert set(sightings) == {("in_first", "visit", "visit_library", "first_way"),
                              ("in_other", "visit", "visit_library", "second_way")}


def visit_in(thread):
    """The library that the thread lingers in, and its callers; or None."""
    names = functions(thread)
    if "linger" not in names:
        return None
    index = names.index("linger") + 1
    return (thread["frames"][index].get("module"), *names[index:][:4])


TRUE_VISITS = {("in_first.so", "in_first", "visit", "visit_library", "first_way"),
               ("in_other.so", "in_other", "visit", "visit_library", "second_way")}


def test_a_request_that_has_read_the_map_many_times_still_sees_a_swap(
        host, libraries, build, client):
    # With no build-id to check, each thread in this library costs a reading of the map.
    host.ask(f"crowd {build('visitor.c', '-shared', '-fPIC', '-DNAME=f', '-Wl,--build-id=none')}")
    host.ask(f"spawn {libraries['in_first']} {libraries['in_other']}")
    visits = []
    while len(visits) < 8:
        visits.extend(filter(None, map(visit_in, client.call("stacks", pid=host.pid)["threads"])))
    assert set(visits) <= TRUE_VISITS


@pytest.mark.parametrize("writes", [False, True], ids=["by a stop", "by a perf event"])
def test_a_first_look_at_a_dlopen_loop_names_the_right_library(host, libraries, client, writes):
    if writes:
        host.ask("write")
    host.ask(f"cycle {libraries['in_first']} {libraries['in_other']}")
    visits = []
    # On a busy machine most looks find it in the loader, so this takes as long as it needs.
    while len(visits) < (60 if writes else 200) or len(set(visits)) < 2:
        target = client.attach(host.pid)
        visits.extend(filter(None, [visit_in(client.call("frames", target=target, tid=host.pid))]))
        client.call("detach", target=target)
    assert set(visits) == TRUE_VISITS


@pytest.mark.parametrize("flags", [(), ("-no-pie",)], ids=["elsewhere", "at the same address"])
def test_the_map_follows_exec(start, build, client, flags):
    program = start(build("host.c", *flags))
    target = client.attach(program.pid)
    client.call("stacks", target=target)
    assert program.ask(f"exec {build('calls.c', *flags)}") == "ready"
    program.wait_until_blocked()
    stacks = client.call("stacks", target=target)
    assert stacks["name"] == "calls"
    assert {"inner", "middle", "outer"} <= set(functions(stacks["threads"][0]))


def cache(client):
    return client.call("stats")["cache"]


def test_targets_share_modules_rows_and_names(start, build, server):
    first, second = server.connect(), server.connect()
    main_thread(first, start(build("calls.c")))
    before = cache(first)
    assert "middle" in main_thread(second, start(build("calls.c")))
    after = cache(first)
    assert after["limit"] == 512 << 20
    for level in "modules", "rows", "names":
        assert after[level]["misses"] == before[level]["misses"] > 0
        assert after[level]["hits"] > before[level]["hits"]


def test_a_cache_with_no_room_gives_the_same_answers(start, build, serve):
    program = start(build("parked.c"), 4, 10).wait_until_blocked()
    roomy, cramped = serve().connect(), serve("--cache-size", 0).connect()
    for _ in range(3):
        assert cramped.call("stacks", pid=program.pid) == roomy.call("stacks", pid=program.pid)
    assert cache(cramped)["evictions"] > 0
    assert cache(cramped)["bytes"] < cache(roomy)["bytes"] / 10


def test_names_are_kept_when_the_debug_info_is_too_large_to_keep(start, build, serve):
    program = start(build("parked.c"), 4, 10).wait_until_blocked()
    client = serve("--cache-size", 3).connect()  # libc's debug info inflates to 10 MB.
    stacks = client.call("stacks", pid=program.pid)
    before = cache(client)
    assert before["evictions"] > 0 and before["bytes"] <= 3 << 20
    assert client.call("stacks", pid=program.pid) == stacks
    assert cache(client)["names"]["misses"] == before["names"]["misses"]
    assert "dwarf" in next(module["symbols"] for module in client.call(
        "modules", pid=program.pid)["modules"] if module["name"] == "libc.so.6")
    other = start(build("calls.c"), 3).wait_until_blocked()
    assert client.call("stacks", pid=other.pid) == serve().connect().call("stacks", pid=other.pid)


def test_the_least_recently_used_module_goes_first(build, serve, directory):
    client = serve("--cache-size", 1).connect()
    address = hex(symbol_address(build("parked.c"), "worker"))

    def needs_work(name):
        before = cache(client)["names"]["misses"]
        path = directory / name
        if not path.exists():
            shutil.copy(build("parked.c"), path)
        # A new source map each time, or the connection would answer from its own memory.
        client.call("symbolize", path=str(path), addresses=[address],
                    sourceMap={str(client.call("stats")["requests"]): ""})
        return cache(client)["names"]["misses"] > before

    assert needs_work("favourite") and needs_work("forgotten")
    for copy in range(40):
        assert not needs_work("favourite")
        assert needs_work(f"copy{copy}")
        assert cache(client)["bytes"] <= 1 << 20
    assert not needs_work("favourite")
    assert needs_work("forgotten")
