"""The file that names an address is the very one that is mapped there."""

import json
import os
from pathlib import Path

import pytest
from harness import STACKD, run, symbol_address, wait_until
from naming import (AS_NOBODY, BUILD_ID, CHAIN, NAMELESS, NO_BUILD_ID, View, bare, build_chain,
                    build_chain_with_library, build_id, build_id_path, build_library, install,
                    needs_root, only_child, own_frames, split_off_debug_file, with_mount)

BUILD_IDS = [BUILD_ID, NO_BUILD_ID]
FROM_DYNAMIC_SYMBOLS = bare("chain_wait", None, "chain_enter")


def replace_with_rebuild(path, build, *flags):
    os.replace(build(path.parent / "rebuilt", "-DREBUILT", *flags), path)


def drop_section_headers(path):
    run("llvm-objcopy", "--strip-sections", path)


def make_root(root, program):
    """A file system with little but `program`, as /bin/chain."""
    for library in ["lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libc.so.6"]:
        install(f"/{library}", root / library)
    return install(program, root / "bin/chain")


def in_container(root):
    return ["unshare", "--mount", "--pid", "--fork", "sh", "-ec",
            'mount --bind "$0" "$0"; cd "$0"; mkdir old; pivot_root . old; exec /bin/chain', root]


@pytest.fixture
def enter(start):
    """Runs /bin/chain inside a root, and gives its pid as we see it."""

    def start_inside(kind, root):
        if kind == "chroot":
            return start("chroot", root, "/bin/chain").pid
        return only_child(start(*in_container(root)).pid)

    return start_inside


@pytest.fixture
def unprivileged(serve):
    """A client of a server that has no capabilities, though it is still the same user."""
    prefix = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    return serve(prefix=prefix).connect(), prefix


@pytest.mark.parametrize("flag", BUILD_IDS)
@pytest.mark.parametrize("fate", ["deleted", "rebuilt"])
def test_a_program_keeps_its_names_after_its_file_is_gone(fate, flag, directory, start,
                                                          unprivileged):
    client, prefix = unprivileged
    program = build_chain(directory, flag)
    pid = start(*prefix, program).pid
    if fate == "deleted":
        program.unlink()
    else:
        replace_with_rebuild(program, build_chain, flag)
    view = View(client, pid)
    assert view.chain() == CHAIN
    assert view.module()["deleted"]


@needs_root
@pytest.mark.parametrize("flag", BUILD_IDS)
def test_an_upgraded_library_keeps_its_names(flag, directory, look):
    view = look(build_chain_with_library(directory, flag))
    replace_with_rebuild(directory / "libchain.so", build_library, flag)
    assert view.chain() == CHAIN
    assert view.faults("libchain.so") == ""


@pytest.mark.parametrize("flag", [*BUILD_IDS, "-fuse-ld=lld", "-fuse-ld=gold",
                                  "-Wl,--hash-style=sysv"])
def test_a_library_that_cannot_be_opened_is_read_from_memory_and_not_from_its_successor(
        flag, directory, start, unprivileged):
    client, prefix = unprivileged
    pid = start(*prefix, build_chain_with_library(directory, flag)).pid
    replace_with_rebuild(directory / "libchain.so", build_library, flag)
    view = View(client, pid)
    assert view.chain() == FROM_DYNAMIC_SYMBOLS + CHAIN[-1:]
    frames = view.stacks()["threads"][0]["frames"]
    assert {frame["method"] for frame in frames} == {"context", "cfi"}
    assert view.module("libchain.so")["source"] == "memory"
    assert "does not match" in view.faults("libchain.so")


def test_a_library_read_from_memory_still_finds_its_debug_file(directory, start, unprivileged):
    client, prefix = unprivileged
    pid = start(*prefix, build_chain_with_library(directory)).pid
    library = directory / "libchain.so"
    install(library, build_id_path(directory / "debug", library))
    library.unlink()
    assert View(client, pid, debugDirs=[str(directory / "debug")]).chain() == CHAIN


def test_a_library_reinstalled_with_the_same_build_id_is_used(directory, start, unprivileged):
    client, prefix = unprivileged
    pid = start(*prefix, build_chain_with_library(directory)).pid
    os.replace(install(directory / "libchain.so", directory / "copy"), directory / "libchain.so")
    assert View(client, pid).chain() == CHAIN


@pytest.mark.parametrize("decoy", ["fifo", "link to a device", "link to itself", "directory"])
def test_only_a_regular_file_is_opened_in_a_librarys_place(decoy, directory, start, unprivileged):
    client, prefix = unprivileged
    pid = start(*prefix, build_chain_with_library(directory)).pid
    library = directory / "libchain.so"
    library.unlink()
    {"fifo": os.mkfifo, "directory": os.mkdir,
     "link to a device": lambda path: path.symlink_to("/dev/zero"),
     "link to itself": lambda path: path.symlink_to(path)}[decoy](library)
    assert View(client, pid).chain() == FROM_DYNAMIC_SYMBOLS + CHAIN[-1:]


@needs_root
def test_an_ordinary_user_gets_the_stack_through_a_library_that_they_may_not_read(directory, start):
    pid = start(*AS_NOBODY, build_chain_with_library(directory)).wait_until_blocked().pid
    (directory / "libchain.so").chmod(0o600)
    output = run(*AS_NOBODY, install(STACKD, directory / "stackd"), "dump", "--json", pid)
    assert own_frames(json.loads(output)["processes"][0]) == FROM_DYNAMIC_SYMBOLS + CHAIN[-1:]


def test_a_program_run_from_a_memfd_has_its_names(directory, start, unprivileged):
    client, prefix = unprivileged
    with open(os.memfd_create("chain"), "wb") as memory:
        memory.write(build_chain(directory).read_bytes())
        memory.flush()
        program = start(*prefix, f"/proc/self/fd/{memory.fileno()}", pass_fds=[memory.fileno()])
    assert View(client, program.pid).chain() == CHAIN


@pytest.mark.parametrize("flag", [*BUILD_IDS, "-no-pie"])
@pytest.mark.parametrize("copy", ["COPY_TO_ANONYMOUS", "COPY_TO_FILE"])
def test_code_moved_to_other_memory_has_its_programs_names(copy, flag, directory, look):
    program = build_chain(directory, flag, sources=["chain_main.c", "chain.c", "move_code.c"])
    view = look("env", f"{copy}=1", program)
    assert view.chain() == CHAIN
    assert view.module()["path"] == str(program)


def test_files_with_no_section_headers_have_their_tables_and_dynamic_symbols(directory, look):
    program = build_chain_with_library(directory)
    drop_section_headers(program)
    drop_section_headers(directory / "libchain.so")
    view = look(program)
    assert view.chain() == FROM_DYNAMIC_SYMBOLS + bare(None)
    assert view.module("libchain.so")["tables"] == ["ehFrame"]


def test_a_file_with_no_section_headers_finds_its_debug_file_by_build_id(directory, look):
    program = build_chain(directory)
    identity = build_id(program)
    split_off_debug_file(program, build_id_path(directory / "debug", program))
    drop_section_headers(program)
    view = look(program, debugDirs=[str(directory / "debug")])
    assert view.chain() == CHAIN
    assert view.module()["buildId"] == identity


@needs_root
@pytest.mark.parametrize("flag", BUILD_IDS)
def test_a_path_means_what_it_does_in_the_targets_mount_namespace(flag, directory, start,
                                                                  unprivileged):
    client, prefix = unprivileged
    build_chain_with_library(directory / "inside", flag)
    program = build_chain_with_library(directory / "outside", "-DREBUILT", flag)
    pid = start(*with_mount(directory / "inside", directory / "outside"), *prefix, program).pid
    assert View(client, pid).chain() == CHAIN


@needs_root
@pytest.mark.parametrize("kind", ["chroot", "container"])
@pytest.mark.parametrize("debug_file", ["build-id", "bin/.debug/chain.debug",
                                        "usr/lib/debug/bin/chain.debug"])
def test_debug_files_are_found_inside_the_targets_root(kind, debug_file, directory, enter, client):
    root = directory / "root"
    program = make_root(root, build_chain(directory))
    if debug_file == "build-id":
        split_off_debug_file(program, build_id_path(root / "usr/lib/debug", program))
    else:
        split_off_debug_file(program, root / debug_file, link=True)
    view = View(client, enter(kind, root))
    assert view.chain() == CHAIN
    assert "dwarf" in view.module("libc.so.6")["symbols"], "libc's is in our own root"


@needs_root
@pytest.mark.parametrize("kind", ["chroot", "container"])
@pytest.mark.parametrize("climb", ["/", "../" * 16])
def test_links_in_the_targets_root_cannot_lead_out_of_it(kind, climb, directory, enter, client):
    root = directory / "root"
    program = make_root(root, build_chain(directory))
    outside = split_off_debug_file(program, directory / "outside.debug")
    link = build_id_path(root / "usr/lib/debug", program)
    link.parent.mkdir(parents=True)
    link.symlink_to(climb + str(outside.relative_to("/")))
    view = View(client, enter(kind, root))
    assert view.chain() == NAMELESS
    install(outside, root / outside.relative_to("/"))
    assert view.chain() == CHAIN


def test_a_sysroot_supplies_a_library_that_is_gone(directory, start, unprivileged):
    client, prefix = unprivileged
    pid = start(*prefix, build_chain_with_library(directory)).pid
    library = directory / "libchain.so"
    install(library, directory / "sysroot" / library.relative_to("/"))
    library.unlink()
    assert View(client, pid, sysroot=str(directory / "sysroot")).chain() == CHAIN


def test_builds_that_have_been_deleted_do_not_stay_mapped(build, server, client, directory):
    """A mapping keeps a deleted file's disk space."""
    def rebuild():
        (directory / "app").unlink(missing_ok=True)
        path = install(build("calls.c"), directory / "app")
        client.call("symbolize", path=str(path), addresses=[symbol_address(path, "main")])
        return Path(f"/proc/{server.process.pid}/maps").read_text().count(f"{directory}/app")

    for _ in range(5):
        rebuild()
    wait_until(lambda: rebuild() <= 2, "the earlier builds to be let go")
