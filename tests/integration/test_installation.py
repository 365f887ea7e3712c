"""What `cmake --install` and the Debian package hold."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, STACKD, run
from naming import AS_NOBODY

COMMANDS = re.findall(r"^  (\w+) ", run(STACKD, "--help"), re.MULTILINE)


@pytest.fixture(scope="module", autouse=True)
def manifest():
    """Installing writes it. If it were left to root, the build's owner could not install."""
    path = BUILD / "install_manifest.txt"
    path.touch()
    os.chown(path, BUILD.stat().st_uid, BUILD.stat().st_gid)


@pytest.fixture(scope="module")
def package():
    """Its files are unpacked beside it."""
    with tempfile.TemporaryDirectory(prefix="stackd-package-") as directory:
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", directory,
            "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none")
        (path,) = Path(directory).glob("stackd_*.deb")
        run("dpkg-deb", "--extract", path, directory)
        os.chmod(directory, 0o755)
        yield path


def test_the_package_has_its_files_and_dependencies(package):
    assert {"libuv1", "libssl3", "libdw1"} <= set(
        re.findall(r"(lib\w+?)(?:t64)?\b", run("dpkg-deb", "--field", package, "Depends")))
    for path in ("lib/systemd/user/stackd.service", "share/man/man1/stackd.1.gz",
                 "share/bash-completion/completions/stackd", "share/doc/stackd/docs/protocol.md"):
        assert (package.parent / "usr" / path).stat().st_size > 0


def test_an_ordinary_user_can_use_every_command_of_the_package(package, directory, build, network):
    script = shutil.copy(ROOT / "tests/hosts/use", directory)
    os.chown(directory, 65534, 65534)
    done = run(*network.prefix, "prlimit", "--core=0:unlimited", *AS_NOBODY,
               script, build("demo.c"), build("crashing.c"),
               cwd=directory, env={"PATH": f"{package.parent}/usr/bin:/usr/bin:/bin",
                                   "HOME": directory, "XDG_RUNTIME_DIR": directory})
    assert {"serve", *re.findall(r"ok: .*?\bstackd (\w+)", done)} == set(COMMANDS)


def test_the_manual_page_has_every_option_and_no_fault(directory):
    prefix = directory / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    page = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou"], capture_output=True,
                          input=run("zcat", prefix / "share/man/man1/stackd.1.gz"), text=True)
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
