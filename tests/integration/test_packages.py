"""What `scripts/test` installs must leave the machine as closed as it was."""

import re

from harness import ROOT, run

# Every Debian system has these already.
BASE_PACKAGES = {"mount", "util-linux"}


def test_no_package_brings_a_service():
    lists = ROOT / "scripts" / "packages"
    packages = {name for path in (lists / "build.txt", *lists.glob("test-*.txt"))
                for name in path.read_text().split()}
    files = run("dpkg-query", "--listfiles", *sorted(packages - BASE_PACKAGES))
    assert re.findall(r"/etc/init\.d/.+|/systemd/system/.+", files) == []
