"""The text of methods.md."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from textwrap import indent
from typing import Any

import pandas as pd
import yaml

from reliomics import __version__
from reliomics.modelling.columns import MAX_CATEGORIES, find_cells
from reliomics.modelling.conditions import redact_values
from reliomics.profiles.card import escape_markdown
from reliomics.reports.manuscript.flow import format_counts
from reliomics.reports.manuscript.measurement import list_resolved_settings
from reliomics.reports.manuscript.run import SECTIONS, ModelRun, Section, Statement

_LIBRARIES = (
    *("numpy", "scipy", "pandas", "scikit-learn", "scikit-survival", "matplotlib"),
    *("SimpleITK", "PyWavelets", "scikit-image", "numba", "torch", "pydicom"),
)
_PARAGRAPH_TOPICS = {"notes", "metrics", "performance", "verdict", "limitations"}
"""The statements that start a paragraph."""
_AUTHOR_PROMPTS: dict[Section, str] = {
    "Participants": "the study design, setting, dates, clinical eligibility criteria, ethical approval and consent",
    "Outcome": "how, when and by whom the outcome was assessed",
    "Imaging and segmentation": "the imaging protocol, and who segmented the lesions, with what software and blinding",
}


def describe_participants(run: ModelRun, flow: pd.DataFrame, conditions: Sequence[str]) -> Iterator[Statement]:
    """Describe the selection of patients. `flow` is from `tabulate_participant_flow`."""
    if conditions:
        text = f"Lesions were included if {' and '.join(_redact_identifiers(run, conditions))}."
        yield Statement("eligibility", "Participants", text)
    first, last = flow.iloc[0], flow.iloc[-1]
    exclusions = "; ".join(
        f"{row.step.lower()}, {format_counts(row.patients_excluded, row.lesions_excluded)}"
        for row in flow.iloc[1:].itertuples()
    )
    assessed, analysed = (format_counts(row.patients, row.lesions) for row in (first, last))
    text = f"All {assessed} assessed were analysed, and none was excluded."
    if exclusions:
        text = f"Of {assessed} assessed, {analysed} were analysed. The exclusions were: {exclusions}."
    yield Statement("flow", "Participants", text, ("participant-flow.csv",))
    text = "Table 1 gives their characteristics and the numbers of missing values."
    yield Statement("characteristics", "Participants", text, ("table1.csv",))


def describe_software() -> Statement:
    """State the versions of this installation."""
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    text = f"The analysis used Reliomics {__version__} on Python {platform.python_version()}, with {libraries}."
    return Statement("software", "Software", text, ("settings.yaml",))


def format_settings(run: ModelRun, conditions: Sequence[str]) -> str:
    """Return every setting of the measurement and of the analysis as YAML."""
    method = run.study.header.method
    options: dict[str, Any] = {**run.options, "where": _redact_identifiers(run, conditions)}
    if hold_out := options.get("hold_out"):
        (options["hold_out"],) = _redact_identifiers(run, [hold_out])
    settings = {
        "extraction": {} if method.settings.imported else method.model_dump(mode="json", exclude={"settings"}),
        "measurement": list_resolved_settings(method.settings),
        "analysis": options,
    }
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)


def format_methods(statements: Sequence[Statement], figure_captions: Mapping[str, str], settings_yaml: str) -> str:
    """Return methods.md. `figure_captions` is by file stem, and `settings_yaml` is from `format_settings`."""
    blocks = ["# Methods", "This text states what the run did. Square brackets mark what only the authors can add."]
    for section in SECTIONS:
        paragraphs: list[list[str]] = [[]]
        topics = {item.text: item.topic for item in statements if item.section == section and item.text}
        for text, topic in topics.items():
            paragraphs += [[]] * (topic in _PARAGRAPH_TOPICS)
            paragraphs[-1].append(text)
        blocks += [f"## {section}", *(escape_markdown(" ".join(paragraph)) for paragraph in paragraphs)]
        if section in _AUTHOR_PROMPTS:
            blocks.append(f"[Authors: state {_AUTHOR_PROMPTS[section]}.]")
    captions = (f"- `figures/{stem}`: {escape_markdown(caption)}." for stem, caption in figure_captions.items())
    blocks += ["## Figures", "\n".join(captions), "## Settings", indent(settings_yaml, "    ")]
    return "\n\n".join(filter(None, blocks))


def _redact_identifiers(run: ModelRun, conditions: Sequence[str]) -> list[str]:
    """Redact the values of each equality on a column with many values, which may be patient IDs or names."""

    def may_identify(condition: str) -> bool:
        cells = find_cells(run.study.lesions, re.split("[!<>=]", condition)[0].strip())
        return not re.search("[<>]", condition) and (cells is None or cells.nunique() > MAX_CATEGORIES)

    return [redact_values([condition])[0] if may_identify(condition) else condition for condition in conditions]
