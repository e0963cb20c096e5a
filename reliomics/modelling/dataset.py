"""The lesions of a study as the rows of a data set, for any kind of outcome."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from reliomics.cohort.manifest import Cohort
from reliomics.cohort.study import OutlineRows, Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.core.text import format_truncated_list
from reliomics.modelling.baseline_scans import select_baseline_rows
from reliomics.modelling.columns import Covariates, read_covariates
from reliomics.modelling.conditions import match_conditions, redact_values
from reliomics.modelling.stability import StabilityMoments
from reliomics.profiles.feature_names import get_sequence_name
from reliomics.profiles.profile import Profile

logger = logging.getLogger(__name__)

_MAX_LOGGED_IDS = 50


@dataclass
class SelectionLog:
    """A report's notes on which patients were included. Reports ship with profiles, so IDs go only to the logger."""

    lines: list[str] = field(default_factory=list)
    is_silent: bool = False
    """Whether to log nothing, because the same selection is made and logged again."""

    def add_note(self, sentence: str, patient_ids: Sequence[str] | pd.Index = ()) -> None:
        """Record `sentence`, and log it together with `patient_ids`."""
        self.lines.append(sentence)
        suffix = f" ({format_truncated_list(patient_ids, _MAX_LOGGED_IDS)})" if len(patient_ids) else ""
        if not self.is_silent:
            logger.info("%s%s", sentence, suffix)


@dataclass(frozen=True)
class FeatureDataset:
    """Every input of a model except the outcome. A row is a lesion; in survival analysis there is one per patient.

    Indexing with an array of rows gives a `DatasetView`, which is the `x` of the estimators.
    """

    study: Study
    """Restricted to the lesions of `table`, in that order."""
    table: pd.DataFrame
    """Rows of `Study.lesions`, indexed by patient."""
    feature_names: list[str]
    values: np.ndarray
    """Features of the given outline, shape (rows, features)."""
    shifted_values: np.ndarray
    """Features under sub-voxel shifts of the grid, shape (rows, shifts, features). An import has no shifts."""
    shuffled_values: np.ndarray
    """Features of the voxel-shuffled image, shape (rows, features). NaN without `has_perturbations`."""
    covariates: Covariates
    batches: np.ndarray | None
    """The ComBat batch of each row."""
    outline_moments: tuple[StabilityMoments, ...]
    """One per sampler. A feature's ICC is the minimum over them."""
    shift_moments: StabilityMoments
    fixed_icc: pd.Series | None
    """External ICCs that replace those from `outline_moments`. The index starts with `feature_names`."""

    @classmethod
    def from_study(
        cls,
        study: Study,
        table: pd.DataFrame,
        covariates: Covariates | None = None,
        batches: np.ndarray | None = None,
        *,
        also_reliable_in: Sequence[Study] = (),
        fixed_icc: pd.Series | None = None,
        sites: np.ndarray | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Read the features of the lesions in `table`.

        Args:
            study: The source of the features.
            table: Rows of `study.lesions`.
            covariates: Clinical covariates, with a row for each row of `table`.
            batches: The ComBat batch of each row of `table`.
            also_reliable_in: Studies of the same lesions and features with other samplers.
            fixed_icc: External ICCs by feature name.
            sites: The site of each row of `table`. ICCs are computed within site.
            progress: Called once per lesion.

        Raises:
            InputError: If `fixed_icc` names none of the study's features.
        """
        names, lesion_ids = list_usable_features(study), table["lesion_id"].tolist()
        if fixed_icc is not None and not fixed_icc.index.isin(names).any():
            raise InputError(f"the ICC table names none of the features of {study.directory}")
        study = study.select_lesions(lesion_ids)
        outline_moments, shift_moments, shifted_values, shuffled_values = [], [], [], []
        for lesion_count, lesion in enumerate(study.iter_outline_rows(names), 1):
            progress(f"Reading {study.directory.resolve().name}", lesion_count, len(table))
            outline_moments.append(_compute_outline_moments(study, lesion))
            shift_moments.append(StabilityMoments.from_outlines(lesion.select_kinds("given", "shifted")))
            shifted_values.append(lesion.select_kinds("shifted").values)
            shuffled_rows = lesion.select_kinds("shuffled").values
            shuffled_values.append(shuffled_rows[0] if len(shuffled_rows) else np.full(len(names), np.nan))
        other_sampler_moments = (
            map(partial(_compute_outline_moments, other), other.select_lesions(lesion_ids).iter_outline_rows(names))
            for other in also_reliable_in
        )
        if fixed_icc is not None:
            fixed_icc = fixed_icc.reindex([*names, *study.given.columns.difference(names)])
        concatenate = partial(StabilityMoments.concatenate, sites=None if sites is None else pd.factorize(sites)[0])
        return cls(
            study=study,
            table=table,
            feature_names=names,
            values=study.given[names].to_numpy(float),
            shifted_values=np.array(shifted_values),
            shuffled_values=np.array(shuffled_values),
            covariates=covariates or read_covariates(table, ()),
            batches=batches,
            outline_moments=tuple(map(concatenate, (outline_moments, *other_sampler_moments))),
            shift_moments=concatenate(shift_moments),
            fixed_icc=fixed_icc,
        )

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> "DatasetView":
        return DatasetView(self, rows)

    @property
    def all_rows(self) -> "DatasetView":
        """A view of the whole data set."""
        return self[np.arange(len(self))]

    @cached_property
    def has_volume(self) -> bool:
        """Whether the rows have a volume. If not, `volumes_mm3` is NaN."""
        return self.study.has_volume

    @cached_property
    def has_replicates(self) -> bool:
        """Whether the features have an ICC, from several outlines or from `fixed_icc`."""
        return self.fixed_icc is not None or self.study.has_replicates

    @property
    def has_perturbations(self) -> bool:
        """Whether there are features under grid shifts and of voxel-shuffled images."""
        return self.study.has_perturbations

    @cached_property
    def volumes_mm3(self) -> np.ndarray:
        """The 3D volume of each row."""
        return self.table["volume_mm3"].to_numpy(float)

    @cached_property
    def log_values(self) -> np.ndarray:
        """The natural log of `values`; NaN where they are not positive."""
        return np.log(np.where(self.values > 0, self.values, np.nan))

    def with_shuffled_voxels(self) -> Self:
        """Return the control with the features of voxel-shuffled images. It keeps the real features' stability."""
        shift_deltas = self.shifted_values - self.values[:, None]
        return replace(self, values=self.shuffled_values, shifted_values=self.shuffled_values[:, None] + shift_deltas)


@dataclass(frozen=True)
class DatasetView:
    """Rows of a data set, by reference: copying its arrays for every fold would cost more than most fits.

    `np.asarray` gives the feature values, so a plain scikit-learn estimator accepts a view too.
    """

    dataset: FeatureDataset
    rows: np.ndarray
    """Integer row indices, which may repeat."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> "DatasetView":
        return DatasetView(self.dataset, self.rows[rows])

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.dataset.values[self.rows], dtype)

    @property
    def volumes_mm3(self) -> np.ndarray:
        """The 3D volume of each row."""
        return self.dataset.volumes_mm3[self.rows]

    @property
    def batches(self) -> np.ndarray | None:
        """The ComBat batch of each row, or None without ComBat."""
        return None if self.dataset.batches is None else self.dataset.batches[self.rows]


def select_lesions(study: Study, where: Sequence[str], notes: SelectionLog) -> pd.DataFrame:
    """Return the rows of `study.lesions` that meet `where`, indexed by patient, each patient's largest first."""
    table = study.lesions[match_conditions(study.lesions, where)]
    if where:
        conditions = " and ".join(redact_values(where))
        notes.add_note(f"Only rows with {conditions} are used: {len(table)} of {len(study.lesions)} lesions.")
    for sentence in study.notes:
        notes.add_note(sentence)
    if failed_ids := study.failed_lesion_ids:
        notes.add_note(f"Lesions of the study that could not be measured: {len(failed_ids)}.", failed_ids)
    table = table.sort_values(["patient_id", "volume_mm3"], ascending=[True, False], kind="stable")
    return table.set_index("patient_id", drop=False).rename_axis("patient")


def select_baseline_lesions(rows: pd.DataFrame, incomplete_ids: Collection[str], notes: SelectionLog) -> pd.DataFrame:
    """Keep the rows of each patient's baseline scan. See `select_baseline_rows`."""
    is_baseline = select_baseline_rows(rows, incomplete_ids, notes.add_note).to_numpy()
    return rows[is_baseline]


def select_largest_lesions(rows: pd.DataFrame, notes: SelectionLog) -> pd.DataFrame:
    """Keep one row per patient from the result of `select_lesions`: that of the largest lesion."""
    if len(patient_ids := rows.index[rows.index.duplicated()].unique()):
        notes.add_note(f"Patients with several lesions, of which the largest is used: {len(patient_ids)}.", patient_ids)
        rows = fill_patient_columns(rows)
    return rows[~rows.index.duplicated()]


def fill_patient_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill empty text cells from the same patient's other rows, since a table may give clinical data on only one."""
    rows = rows.copy()
    for name in rows.select_dtypes(exclude=["number", "bool"]).columns.difference(["flags"]):
        cells = rows[name]
        rows[name] = cells.where(cells != "", cells.where(cells != "").groupby(level=0).transform("first").fillna(""))
    return rows


def list_usable_features(study: Study) -> list[str]:
    """List the features that a model may use. On one slice, TotalEnergy and 3D shape scale with the slice spacing."""

    def is_usable(name: str) -> bool:
        settings = study.settings.sequences.get(get_sequence_name(name), study.settings)
        depends_on_slice_spacing = name.endswith("_TotalEnergy") or "_shape_" in name or "_morphology_" in name
        return settings.region == "volume" or not depends_on_slice_spacing

    return list(filter(is_usable, study.given.columns))


def reject_duplicate_patients(study: Study, table: pd.DataFrame, outcome: pd.DataFrame) -> None:
    """Reject a patient who appears under two IDs, and so could be in a training and a test fold at once.

    Raises:
        InputError: If two rows of `table` have the same features, volume and `outcome`, which is indexed like `table`.
    """
    features = study.given.loc[table["lesion_id"]].set_axis(table.index)
    is_duplicate = pd.concat([features, table["volume_mm3"], outcome], axis=1, ignore_index=True).duplicated(keep=False)
    if is_duplicate.any():
        raise InputError(
            f"duplicate patients: {format_truncated_list(table.index[is_duplicate])} have the same lesion and outcome "
            "under different IDs; keep one of each"
        )


def tabulate_cohort(cohort: Cohort) -> pd.DataFrame:
    """Return the user's columns of a cohort that is not yet measured, with a row per lesion, indexed by patient."""
    lesion_ids, patient_ids = [case.lesion_id for case in cohort.cases], [case.patient_id for case in cohort.cases]
    rows = cohort.columns.loc[lesion_ids].assign(lesion_id=lesion_ids, patient_id=patient_ids)
    return rows.set_axis(patient_ids).rename_axis("patient")


def require_model_inputs(study: Study, profile: Profile) -> None:
    """Raise `InputError` unless `study` was measured with the settings of `profile`, and has any volume it needs."""
    if differing_keys := study.settings.find_differing_keys(profile.settings):
        raise InputError(
            f"{study.directory} was not measured with the settings of {profile.name} (different "
            f"{', '.join(differing_keys)}): pass the cohort table instead"
        )
    if profile.model and profile.model.needs_volume and not study.has_volume:
        raise InputError(f"the model needs the volume, and {study.directory} has none: import it with --volume")


def _compute_outline_moments(study: Study, lesion: OutlineRows) -> StabilityMoments:
    return StabilityMoments.from_outlines(lesion.select_kinds("given", "draw"), is_sampled=study.has_sampled_outlines)
