"""The manual holds together, and names all that the program has."""

import re

import pytest
from harness import ROOT, STACKD, run

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("clients/*/README.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them from headings."""
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)]


def unmentioned(names, page):
    text = (ROOT / "docs" / page).read_text()
    return [name for name in names if not re.search(rf"`{re.escape(name)}[` ]", text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert [(path, anchor) for path, anchor in links(page)
            if not path.exists() or (anchor and anchor not in anchors(path))] == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {path for path, _ in links(ROOT / "README.md")}


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_source_files_that_are_named_exist(page):
    names = re.findall(r"`([a-z_/]+\.(?:c|h|py))`", prose(ROOT / "docs" / page))
    folders = [folder for folder in ROOT.iterdir() if not folder.name.startswith((".", "build"))]
    paths = [str(path) for folder in folders for path in folder.rglob("*")]
    assert names and [name for name in names
                      if not any(path.endswith(f"/{name}") for path in paths)] == []


def test_every_method_and_parameter_is_described(client):
    methods = client.call("rpc.discover")["methods"]
    names = {item["name"] for method in methods for item in (method, *method["params"])}
    assert len(names) > 30 and unmentioned(names, "protocol.md") == []


def test_every_option_is_described():
    commands = re.findall(r"^  ([a-z]+) ", run(STACKD, "--help"), re.M)
    options = {option for command in commands
               for option in re.findall(r"--[a-z-]+", run(STACKD, command, "--help"))}
    assert len(options) > 30 and unmentioned(options, "commands.md") == ["--usage"]
