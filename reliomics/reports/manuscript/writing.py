"""The directory that `--manuscript` writes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.output import (
    check_output_directory,
    list_modified_files,
    read_output_kind,
    stage_output_directory,
)
from reliomics.reports.manuscript.checklists import CHECKLIST_NAMES, fill_checklist, list_conditions
from reliomics.reports.manuscript.figures import export_figure, format_figure_stem
from reliomics.reports.manuscript.flow import plot_flow_chart, plot_participant_flow, tabulate_participant_flow
from reliomics.reports.manuscript.measurement import describe_measurement
from reliomics.reports.manuscript.methods import (
    describe_participants,
    describe_software,
    format_methods,
    format_settings,
)
from reliomics.reports.manuscript.run import ModelRun, Statement
from reliomics.reports.manuscript.tables import tabulate_acquisition, tabulate_characteristics
from reliomics.reports.page import RenderedFigure, render_svg
from reliomics.tables.ordering import sort_categories
from reliomics.tables.writing import write_csv

MANUSCRIPT_OUTPUT_KIND = "the files of `--manuscript`"
"""Stored in the output directory, so it must not change."""
_FIGURE_TOPICS = {
    "Participant flow": "flow",
    "Analysis pipeline": "pipeline",
    "Calibration": "calibration",
    "Nomogram": "interpretation",
    "subgroup": "subgroups",
    "comparators": "performance",
}
"""The checklist topic that a figure supports, by a phrase in its description."""


def check_manuscript_directory(
    directory: Path | None, profile_directories: Iterable[Path], other_paths: Iterable[Path]
) -> None:
    """Check, before a long job, that a manuscript can be written to `directory`. None is always valid.

    Args:
        directory: The value of `--manuscript`.
        profile_directories: The profiles that the run reads or writes.
        other_paths: Its other inputs and outputs.

    Raises:
        InputError: If `directory` is inside a profile, is one of `other_paths`, is unusable, or has edited files.
    """
    if directory is None:
        return
    profiles = {path.resolve() for path in profile_directories}
    for path in (directory.resolve(), *directory.resolve().parents):
        if path in profiles or ((path / "profile.yaml").is_file() and read_output_kind(path)):
            raise InputError(
                f"--manuscript must be outside the profile {path}, because it holds patient IDs and a profile is shared"
            )
    if directory.resolve() in {path.resolve() for path in other_paths}:
        raise InputError(f"--manuscript must differ from the inputs and from --output, got {directory}")
    check_output_directory(directory, MANUSCRIPT_OUTPUT_KIND)
    if modified_paths := list_modified_files(directory):
        raise InputError(
            f"{modified_paths[0]} was edited, and the edits would be lost: move it, or choose another directory"
        )


def write_manuscript(
    run: ModelRun, figures: Sequence[RenderedFigure], directory: Path, conditions: Sequence[str] | None = None
) -> None:
    """Write methods.md, settings.yaml, the tables, figures and checklists. Only predictions.csv has patient IDs.

    Args:
        run: The analysis.
        figures: The figures of its report, from `collect_figures`.
        directory: A directory that passed `check_manuscript_directory`.
        conditions: The inclusion criteria, if they were applied before the study was measured. Default: `run.where`.
    """
    conditions = run.where if conditions is None else conditions
    flow, acquisition = tabulate_participant_flow(run), tabulate_acquisition(run)
    figures_by_stem = {
        format_figure_stem(number, figure.description): figure
        for number, figure in enumerate([*_render_flow_charts(run, flow), *figures], 1)
    }
    statements = [
        *describe_participants(run, flow, conditions),
        *describe_measurement(run, acquisition),
        describe_software(),
        *run.statements,
        *(
            Statement(topic, "Results", "", (f"figures/{stem}.pdf",))
            for stem, figure in figures_by_stem.items()
            for phrase, topic in _FIGURE_TOPICS.items()
            if phrase in figure.description
        ),
    ]
    settings_yaml = format_settings(run, conditions)
    captions = {stem: figure.description for stem, figure in figures_by_stem.items()}
    tables = {
        "table1": tabulate_characteristics(run),
        "participant-flow": flow,
        "acquisition": acquisition,
        "predictions": run.predictions,
        **{f"checklists/{name}": fill_checklist(name, statements, list_conditions(run)) for name in CHECKLIST_NAMES},
    }
    with stage_output_directory(directory, MANUSCRIPT_OUTPUT_KIND) as staging_directory:
        for name in ("checklists", "figures"):
            (staging_directory / name).mkdir()
        (staging_directory / "methods.md").write_text(
            format_methods(statements, captions, settings_yaml), encoding="utf-8"
        )
        (staging_directory / "settings.yaml").write_text(settings_yaml, encoding="utf-8")
        for name, table in tables.items():
            write_csv(table, staging_directory / f"{name}.csv")
        for stem, figure in figures_by_stem.items():
            export_figure(figure.figure, figure.svg, staging_directory / "figures", stem)


def _render_flow_charts(run: ModelRun, flow: pd.DataFrame) -> list[RenderedFigure]:
    counts = run.outcomes.value_counts()
    outcome_summary = ", ".join(f"{label}: {counts[label]}" for label in sort_categories(counts.index))
    settings, feature_count = run.study.settings, len(run.study.given.columns)
    steps = [f"Imported table of {feature_count} features"]
    if not settings.imported:
        step_names = dict.fromkeys(
            step.model_dump()["step"]
            for item in settings.sequences.values() or [settings]
            for step in item.preprocessing
        )
        steps = [
            "Images and segmentations",
            *[f"Preprocessing: {', '.join(step_names)}"] * bool(step_names),
            f"Extraction of {feature_count} features",
        ]
    if run.is_development:
        steps += ["Feature reliability (ICC)"] * run.study.has_replicates
        steps += ["Model fitting within cross-validation", "Evaluation of out-of-sample predictions"]
    else:
        steps += ["Prediction with the frozen model", "Evaluation of the predictions"]
    charts = {
        "Participant flow": plot_participant_flow(flow, outcome_summary),
        "Analysis pipeline": plot_flow_chart(steps),
    }
    return [RenderedFigure(description, figure, render_svg(figure)) for description, figure in charts.items()]
