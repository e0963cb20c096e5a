"""Combination of the ICCs of studies and published tables into one whitelist, and comparison of those sources."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from reliomics.cohort.study import HEADER_FILE, Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress, prefix_progress
from reliomics.profiles.icc_tables import read_icc_table, read_whitelist
from reliomics.reliability.table import ICC_RESAMPLE_COUNT, compute_reliability_table
from reliomics.reliability.whitelist import (
    HIGH_ICC,
    CombinationRule,
    assign_icc_groups,
    combine_iccs,
    parse_feature_names,
)

RELIABILITY_FILE = "reliability.csv"


@dataclass(frozen=True)
class StudySelection:
    """The lesions of a study on which its ICCs are computed.

    Attributes:
        study: The selected lesions.
        sites: The site of each, or None to pool them.
        notes: Sentences on the selection, for the report.
    """

    study: Study
    sites: pd.Series | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class IccSource:
    """The ICCs of one study, or of one column of a table.

    Attributes:
        name: The display name, unique within an analysis.
        table: Indexed by feature. The result of `compute_reliability_table` for a study, otherwise the column icc.
        study: The study, or None for a table.
        notes: Sentences on which lesions of the study were used, and how.
    """

    name: str
    table: pd.DataFrame
    study: Study | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReliabilityAnalysis:
    """The result of `analyse_reliability`.

    Attributes:
        sources: The sources that determine the whitelist.
        compared: Sources that are only reported beside them.
        required: By name, the features of each further whitelist that a reliable feature must also be on.
        threshold: The minimum ICC of a reliable feature.
        rule: How the ICCs of several sources were combined.
        table: Indexed by feature, with icc, group and reliable among its columns.
    """

    sources: tuple[IccSource, ...]
    compared: tuple[IccSource, ...]
    required: dict[str, pd.Index]
    threshold: float
    rule: CombinationRule
    table: pd.DataFrame

    def summarise_by_class(self) -> pd.DataFrame:
        """Tabulate the ICC quartiles and group sizes of each feature class and then each image type (classes.csv)."""
        name_parts = parse_feature_names(self.table.index)
        return pd.DataFrame(
            {"by": grouping, "name": name} | _summarise_features(features)
            for grouping in ("feature_class", "image_type")
            for name, features in self.table.groupby(name_parts[grouping], sort=False)
        )

    def compare_sources(self) -> pd.DataFrame:
        """Compare each of `sources` with every other source, over their shared features (comparison.csv)."""
        return pd.DataFrame(
            _compare_source_pair(first, second, self.threshold)
            for first, second in combinations((*self.sources, *self.compared), 2)
            if any(first is source for source in self.sources)
        )


def analyse_reliability(
    sources: Sequence[str],
    *,
    compare: Sequence[str] = (),
    require: Sequence[Path] = (),
    threshold: float = HIGH_ICC,
    rule: CombinationRule = "median",
    resample_count: int = ICC_RESAMPLE_COUNT,
    seed: int = 0,
    select_lesions: Callable[[Study], StudySelection] = StudySelection,
    progress: ProgressCallback = ignore_progress,
) -> ReliabilityAnalysis:
    """Compute or read the ICCs of each source, and derive a whitelist from them.

    Args:
        sources: Each is a study directory, a directory with reliability.csv, a table of ICCs, or some columns of such
            a table, written as TABLE:A,B.
        compare: Further sources in the same form, which are reported but do not affect the whitelist.
        require: Whitelists (tables, or directories with reliability.csv) that a reliable feature must also be on.
        threshold: The minimum ICC of a reliable feature, in (0, 1].
        rule: How the ICCs of several `sources` are combined.
        resample_count: Number of bootstrap resamples for a study's intervals.
        seed: Seeds the bootstrap.
        select_lesions: Applied to each study. By default all lesions are used, and pooled.
        progress: Called after each lesion of a study is read.

    Raises:
        InputError: If `threshold` is out of range, or a source is invalid or shares no feature with the first.
    """
    if not 0 < threshold <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, got {threshold:g}")
    whitelists = {str(path): read_whitelist(_resolve_table_path(path)) for path in require}
    used_names: set[str] = set()

    def load_sources(specifications: Iterable[str]) -> Iterator[IccSource]:
        for path, columns in map(_parse_source, specifications):
            if not _is_study_directory(path):
                yield from _read_table_sources(_resolve_table_path(path), columns, used_names)
                continue
            selection, name = select_lesions(Study.open(path)), _reserve_unique_name(path.resolve().name, used_names)
            study_table = compute_reliability_table(
                selection.study,
                threshold,
                resample_count=resample_count,
                seed=seed,
                sites=None if selection.sites is None else pd.factorize(selection.sites)[0],
                progress=prefix_progress(progress, name),
            )
            yield IccSource(name, study_table, selection.study, selection.notes)

    primary, compared = tuple(load_sources(sources)), tuple(load_sources(compare))
    table = primary[0].table.copy() if len(primary) == 1 else _combine_sources(primary, rule)
    table["group"] = assign_icc_groups(table["icc"], threshold)
    table["reliable"] = table["icc"] >= threshold
    for source in (*primary, *compared) if len(primary) > 1 else compared:
        _require_shared_features(table.index, source.table.index, source.name)
        table[f"icc[{source.name}]"] = source.table["icc"]
    for name, is_listed in whitelists.items():
        _require_shared_features(table.index, is_listed.index, name)
        table["reliable"] &= is_listed.reindex(table.index, fill_value=False)
    required = {name: is_listed.index[is_listed] for name, is_listed in whitelists.items()}
    return ReliabilityAnalysis(primary, compared, required, threshold, rule, table)


def _summarise_features(features: pd.DataFrame) -> dict[str, Any]:
    first_quartile, median, third_quartile = features["icc"].quantile([0.25, 0.5, 0.75])
    return {
        "features": len(features),
        "icc_q1": first_quartile,
        "icc_median": median,
        "icc_q3": third_quartile,
        "high": (features["group"] == "high").sum(),
        "low": (features["group"] == "low").sum(),
    }


def _compare_source_pair(first: IccSource, second: IccSource, threshold: float) -> dict[str, Any]:
    iccs = pd.concat([first.table["icc"], second.table["icc"]], axis=1, keys=["first", "second"]).dropna()
    is_high = iccs >= threshold
    return {
        "first": first.name,
        "second": second.name,
        "features": len(iccs),
        "rank_correlation": iccs.corr("spearman").iloc[0, 1],
        "median_first": iccs["first"].median(),
        "median_second": iccs["second"].median(),
        "high_first": is_high["first"].sum(),
        "high_second": is_high["second"].sum(),
        "high_both": is_high.all(axis=1).sum(),
    }


def _combine_sources(sources: Sequence[IccSource], rule: CombinationRule) -> pd.DataFrame:
    for source in sources[1:]:
        _require_shared_features(sources[0].table.index, source.table.index, source.name)
    table = combine_iccs(pd.concat([source.table["icc"] for source in sources], axis=1), rule).to_frame("icc")
    if study_tables := [source.table for source in sources if source.study]:
        for column in ("icc_volume_adjusted", "icc_shift", "volume_correlation"):
            values = pd.concat([study_table[column] for study_table in study_tables], axis=1)
            table[column] = combine_iccs(values, "median" if column == "volume_correlation" else rule)
    return table.rename_axis("feature")


def _require_shared_features(features: pd.Index, source_features: pd.Index, source_name: str) -> None:
    if not features.isin(source_features).any():
        raise InputError(
            f"{source_name} shares no feature with the first source: expected names like {features[0]}, "
            f"got {source_features[0]}"
        )


def _parse_source(specification: str) -> tuple[Path, list[str]]:
    """Split PATH or TABLE:A,B into the path and the column names. An existing path may itself contain a colon."""
    path, _, columns = specification.rpartition(":")
    if path and not Path(specification).exists() and Path(path).is_file():
        return Path(path), columns.split(",")
    return Path(specification), []


def _is_study_directory(path: Path) -> bool:
    """A directory with neither a header nor a table counts as a study, so that `Study.open` reports the error."""
    return (path / HEADER_FILE).exists() or (path.is_dir() and not (path / RELIABILITY_FILE).exists())


def _resolve_table_path(path: Path) -> Path:
    return path / RELIABILITY_FILE if path.is_dir() else path


def _read_table_sources(path: Path, columns: Sequence[str], used_names: set[str]) -> Iterator[IccSource]:
    """Yield one source per column, named after the column or, if that is just "icc", after the table's directory."""
    for column, icc in read_icc_table(path, columns).items():
        name = path.resolve().parent.name if column == "icc" else str(column)
        yield IccSource(_reserve_unique_name(name, used_names), icc.to_frame("icc"))


def _reserve_unique_name(name: str, used_names: set[str]) -> str:
    """Add to `used_names`, and return, the first of "name", "name 2", "name 3", ... that is not in it."""
    unique_name, suffix = name, 1
    while unique_name in used_names:
        suffix += 1
        unique_name = f"{name} {suffix}"
    used_names.add(unique_name)
    return unique_name
