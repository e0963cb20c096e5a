"""The Markdown files have no broken links, and the command reference lists every command."""

import re
from pathlib import Path

import pytest
import typer.main

from reliomics.app.cli import cli
from tests.support.documentation import ROOT

MARKDOWN_FILES = sorted(path for pattern in ("*.md", "docs/**/*.md", "models/**/*.md") for path in ROOT.glob(pattern))


def read_prose(page: Path) -> str:
    """Return the text of `page` without its fenced code blocks."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def list_anchors(page: Path) -> list[str]:
    """Return the anchors of the headings of `page`, and of the objects that mkdocstrings documents in it."""
    text = read_prose(page)
    headings = re.findall(r"^#+ (.*)", text, flags=re.MULTILINE)
    identifiers = re.findall(r"^::: (.*)", text, flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings] + identifiers


def find_broken_links(page: Path) -> list[str]:
    """Return the relative links of `page` whose file or anchor does not exist."""
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", read_prose(page)):
        target, _, anchor = link.partition("#")
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in list_anchors(path)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", MARKDOWN_FILES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    assert find_broken_links(page) == []


def test_missing_files_and_anchors_are_detected(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `title`\n```sh\n# comment\n```\n[a](page.md#a-title) [b](absent.md) [c](#comment)")
    assert find_broken_links(page) == ["absent.md", "#comment"]


def test_command_reference_lists_every_command():
    text = (ROOT / "docs" / "commands.md").read_text()
    names = [
        f"{name} {subcommand}".strip()
        for name, command in typer.main.get_command(cli).commands.items()
        for subcommand in getattr(command, "commands", [""])
    ]
    assert [name for name in names if not re.search(rf"[|,] `{name}[ `]", text)] == []
