"""What `cmake --install` and the Debian package hold."""

import re
import subprocess

import pytest
from harness import BUILD, ROOT, STACKD, run

COMMANDS = re.findall(r"^  (\w+) ", run(STACKD, "--help"), re.MULTILINE)


def test_the_package_holds_a_program_that_works(directory, build, start):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", directory,
        "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none")
    (package,) = directory.glob("stackd_*.deb")
    assert {"libuv1", "libssl3", "libdw1"} <= set(
        re.findall(r"(lib\w+?)(?:t64)?\b", run("dpkg-deb", "--field", package, "Depends")))
    run("dpkg-deb", "--extract", package, directory / "root")
    for path in ("lib/systemd/user/stackd.service", "share/man/man1/stackd.1",
                 "share/bash-completion/completions/stackd", "share/doc/stackd/docs/protocol.md"):
        assert (directory / "root/usr" / path).stat().st_size > 0
    program = start(build("parked.c"), 1, 3)
    assert "descend" in run(directory / "root/usr/bin/stackd", "dump", program.pid)


def test_the_manual_page_has_every_option_and_no_fault(directory):
    prefix = directory / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    page = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou",
                           prefix / "share/man/man1/stackd.1"], capture_output=True, text=True)
    assert page.stderr == ""
    for command in COMMANDS:
        for line in run(prefix / "bin/stackd", command, "--help").splitlines():
            assert line.strip() in page.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_and_a_version(command):
    assert re.search(rf"Example.*:\n(.*\n)*  .*stackd {command}", run(STACKD, command, "--help"))
    assert run(STACKD, command, "--version") == run(STACKD, "--version")


@pytest.mark.parametrize("line, expected", [
    ("s", ["sample", "serve"]), ("dump --s", ["--server", "--source-map", "--stub-timeout",
                                              "--symbols", "--sysroot"]),
    ("dump --symbols n", ["names", "none"]), ("run -- ls --", [])])
def test_bash_completes(line, expected):
    script = (f'. "$0"; COMP_WORDS=(stackd {line}); COMP_CWORD={len(line.split())}; '
              '_stackd "$1"; echo "${COMPREPLY[@]}"')
    assert sorted(run("bash", "-c", script, ROOT / "packaging/stackd.bash", STACKD).split()) \
        == expected
