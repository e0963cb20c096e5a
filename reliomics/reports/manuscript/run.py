"""What a manuscript needs to know about a run of `train`, `classify` or `validate`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

import pandas as pd

from reliomics.cohort.study import Study
from reliomics.profiles.profile import Profile

Section = Literal[
    "Participants",
    "Outcome",
    "Imaging and segmentation",
    "Preprocessing and feature extraction",
    "Model",
    "Statistical analysis",
    "Results",
    "Software",
]
SECTIONS: tuple[Section, ...] = get_args(Section)


class Statement(NamedTuple):
    """Sentences of methods.md. They are also the only evidence that a checklist item can cite.

    Attributes:
        topic: The key by which checklist items refer to it.
        section: Its heading in methods.md.
        text: Plain text.
        files: Other files that support it.
    """

    topic: str
    section: Section
    text: str
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelRun:
    """A run, independent of the kind of outcome.

    Attributes:
        is_development: False for `validate`.
        study: The whole study, before any selection.
        profile: The trained or validated profile.
        where: The conditions that selected lesions of `study`.
        table: The analysed rows of `study.lesions`, indexed by patient.
        outcomes: The outcome category of each row of `table`. Its name is that of the row in Table 1.
        outcome_columns: The columns of `table` that `outcomes` replaces in Table 1.
        groups: The partition or site of each row of `table`, for the columns of Table 1.
        selections: After `where`, each reason for exclusion with the lesion IDs that remain.
        predictions: The rows of predictions.csv.
        statements: What is specific to the model and its evaluation.
        options: Every option of the analysis, as JSON data.
        follow_up: The median follow-up, for Table 1.
    """

    is_development: bool
    study: Study
    profile: Profile
    where: Sequence[str]
    table: pd.DataFrame
    outcomes: pd.Series
    outcome_columns: Collection[str]
    groups: pd.Series | None
    selections: Mapping[str, Collection[str]]
    predictions: pd.DataFrame
    statements: Sequence[Statement]
    options: Mapping[str, Any] = field(default_factory=dict)
    follow_up: str = ""
