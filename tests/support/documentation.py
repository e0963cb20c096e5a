"""The documentation pages, and parsers for the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/*/README.md"))]


def find_code_blocks(page: Path) -> list[tuple[str, str]]:
    """Return the language and the text of each fenced code block of a Markdown page."""
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def parse_commands(code: str) -> list[list[str]]:
    """Return the arguments of each `reliomics` command line in a code block."""
    lines = code.replace("\\\n", " ").splitlines()
    return [
        shlex.split(line.rstrip("& "), comments=True)[1:] for line in lines if line.strip().startswith("reliomics ")
    ]


def parse_tables(page: Path, first_header: str) -> list[dict[str, str]]:
    """Return the rows, keyed by header, of all tables in `page` whose first column is headed `first_header`."""
    rows = []
    for table in re.findall(rf"^\| {first_header} \|.*\n\|-.*\n(?:\|.*\n)+", page.read_text(), flags=re.MULTILINE):
        headers, _, *body = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()
        )
        rows += [dict(zip(headers, cells, strict=True)) for cells in body]
    return rows


def find_code_spans(text: str) -> list[str]:
    """Return the content of each inline code span in Markdown `text`."""
    return re.findall(r"(?<!`)`([^`\n]+)`(?!`)", text)
