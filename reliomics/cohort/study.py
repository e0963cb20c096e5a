"""A stored study: the features of every outline of every lesion of a cohort. The format is in docs/study-format.md."""

import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from operator import not_
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from reliomics.core.errors import InputError
from reliomics.core.settings import Settings, VersionedSettings, read_json
from reliomics.imaging.modality import MODALITY_NAMES
from reliomics.profiles.profile import ProfileSettings
from reliomics.sampling.registry import is_random_sampler
from reliomics.stats.icc import LesionMoments
from reliomics.tables.numbers import DECIMAL_MARK_KEY

HEADER_FILE = "study.json"
LESIONS_FILE = "lesions.parquet"
FEATURES_FILE = "features.parquet"
FAILURES_FILE = "failures.parquet"
THUMBNAIL_KEY = "thumbnail"
"""The item of a lesion file's metadata that holds its picture. It is not a column of the lesions table."""
ACQUISITION_KEY = "acquisition"
"""The item of a lesion file's metadata that holds its acquisition parameters. It is not a column either."""
BOUNDS_KEY = "bounds_mm"
"""The item of a lesion file's metadata that holds the result of `compute_patient_bounds`. It is not a column either."""
OUTLINES_DIRECTORY = "outlines"
TIMEPOINTS_FILE = "timepoints.parquet"
_READER_THREAD_COUNT = 4
_READ_AHEAD_COUNT = 32

OutlineKind = Literal["given", "draw", "shifted", "shuffled"]


class ExtractionMethod(Settings):
    """Everything that a lesion's results depend on, other than the lesion."""

    settings: ProfileSettings
    outlines: int = 100
    seed: int = 0
    engine: str = "reliomics"
    software: str = ""
    """The release and code digest, from `compute_code_digest`."""
    files_sha256: str = ""
    """A digest of the sampler's weights, and of the files that preprocessing refers to."""


class StudyHeader(VersionedSettings):
    """The content of study.json. Format 2 is for imported studies, and for those with sequences or time points."""

    LATEST_FORMAT: ClassVar[int] = 2

    complete: bool = True
    """False while `extract` replaces earlier results."""
    method: ExtractionMethod
    decimal_mark: str = ""
    """The cohort table's decimal mark, or "" if it could not be inferred."""
    timepoints: tuple[str, ...] = Field((), exclude_if=not_)
    """The time points in order, baseline first, if there are several."""
    notes: tuple[str, ...] = Field((), exclude_if=not_)
    """Sentences for every report on how the study was assembled, such as which images are missing."""


@dataclass(frozen=True)
class OutlineRows:
    """The stored rows of one lesion."""

    kind: np.ndarray
    """The `OutlineKind` of each row, shape (rows,)."""
    volumes_mm3: np.ndarray
    """The 3D volume of each row's outline."""
    sizes: np.ndarray
    """The size of the region that each row measures: an area in mm2 for a single slice, else the volume."""
    values: np.ndarray
    """The feature values, shape (rows, features)."""

    def select_kinds(self, *kinds: OutlineKind) -> Self:
        """Return the rows whose kind is one of `kinds`."""
        return self[np.isin(self.kind, kinds)]

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Select rows by indices or by a Boolean mask."""
        return type(self)(self.kind[rows], self.volumes_mm3[rows], self.sizes[rows], self.values[rows])


@dataclass(frozen=True)
class Study:
    """A read-only view of a study directory. Tables are read on first access, in the order of `lesions`.

    Examples:
        >>> study = reliomics.Study.open("study")
        >>> study.draws(["original_firstorder_Mean"]).columns.tolist()
        ['volume_mm3', 'original_firstorder_Mean']
        >>> study.moments[:30].compute_icc().shape
        (439,)
    """

    directory: Path
    """The study's directory."""
    header: StudyHeader
    lesions: pd.DataFrame
    """A row per measured lesion: lesion_id, patient_id, volume_mm3, thickness_mm, noise, flags and more, then the
    cohort table's other columns as text."""
    is_subset: bool = False
    """Whether `lesions` is a selection of those in `directory`."""

    def __fspath__(self) -> str:
        """Return the directory, so that a study can be passed wherever a path is expected."""
        if self.is_subset:
            raise InputError("a study from `select_lesions` has no directory of its own: select lesions with `where`")
        return str(self.directory)

    def __repr__(self) -> str:
        counts = f"lesions={len(self.lesions)}, patients={self.lesions['patient_id'].nunique()}"
        return f"Study({str(self.directory)!r}, {counts}, features={len(self.settings.list_feature_names())})"

    @classmethod
    def open(cls, directory: str | os.PathLike[str]) -> Self:
        """Open a study.

        Args:
            directory: The output directory of `reliomics extract` or `reliomics import`.

        Returns:
            The study, with all its lesions.

        Raises:
            InputError: `directory` holds no study, or one that is incomplete, corrupt or of a later format.
        """
        if (directory := Path(directory)).is_file():
            raise InputError(f"{directory} is a file, and a study is a directory: create one with `reliomics extract`")
        if not (directory / HEADER_FILE).is_file():
            raise InputError(f"{directory} holds no finished study (no {HEADER_FILE}): run `reliomics extract`")
        header = StudyHeader.parse(read_json(directory / HEADER_FILE), directory / HEADER_FILE)
        if not header.complete:
            raise InputError(f"{directory} is only partly written; repeat the same `reliomics extract` to complete it")
        lesions = _read_parquet(directory / LESIONS_FILE).to_pandas()
        lesions.attrs[DECIMAL_MARK_KEY] = header.decimal_mark
        return cls(directory, header, lesions)

    def select_lesions(self, lesion_ids: Sequence[str]) -> Self:
        """Select some of the lesions.

        Args:
            lesion_ids: Values of the column lesion_id of `lesions`.

        Returns:
            A view of only those lesions, in that order.

        Raises:
            InputError: A lesion is not in the study.
        """
        if unknown_ids := set(lesion_ids) - set(self.lesions["lesion_id"]):
            raise InputError(f"{self.directory} has no lesion {min(unknown_ids, key=str)!r}")
        lesions = self.lesions.set_index("lesion_id").loc[list(lesion_ids)].reset_index()
        return type(self)(self.directory, self.header, lesions, is_subset=True)

    @property
    def settings(self) -> ProfileSettings:
        """The settings that measured the lesions. A profile trained on this study must use the same."""
        return self.header.method.settings

    @property
    def has_sampled_outlines(self) -> bool:
        """Whether the draws simulate other readers, so that an ICC needs the correction in `reliomics.stats.icc`."""
        return not self.settings.imported and is_random_sampler(self.settings.sampler)

    @property
    def has_volume(self) -> bool:
        """Whether the lesions have a volume. In an imported study without one, volume_mm3 is NaN."""
        return bool(self.lesions["volume_mm3"].notna().all())

    @property
    def has_replicates(self) -> bool:
        """Whether any lesion has more than its given outline, so that features can have an ICC."""
        return bool((self.lesions["draws"] > 0).any())

    @property
    def has_perturbations(self) -> bool:
        """Whether the study has "shifted" and "shuffled" rows. They need the images, which an import lacks."""
        return self.settings.imported is None

    @property
    def notes(self) -> list[str]:
        """Sentences for every report: how the study was assembled, and what its analyses must leave out."""
        notes = list(self.header.notes)
        if not self.has_volume:
            notes.append(
                "The study has no volume, so the comparison with volume and the volume-adjusted ICC are left out."
            )
        if not self.has_replicates:
            notes.append(
                "The study has one outline per lesion, so features have no ICC, and selection by ICC is left out."
            )
        if not self.has_perturbations:
            notes.append("The features were imported, so the grid-shift and voxel-shuffling controls are left out.")
        return notes

    def build_profile_settings(self, name: str) -> ProfileSettings:
        """Adapt `settings` for a profile called `name` that is applied to new patients.

        A new patient has one outline, so the "readers" sampler becomes "geometric". If the settings have no modality,
        they get that of the lesions, provided that most lesions state one and all of those agree.
        """
        overrides: dict[str, Any] = {"name": name}
        if self.settings.imported:
            return self.settings.model_copy(update=overrides)
        overrides["sequences"] = {
            sequence: settings.model_copy(update={"sampler": "geometric"})
            if settings.sampler == "readers"
            else settings
            for sequence, settings in self.settings.sequences.items()
        }
        modalities = self.lesions["modality"][self.lesions["modality"].isin(MODALITY_NAMES)]
        if self.settings.modality is None and modalities.nunique() == 1 and 2 * len(modalities) > len(self.lesions):
            overrides["modality"] = modalities.iloc[0]
        if self.settings.sampler == "readers":
            overrides["sampler"] = "geometric"
        return self.settings.model_copy(update=overrides)

    @cached_property
    def given(self) -> pd.DataFrame:
        """The features of the given outlines: a column per feature, indexed by lesion_id."""
        return (
            _read_parquet(self.directory / FEATURES_FILE)
            .to_pandas()
            .set_index("lesion_id")
            .loc[self.lesions["lesion_id"]]
        )

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row per lesion, or scan of a lesion, that was not measured: lesion_id, patient_id and reason."""
        return _read_parquet(self.directory / FAILURES_FILE).to_pandas()

    @cached_property
    def failed_lesion_ids(self) -> list[str]:
        """The lesions in `failures` that the study lacks entirely."""
        measured_ids = _read_parquet(self.directory / LESIONS_FILE, ["lesion_id"])["lesion_id"].to_pylist()
        return sorted(set(self.failures["lesion_id"]) - set(measured_ids))

    def read_timepoint(self, timepoint: str) -> pd.DataFrame:
        """Read the given outlines' features at one time point.

        Args:
            timepoint: One of the `timepoints` in study.json.

        Returns:
            The rows of `given`, and its columns other than delta features. NaN where a lesion lacks the time point.

        Raises:
            InputError: The study has no such time point.
        """
        if timepoint not in self.header.timepoints:
            names = ", ".join(map(repr, self.header.timepoints)) or "only one, whose features are `given`"
            raise InputError(f"{self.directory} has no time point {timepoint!r}; it has {names}")
        table = _read_parquet(self.directory / TIMEPOINTS_FILE).to_pandas()
        rows = table[table.pop("timepoint") == timepoint]
        return rows.set_index("lesion_id").reindex(self.lesions["lesion_id"])

    def iter_outline_rows(self, features: Sequence[str] | None = None) -> Iterator[OutlineRows]:
        """Yield the stored rows of each lesion. Only a few lesions are in memory at a time.

        Args:
            features: The names of the features to read. By default, all.

        Raises:
            InputError: A feature is not in the study, or a lesion's file is missing or corrupt.
        """
        names = list(self.given.columns if features is None else features)
        if unknown_names := [name for name in names if name not in self.given.columns]:
            raise InputError(f"{self.directory} has no feature {unknown_names[0]}")
        paths = [self._get_outlines_path(key) for key in self.lesions["key"]]
        if self.settings.imported and paths:  # all lesions share one file, since each has few rows
            rows, _ = read_outline_rows(paths[0], names)
            row_indices = _read_parquet(paths[0], ["lesion_id"]).to_pandas().groupby("lesion_id").indices
            yield from (rows[row_indices[lesion_id]] for lesion_id in self.lesions["lesion_id"])
        else:
            with ThreadPoolExecutor(_READER_THREAD_COUNT) as pool:  # Arrow decodes without the GIL
                for start in range(0, len(paths), _READ_AHEAD_COUNT):
                    batch = paths[start : start + _READ_AHEAD_COUNT]
                    yield from pool.map(lambda path: read_outline_rows(path, names)[0], batch)

    def read_lesion(self, key: str) -> OutlineRows:
        """Read all rows and features of the extracted lesion that has `key` in `lesions`."""
        return read_outline_rows(self._get_outlines_path(key), list(self.given.columns))[0]

    def read_acquisition(self) -> pd.DataFrame:
        """Read the images' acquisition parameters.

        Returns:
            The rows of `lesions`, with a text column per parameter. An older or imported study has no columns.
        """

        return pd.DataFrame([item.get(ACQUISITION_KEY, {}) for item in self.iter_metadata()], self.lesions.index)

    def iter_metadata(self) -> Iterator[dict[str, Any]]:
        """Yield the metadata of each lesion's file. It is empty in an imported study."""
        for key in self.lesions["key"]:
            yield {} if self.settings.imported else read_outline_rows(self._get_outlines_path(key), [])[1]

    def draws(self, features: Sequence[str] | None = None) -> pd.DataFrame:
        """Read the features of the sampled outlines.

        Args:
            features: The names of the features to read. By default, all.

        Returns:
            volume_mm3 and then the features, indexed by lesion_id and outline (from 1).
        """
        return self._read_rows("draw", features)

    @cached_property
    def shifted(self) -> pd.DataFrame:
        """The given outline's features under each sub-voxel shift of the grid, in the layout of `draws`."""
        return self._read_rows("shifted", None)

    @cached_property
    def shuffled(self) -> pd.DataFrame:
        """The given outline's features on the image with its voxels shuffled, in the layout of `given`."""
        return (
            self._read_rows("shuffled", None).droplevel("outline").drop(columns="volume_mm3").reindex(self.given.index)
        )

    @cached_property
    def moments(self) -> LesionMoments:
        """Per-lesion moments of the given and sampled outlines, from which the ICC of any subset of lesions follows."""
        values = (lesion.select_kinds("given", "draw").values for lesion in self.iter_outline_rows())
        return LesionMoments.from_lesions(values, is_sampled=self.has_sampled_outlines)

    def _get_outlines_path(self, key: str) -> Path:
        return self.directory / OUTLINES_DIRECTORY / f"{key}.parquet"

    def _read_rows(self, kind: OutlineKind, features: Sequence[str] | None) -> pd.DataFrame:
        lesions = (lesion.select_kinds(kind) for lesion in self.iter_outline_rows(features))
        blocks = [np.column_stack([lesion.volumes_mm3, lesion.values]) for lesion in lesions]
        index = pd.MultiIndex.from_arrays(
            [
                np.repeat(self.lesions["lesion_id"].to_numpy(), [len(block) for block in blocks]),
                np.concatenate([np.arange(1, len(block) + 1) for block in blocks]),
            ],
            names=["lesion_id", "outline"],
        )
        names = self.given.columns if features is None else features
        return pd.DataFrame(np.concatenate(blocks), index, ["volume_mm3", *names], copy=False)


def encode_outline_rows(rows: OutlineRows, feature_names: Sequence[str], metadata: dict[str, Any]) -> bytes:
    """Serialise one lesion's rows as Parquet, with page checksums.

    Args:
        rows: The lesion's rows.
        feature_names: The name of each column of `rows.values`.
        metadata: The lesion's row of the lesions table. It is embedded so that a resumed run can rebuild that table.
    """
    return encode_lesions({metadata["lesion_id"]: rows}, feature_names, metadata)


def encode_lesions(lesions: Mapping[str, OutlineRows], feature_names: Sequence[str], metadata: dict[str, Any]) -> bytes:
    """Serialise the rows of several lesions, by lesion_id, as one file. See `encode_outline_rows`."""
    lesion_ids = [lesion_id for lesion_id, rows in lesions.items() for _ in rows.kind]
    kinds, volumes_mm3, sizes, values = (
        np.concatenate([getattr(rows, name) for rows in lesions.values()])
        for name in ("kind", "volumes_mm3", "sizes", "values")
    )
    outline_numbers = pd.Series(kinds).groupby([lesion_ids, kinds]).cumcount().to_numpy() + (kinds != "given")
    table = pa.Table.from_arrays(
        [lesion_ids, kinds.tolist(), outline_numbers, volumes_mm3, sizes, *np.ascontiguousarray(values.T, float)],
        ["lesion_id", "kind", "outline", "volume_mm3", "size", *feature_names],
    )
    buffer = io.BytesIO()
    writer_options = {"use_dictionary": False, "write_statistics": False, "compression": "none", "store_schema": False}
    with pq.ParquetWriter(buffer, table.schema, write_page_checksum=True, **writer_options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"reliomics": json.dumps(metadata)})
    return buffer.getvalue()


def read_outline_rows(path: Path, feature_names: Sequence[str]) -> tuple[OutlineRows, dict[str, Any]]:
    """Read the rows and metadata that `encode_outline_rows` stored, with only the columns in `feature_names`.

    Raises:
        InputError: The file is missing or corrupt, or lacks one of the features.
    """
    table = _read_parquet(path, columns := ["kind", "volume_mm3", "size", *feature_names])
    if table.column_names != columns or b"reliomics" not in (table.schema.metadata or {}):
        raise InputError(f"{path} lacks required columns or metadata; run `reliomics extract` again")
    values = np.asarray(table.remove_column(0).combine_chunks().to_batches()[0].to_tensor())
    rows = OutlineRows(np.array(table["kind"].to_pylist()), values[:, 0], values[:, 1], values[:, 2:])
    return rows, json.loads(table.schema.metadata[b"reliomics"])


def _read_parquet(path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{path} is missing or corrupt ({error}); run `reliomics extract` again") from None
