"""The inputs of a comparison: pipelines, sequences, regions and feature parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import Field, field_validator

from reliomics.cohort.manifest import MASK_COLUMNS, PATIENT_COLUMNS, Cohort, build_cohort
from reliomics.cohort.wide_table import GLIOMA_LABELS, collect_mask_labels, find_image_columns
from reliomics.core.errors import InputError
from reliomics.core.settings import VersionedSettings, read_yaml
from reliomics.features import FeatureSettings
from reliomics.preprocessing.base import PreprocessingStep
from reliomics.preprocessing.steps import AnyStep
from reliomics.tables.reading import find_column, read_table, require_column

StepSequence = tuple[PreprocessingStep, ...]

BRAIN_MASK_COLUMN = "brain_mask"
MAX_REGIONS = 32
PAPER_FEATURES: dict[str, Any] = {
    "imageType": {"Original": {}, "Wavelet": {}, "LBP3D": {}, "LoG": {"sigma": [1, 2]}, "Square": {}, "SquareRoot": {}}
}
"""The paper states no other setting, so pyradiomics' defaults apply: all feature classes, and a bin width of 25."""
_GLIOMA_REGIONS = {"oedema": "2", "enhancement": "4", "necrosis": "1", "core": "1+4"}
"""The paper's four regions, as BraTS labels."""


class PipelinesConfig(VersionedSettings):
    """The content of a pipelines file. The first pipeline is the baseline, with which the others are compared."""

    pipelines: Annotated[dict[str, tuple[AnyStep, ...]], Field(min_length=2, max_length=20)]

    @field_validator("pipelines", mode="before")
    @classmethod
    def _normalise_pipelines(cls, pipelines: Any) -> Any:
        """Accept a number as a name, and null as an empty list of steps."""
        if not isinstance(pipelines, dict):
            return pipelines
        return {str(name): steps or () for name, steps in pipelines.items()}

    @classmethod
    def from_yaml(cls, path: Path) -> Self:
        """Read and validate a pipelines file."""
        return cls.parse(read_yaml(path), path)

    @classmethod
    def from_paper(
        cls,
        *,
        spacing_mm: float = 1.0,
        register_to: str | None = None,
        atlas: Path | None = None,
        has_brain_masks: bool = False,
    ) -> Self:
        """Build the paper's five pipelines: neither, either or both of N4 and SUSAN, in both orders.

        Each starts with resampling and skull stripping, and ends with histogram matching.

        Args:
            spacing_mm: The isotropic voxel size. The scales of N4 and SUSAN are proportional to it.
            register_to: The column of the images to which each sequence is first registered.
            atlas: A head image to which each image and its mask are registered.
            has_brain_masks: Whether skull stripping uses the masks in `BRAIN_MASK_COLUMN`.
        """
        common_steps = [
            *([{"step": "register", "column": register_to}] if register_to else []),
            *([{"step": "register", "atlas": atlas}] if atlas else []),
            {"step": "resample", "spacing_mm": [spacing_mm] * 3},
            {"step": "skull-strip", "column": BRAIN_MASK_COLUMN if has_brain_masks else None},
        ]
        n4, susan = {"step": "n4", "voxel_mm": 4 * spacing_mm}, {"step": "susan", "sigma_mm": spacing_mm / 2}
        variants: dict[str, list[Any]] = {
            "baseline": [],
            "N4": [n4],
            "N4 then SUSAN": [n4, susan],
            "SUSAN": [susan],
            "SUSAN then N4": [susan, n4],
        }
        pipelines = {name: [*common_steps, *steps, {"step": "match-histogram"}] for name, steps in variants.items()}
        return cls.parse({"pipelines": pipelines}, "the options")

    @property
    def auxiliary_columns(self) -> list[str]:
        """The cohort table's columns that name the auxiliary images of any step."""
        return list(dict.fromkeys(name for steps in self.pipelines.values() for step in steps for name in step.columns))


@dataclass(frozen=True)
class PipelineExperiment:
    """The validated inputs of a comparison."""

    cohorts: dict[str, Cohort]
    """By sequence, the same lesions with that sequence's images."""
    pipelines: dict[str, StepSequence]
    """By name. The first is the baseline."""
    regions: dict[str, str]
    """By name, the region's mask labels, such as "1+4". An empty string selects the lesion's own ROI."""
    feature_params: dict[str, Any]
    """pyradiomics parameters."""


def load_experiment(
    table_path: Path,
    *,
    sequences: Sequence[str] = (),
    regions: Sequence[str] = (),
    pipelines_path: Path | None = None,
    params_path: Path | None = None,
    spacing_mm: float | None = None,
    register_to: str | None = None,
    atlas: Path | None = None,
) -> PipelineExperiment:
    """Read and validate the inputs of `reliomics compare-preprocessing`.

    Args:
        table_path: A cohort table with patient_id, mask and a column of images per sequence.
        sequences: The columns of images. By default, every column whose cells are image paths.
        regions: Each as NAME=LABELS or LABELS. By default, they are derived from the masks' labels.
        pipelines_path: A pipelines file. By default, the paper's five pipelines.
        params_path: A pyradiomics parameter file. By default, `PAPER_FEATURES`.
        spacing_mm: See `PipelinesConfig.from_paper`. Not allowed with `pipelines_path`.
        register_to: See `PipelinesConfig.from_paper`. Not allowed with `pipelines_path`.
        atlas: See `PipelinesConfig.from_paper`. Not allowed with `pipelines_path`.

    Raises:
        InputError: A file or an option is invalid.
    """
    if pipelines_path and (spacing_mm or register_to or atlas):
        raise InputError(
            "--spacing-mm, --register-to and --atlas configure the paper's pipelines, and cannot be combined with "
            "--pipelines"
        )
    table = read_table(table_path, expected_columns=(*PATIENT_COLUMNS, *MASK_COLUMNS))
    if pipelines_path:
        config = PipelinesConfig.from_yaml(pipelines_path)
    else:
        has_brain_masks = find_column(table, BRAIN_MASK_COLUMN) is not None
        config = PipelinesConfig.from_paper(
            spacing_mm=spacing_mm or 1.0, register_to=register_to, atlas=atlas, has_brain_masks=has_brain_masks
        )
    FeatureSettings.load(params_path or PAPER_FEATURES)  # validates the parameters before any image is read
    cohorts = {
        column: build_cohort(table, table_path, column).add_auxiliary_columns(config.auxiliary_columns)
        for column in _select_sequence_columns(table, table_path, sequences)
    }
    return PipelineExperiment(
        cohorts,
        dict(config.pipelines),
        _select_regions(next(iter(cohorts.values())), regions),
        read_yaml(params_path) if params_path else PAPER_FEATURES,
    )


def _select_sequence_columns(table: pd.DataFrame, table_path: Path, requested_names: Sequence[str]) -> list[str]:
    """Return the requested columns, or else every non-mask column in which most cells are image paths."""
    if requested_names:
        return list(dict.fromkeys(require_column(table, table_path, name) for name in requested_names))
    if not (headers := find_image_columns(table, table_path)):
        raise InputError(f"{table_path} has no recognisable column of image paths: name each with --sequence")
    return headers


def _select_regions(cohort: Cohort, specifications: Sequence[str]) -> dict[str, str]:
    """Parse NAME=LABELS or LABELS specifications. Without any, derive the regions from the masks' labels."""
    if specifications:
        parts = (specification.partition("=") for specification in specifications)
        regions = {name.strip(): (labels or name).strip() for name, _, labels in parts}
        if len(regions) < len(specifications) or "" in regions:
            raise InputError(f"each --region needs a unique name, as in core=1+4; got {', '.join(specifications)}")
    elif (labels := _collect_mask_labels(cohort)) == GLIOMA_LABELS:
        regions = dict(_GLIOMA_REGIONS)
    elif len(labels) > 1 and not any(case.reader_masks[0].roi for case in cohort.cases):
        regions = {f"label {label}": str(label) for label in labels} | {"all labels": "+".join(map(str, labels))}
    else:
        regions = {"lesion": ""}
    if len(regions) > MAX_REGIONS:
        raise InputError(f"{len(regions)} regions exceed the limit of {MAX_REGIONS}: select fewer with --region")
    return regions


def _collect_mask_labels(cohort: Cohort) -> list[int]:
    """Return the sorted non-zero labels that occur in any mask file."""
    return collect_mask_labels({case.reader_masks[0].mask for case in cohort.cases if not case.error_message})
