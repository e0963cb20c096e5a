"""Join the scans of one lesion into the rows of one case."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reliomics.cohort.scan_layout import ScanKey
from reliomics.cohort.study import OutlineRows
from reliomics.profiles.feature_names import format_sequence_feature

_DELTA_NOTE = (
    "Delta features use scans after the baseline. Count a survival time from the last scan that is used, or the "
    "model's performance is optimistically biased."
)


@dataclass(frozen=True)
class CaseAssembler:
    """Places the features of each scan in a case's columns: every sequence at the baseline, then their deltas.

    Attributes:
        feature_names: The unprefixed features of each sequence, in the order of the columns.
        timepoints: The baseline first.
        deltas: The later time points that give delta features.
    """

    feature_names: Mapping[str, Sequence[str]]
    timepoints: tuple[str, ...]
    deltas: tuple[str, ...] = ()

    @property
    def missing_baseline_reason(self) -> str:
        """The failure of a lesion that has only later scans."""
        return f"it has no scan at the baseline, {self.timepoints[0]}, and a later scan cannot replace that"

    def list_baseline_keys(self, keys: Collection[ScanKey]) -> list[ScanKey]:
        """Return the baseline scans among `keys`, in the order of the sequences. The first gives the volume."""
        return [key for sequence in self.feature_names if (key := ScanKey(sequence, self.timepoints[0])) in keys]

    def list_missing_keys(self, keys: Collection[ScanKey]) -> list[ScanKey]:
        """Return the scans that give a case's features and are not among `keys`."""
        used_keys = (
            ScanKey(sequence, timepoint)
            for timepoint in (self.timepoints[0], *self.deltas)
            for sequence in self.feature_names
        )
        return [key for key in used_keys if key not in keys]

    def join_scans(self, scans: Mapping[ScanKey, OutlineRows]) -> OutlineRows:
        """Join one lesion's scans, of which at least one is a baseline, outline by outline.

        A delta is the later value minus the baseline's. A scan or an outline that is missing gives NaN.
        """
        baselines = [scans[key] for key in self.list_baseline_keys(scans)]
        row_counts: Counter[str] = Counter()
        for rows in baselines:
            row_counts |= Counter(rows.kind.tolist())
        kinds = np.array(list(row_counts.elements()))

        def join_sequences(timepoint: str) -> np.ndarray:
            blocks = [
                _align_rows(rows.kind, rows.values, kinds)
                if (rows := scans.get(ScanKey(sequence, timepoint)))
                else np.full((len(kinds), len(names)), np.nan)
                for sequence, names in self.feature_names.items()
            ]
            return np.hstack(blocks)

        values = join_sequences(self.timepoints[0])
        values = np.hstack([values, *(join_sequences(timepoint) - values for timepoint in self.deltas)])
        sizes = _align_rows(baselines[0].kind, np.column_stack([baselines[0].volumes_mm3, baselines[0].sizes]), kinds)
        volumes_mm3, measured_sizes = np.where(np.isnan(sizes), sizes[0], sizes).T
        return OutlineRows(kinds, volumes_mm3, measured_sizes, values)

    def tabulate_timepoints(
        self, given: Mapping[ScanKey, pd.DataFrame], lesion_ids: Sequence[str]
    ) -> pd.DataFrame | None:
        """Build the study's table of time points, or return None if there is only one.

        Args:
            given: For each scan, the given outline's features, indexed by lesion_id.
            lesion_ids: The lesions of the study.
        """
        if len(self.timepoints) == 1:
            return None
        tables = {}
        for timepoint in self.timepoints:
            blocks = [
                given.get(ScanKey(sequence, timepoint), pd.DataFrame())
                .reindex(index=pd.Index(lesion_ids), columns=pd.Index(names))
                .set_axis([format_sequence_feature(sequence, name) for name in names], axis=1)
                for sequence, names in self.feature_names.items()
            ]
            tables[timepoint] = pd.concat(blocks, axis=1).astype(float).dropna(how="all")
        return pd.concat(tables, names=["timepoint", "lesion_id"]).swaplevel().sort_index().copy().reset_index()

    def build_notes(self, keys_by_lesion: Iterable[Collection[ScanKey]]) -> list[str]:
        """Describe the use of the time points, and count the lesions of the study that lack each scan."""
        missing_counts = Counter(key for keys in keys_by_lesion for key in self.list_missing_keys(keys))
        notes = [
            f"Lesions with no {key.label}, whose features from it are missing: {count}."
            for key, count in sorted(missing_counts.items())
        ]
        if len(self.timepoints) > 1:
            notes.append(f"The baseline is time point {self.timepoints[0]}.")
            notes.append(
                _DELTA_NOTE if self.deltas else "Models use no later scan; --delta adds the changes as features."
            )
        return notes


def _align_rows(kinds: np.ndarray, values: np.ndarray, target_kinds: np.ndarray) -> np.ndarray:
    """Place the nth row of each kind on the nth row of that kind in `target_kinds`, and NaN on the rest."""
    aligned = np.full((len(target_kinds), values.shape[1]), np.nan)
    for kind in np.unique(target_kinds):
        source_rows, target_rows = np.flatnonzero(kinds == kind), np.flatnonzero(target_kinds == kind)
        aligned[target_rows[: len(source_rows)]] = values[source_rows[: len(target_rows)]]
    return aligned
