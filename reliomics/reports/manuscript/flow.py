"""The participant flow, and flow charts."""

from collections.abc import Sequence
from textwrap import fill

import pandas as pd
from matplotlib.figure import Figure

from reliomics.modelling.conditions import match_conditions
from reliomics.reports.manuscript.run import ModelRun
from reliomics.reports.plots.style import INK, MUTED, create_figure, escape_mathtext

_BOX_LINE_LENGTH = 42


def tabulate_participant_flow(run: ModelRun) -> pd.DataFrame:
    """Count the patients and lesions that each step excludes and that remain. The first row is the whole cohort."""
    study = run.study
    patient_ids = (
        pd.concat([study.lesions, study.failures]).drop_duplicates("lesion_id").set_index("lesion_id")["patient_id"]
    )
    selections = {
        "Assessed": patient_ids.index,
        "Features could not be computed": study.lesions["lesion_id"],
        "Did not meet the inclusion criteria": study.lesions["lesion_id"][match_conditions(study.lesions, run.where)],
        **run.selections,
    }
    rows: list[tuple[object, ...]] = []
    for step, lesion_ids in selections.items():
        remaining = patient_ids[patient_ids.index.isin(list(lesion_ids))]
        excluded_counts = patient_ids.nunique() - remaining.nunique(), len(patient_ids) - len(remaining)
        if not rows or any(excluded_counts):
            rows.append((step, *excluded_counts, remaining.nunique(), len(remaining)))
        patient_ids = remaining
    return pd.DataFrame(rows, columns=["step", "patients_excluded", "lesions_excluded", "patients", "lesions"])


def format_counts(patient_count: int, lesion_count: int) -> str:
    """Format as "12 patients", "12 patients (15 lesions)" or, without patients, "3 lesions"."""
    patients = f"{patient_count} patient{'' if patient_count == 1 else 's'}"
    lesions = f"{lesion_count} lesion{'' if lesion_count == 1 else 's'}"
    return patients if patient_count == lesion_count else f"{patients} ({lesions})" if patient_count else lesions


def plot_participant_flow(flow: pd.DataFrame, final_note: str) -> Figure:
    """Draw the result of `tabulate_participant_flow`. `final_note` is added to the last box."""
    counts = [format_counts(row.patients, row.lesions) for row in flow.itertuples()]
    steps = [f"Assessed: {counts[0]}", *counts[1:-1], f"Analysed: {counts[-1]}\n{final_note}"]
    exclusions = [
        f"Excluded: {format_counts(row.patients_excluded, row.lesions_excluded)}\n{row.step}"
        for row in flow.iloc[1:].itertuples()
    ]
    return plot_flow_chart(steps, exclusions)


def plot_flow_chart(steps: Sequence[str], side_notes: Sequence[str] = ()) -> Figure:
    """Draw `steps` as boxes from top to bottom, and each of `side_notes` beside the arrow after its step."""
    texts = ["\n".join(fill(line, _BOX_LINE_LENGTH) for line in text.splitlines()) for text in (*steps, *side_notes)]
    row_height_in = 0.55 + 0.17 * max(text.count("\n") + 1 for text in texts)
    figure = create_figure(7 if side_notes else 3.7, row_height_in * len(steps))
    axes = figure.subplots()
    axes.set(xlim=(-1, 3 if side_notes else 1), ylim=(len(steps) - 0.5, -0.5))
    axes.set_axis_off()
    positions = [
        *((0.0, float(row)) for row in range(len(steps))),
        *((2.0, row + 0.5) for row in range(len(side_notes))),
    ]
    box = {"boxstyle": "square,pad=0.6", "facecolor": "white", "edgecolor": INK, "linewidth": 0.8}
    boxes = [
        axes.text(x, y, escape_mathtext(text), ha="center", va="center", fontsize=9, color=INK, bbox=box)
        for (x, y), text in zip(positions, texts, strict=True)
    ]
    for index, (x, y) in enumerate(positions[1:], 1):
        source, anchor = ((0.0, y), (0.0, 0.5)) if x else ((0.0, y - 1), (0.5, 1.0))
        arrow = {"arrowstyle": "-|>", "color": MUTED, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 6}
        axes.annotate("", anchor, source, xycoords=boxes[index], textcoords="data", arrowprops=arrow, zorder=1)
    return figure
