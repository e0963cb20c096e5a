"""What the command line shows: help pages and progress bars."""

import io

import pytest
from rich.console import Console

from reliomics.app import console
from tests.support.cli import run_command


@pytest.mark.parametrize("command", [(), ("run",), ("sampler", "train")])
def test_help_shows_no_value_for_a_flag(capsys, command):
    assert run_command(*command, "--help") == 0
    page = capsys.readouterr().out
    assert "Show this message" in page
    assert "bool" not in page


def test_help_lists_cohort_commands_in_the_order_of_a_study(capsys):
    run_command("--help")
    names = ["extract", "import", "reliability", "train", "classify", "validate"]
    first_words = [line.strip("│ ").partition("  ")[0] for line in capsys.readouterr().out.splitlines()]
    assert [word for word in first_words if word in names] == names


def test_progress_bar_counts_up_to_the_total(monkeypatch):
    terminal = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=100)
    monkeypatch.setattr(console, "console", terminal)
    with console.show_progress() as progress:
        progress("Measuring", 3, 7)
    assert "3/7" in terminal.file.getvalue()
