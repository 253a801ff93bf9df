"""What the manual names exists, and what exists is in the manual."""

import ast
import re
from pathlib import Path

import click
import pytest

from outlive.cli import COMMANDS, outlive

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def first_cells(page):
    """The code in the first column of the page's tables."""
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / page).read_text(), re.M)
    return [code for cell in cells for code in re.findall("`(.*?)`", cell)]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_a_row_with_real_options_and_an_example_in_its_help(name):
    command = outlive.get_command(click.Context(outlive), name)
    (row,) = [code for code in first_cells("commands.md") if code.split()[0] == name]
    assert set(re.findall(r"--[a-z-]+", row)) <= {o for p in command.params for o in p.opts}
    assert f"outlive {name}" in command.help.partition("Example")[2]


def test_the_messages_in_troubleshooting_are_real():
    texts = "\n".join(
        node.value
        for file in (ROOT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    quoted = set(first_cells("troubleshooting.md")) - {"Permission denied"}  # the system's words
    assert len(quoted) > 20
    assert [words for words in quoted if words not in texts] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file in re.findall(r"\]\(([\w./-]+)\)", page.read_text()):
        assert (page.parent / file).exists()
    for file, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text()):
        headings = re.findall("^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        assert anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
