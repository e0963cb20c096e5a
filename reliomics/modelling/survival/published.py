"""A published signature, given as a table of features and coefficients, as a profile that can be validated."""

from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.modelling.columns import find_cells, parse_known_numbers
from reliomics.modelling.dataset import SelectionLog
from reliomics.modelling.survival.cohort import read_patients
from reliomics.modelling.survival.curves import summarise_risk_group
from reliomics.modelling.survival.validation import ValidationOptions
from reliomics.predictors.endpoint import Endpoint
from reliomics.predictors.signature import ReferenceCohort, Signature
from reliomics.predictors.terms import VOLUME_TERM, Term
from reliomics.profiles.profile import Profile
from reliomics.stats.survival import SurvivalOutcome
from reliomics.tables.labels import normalise_label
from reliomics.tables.numbers import parse_numbers
from reliomics.tables.reading import find_column, read_table, require_column

_NAME_COLUMNS = ("feature", "term", "name")
_COEFFICIENT_COLUMNS = ("coefficient", "coef", "beta", "weight")
_SCALING_COLUMNS = {
    "mean": ("mean", "average", "centre", "center"),
    "sd": ("sd", "std", "stdev", "std dev", "standard deviation", "scale"),
}
_TRANSFORM_COLUMNS = ("transform", "transformation")
_SCALING_HEADER_PATTERN = r"(?i)mean|average|cent(?:er|re)|(?<![a-z])sd(?![a-z])|dev|scal(?:e|ing)|transform"
"""A header that matches but is not accepted is refused, since ignoring its column would change the score."""


def is_signature_table(path: Path) -> bool:
    """Return whether `path` is a file other than a profile's settings file."""
    return path.is_file() and path.suffix.lower() not in (".yaml", ".yml", ".json")


def read_signature_table(path: Path) -> pd.DataFrame:
    """Read a table with a row per term: the score is the sum of coefficient * (transform(value) - mean) / sd.

    Returns:
        The columns coefficient, mean, sd and transform, indexed by the term's name.

    Raises:
        InputError: If a required column is absent, a name is repeated, or a value is missing or invalid.
    """
    cells = read_table(path, (*_NAME_COLUMNS, *_COEFFICIENT_COLUMNS))
    names = cells.pop(require_column(cells, path, *_NAME_COLUMNS))
    if len(unnamed_lines := names.index[names == ""]):
        raise InputError(f"{path}, line {unnamed_lines[0]}: no feature name; fill it in or delete the row")
    cells = cells.set_axis(names.to_numpy())
    table = parse_numbers(cells.pop(require_column(cells, path, *_COEFFICIENT_COLUMNS))).to_frame("coefficient")
    for name, headers in _SCALING_COLUMNS.items():
        if header := find_column(cells, *headers):
            table[name] = parse_numbers(cells.pop(header)).to_numpy()
    is_half_scaled = table.filter(_SCALING_COLUMNS).isna().nunique(axis=1) > 1
    table = table.reindex(columns=["coefficient", *_SCALING_COLUMNS]).fillna({"mean": 0.0, "sd": 1.0})
    header = find_column(cells, *_TRANSFORM_COLUMNS)
    table["transform"] = cells.pop(header).map(normalise_label).replace("", "none").to_numpy() if header else "none"
    if len(unread_headers := cells.columns[cells.columns.str.contains(_SCALING_HEADER_PATTERN)]):
        raise InputError(
            f"{path}: column {unread_headers[0]!r} would be ignored; rename it to mean, sd or transform, or delete it"
        )
    for is_invalid, requirement in (
        (is_half_scaled, "needs both a mean and an sd, or neither"),
        (table.index.str.lower().duplicated(), "must be listed once"),
        (~np.isfinite(table["coefficient"]), "needs a coefficient"),
        (table["sd"] <= 0, "needs a positive sd"),
        (~table["transform"].isin(["none", "log"]), "needs a transform of none or log"),
    ):
        if is_invalid.any():
            raise InputError(f"{path}: {table.index[is_invalid][0]!r} {requirement}")
    if not table["coefficient"].any():
        raise InputError(f"{path} has no non-zero coefficient")
    return table


def build_published_profile(path: Path, study: Study, options: ValidationOptions, cutoff: float | None) -> Profile:
    """Build a profile with the settings of `study` and the published coefficients, which are not refitted.

    A publication gives no reference cohort, so the selected patients of `study` become it: the score is centred on
    their mean, and percentiles refer to them. Their outcomes affect only the stored curves of the risk groups.

    Args:
        path: A table as `read_signature_table` takes it.
        study: The patients to validate on.
        options: Which of them to use, and how to read their outcomes.
        cutoff: The published score above which a patient is at high risk. None uses the patients' median.

    Raises:
        InputError: If the table is invalid, or names something that is absent or constant in `study`.
    """
    patients, outcomes = read_patients(study, options.outcome, options.where, SelectionLog(is_silent=True))
    patients = patients.loc[outcomes.table.index]
    features = study.given.loc[patients["lesion_id"]]
    terms, scores, mean_published_score = [], np.zeros(len(patients)), 0.0
    for name, row in read_signature_table(path).iterrows():
        fields, values = _find_term_values(str(name), features, patients)
        term = Term(**fields, transform=row["transform"], centre=0, scale=1, coefficient=0, training_range=(0, 0))
        transformed = term.apply_transform(values)
        is_defined = np.isfinite(transformed)
        if len(np.unique(transformed[is_defined])) < 2:
            raise InputError(f"{path}: {term.label} is constant or undefined in {study.directory}")
        centre, scale = float(transformed[is_defined].mean()), float(transformed[is_defined].std())
        slope = row["coefficient"] / row["sd"]
        extremes = (float(values[is_defined].min()), float(values[is_defined].max()))
        estimates = {"centre": centre, "scale": scale, "coefficient": float(slope * scale), "training_range": extremes}
        terms.append(term.model_copy(update=estimates))
        scores += slope * np.where(is_defined, transformed - centre, 0)
        mean_published_score += slope * (centre - row["mean"])

    threshold = float(np.median(scores) if cutoff is None else cutoff - mean_published_score)
    outcome = SurvivalOutcome.from_arrays(outcomes.table["time_days"], outcomes.table["event"])
    reference = ReferenceCohort(
        name=options.cohort,
        n=len(outcome),
        events=outcome.event_count,
        risk_quantiles=tuple(np.percentile(scores, np.arange(101))),
        risk_sd=scores.std(ddof=1),
        groups={
            "low": summarise_risk_group(outcome[scores <= threshold]),
            "high": summarise_risk_group(outcome[scores > threshold]),
        },
    )
    split = "their median" if cutoff is None else f"the published cutoff of {cutoff:g}"
    signature = Signature(
        terms=tuple(terms),
        covariance=np.zeros((len(terms), len(terms))).tolist(),
        threshold=threshold,
        reference=reference,
        endpoint=Endpoint(name=outcomes.endpoint.name),
        method=f"The published coefficients of {path.name}, not refitted. The risk score is the published score minus "
        f"{mean_published_score:.8g}, its mean in these patients. Risk groups are split at {split}.",
    )
    return Profile(study.build_profile_settings(path.stem), signature=signature)


def _find_term_values(name: str, features: pd.DataFrame, patients: pd.DataFrame) -> tuple[dict, np.ndarray]:
    """Return the name and kind of the term that `name` denotes, and its value for each patient."""
    if name == VOLUME_TERM:
        return {"name": name, "kind": "volume"}, patients[VOLUME_TERM].to_numpy(float)
    if feature := name if name in features else find_column(features, name):
        return {"name": feature, "kind": "feature"}, features[feature].to_numpy(float)
    if (cells := find_cells(patients, name)) is not None:
        return {"name": str(cells.name), "kind": "covariate"}, parse_known_numbers(cells).to_numpy(float)
    suggestions = get_close_matches(name, list(features.columns))
    raise InputError(
        f"the study has no feature or column {name!r}: extract it with settings that compute it"
        + (f", or use one of {', '.join(suggestions)}" if suggestions else "")
    )
