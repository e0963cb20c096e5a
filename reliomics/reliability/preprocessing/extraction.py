"""Feature extraction for every combination of sequence, region and preprocessing pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.cohort.code_digest import compute_code_digest
from reliomics.cohort.fingerprint import FileFingerprint, MethodFingerprint, compute_json_digest
from reliomics.cohort.manifest import Cohort, CohortCase
from reliomics.cohort.runner import CaseBatch, run_batches
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.features import extract_features
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_bounding_box, crop_image, resample_mask
from reliomics.preprocessing.base import PreprocessingStep
from reliomics.preprocessing.mr.steps import MatchHistogram
from reliomics.reliability.preprocessing.cache import FeatureTableCache
from reliomics.reliability.preprocessing.config import PipelineExperiment, StepSequence

INDEX_COLUMNS = ["sequence", "region", "pipeline", "lesion_id", "patient_id"]


@dataclass(frozen=True)
class PipelineMeasurements:
    """The result of `measure_pipelines`."""

    features: pd.DataFrame
    """A column per feature, indexed by `INDEX_COLUMNS`."""
    failures: pd.DataFrame
    """A row per image that could not be measured: lesion_id, sequence and reason."""
    left_out: pd.DataFrame
    """A row per region that is absent from a lesion: lesion_id, region and reason."""
    references: dict[str, str]
    """By sequence, the ID of the lesion whose image is the reference for histogram matching."""
    pipelines: dict[str, dict[str, StepSequence]]
    """By sequence, the pipelines as executed, with the histogram landmarks filled in."""


class StepPrefixCache:
    """Applies several pipelines to one lesion, computing each common prefix of steps once."""

    def __init__(self, lesion: Lesion) -> None:
        self._auxiliary_images = lesion.auxiliary_images
        self._results: dict[StepSequence, tuple[sitk.Image, sitk.Image]] = {(): (lesion.image, lesion.mask)}

    def apply_steps(self, steps: StepSequence) -> tuple[sitk.Image, sitk.Image]:
        """Return the lesion's image and mask after `steps`."""
        if steps not in self._results:
            self._results[steps] = steps[-1].apply(*self.apply_steps(steps[:-1]), self._auxiliary_images)
        return self._results[steps]


def measure_pipelines(
    experiment: PipelineExperiment,
    output_directory: Path,
    *,
    reference_patient: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> PipelineMeasurements:
    """Preprocess every image with every pipeline, and compute the features of every region.

    Args:
        experiment: The cohorts, pipelines, regions and feature parameters.
        output_directory: Holds the cache. An image is not measured again while its inputs, the settings and the code
            are unchanged.
        reference_patient: The patient whose histograms the others are matched to. By default, the first that loads.
        jobs: The number of local worker processes, as in `run_tasks`.
        scheduler: The address of a Dask scheduler, as in `run_tasks`.
        progress: Receives progress updates.

    Raises:
        InputError: No histogram reference can be loaded, or every image failed.
    """
    references: dict[str, str] = {}
    pipelines: dict[str, dict[str, StepSequence]] = {}
    batches: list[CaseBatch[pd.DataFrame]] = []
    for sequence, cohort in experiment.cohorts.items():
        pipelines[sequence], reference_id = _fit_histogram_reference(experiment, cohort, reference_patient)
        if reference_id:
            references[sequence] = reference_id
        measurer = _SequenceMeasurer(sequence, pipelines[sequence], experiment.regions, experiment.feature_params)
        batches.append(CaseBatch(cohort.cases, measurer))

    cache = FeatureTableCache(output_directory)
    failures_by_batch = run_batches(
        batches, cache, stage="Preprocessing and measuring", jobs=jobs, scheduler=scheduler, progress=progress
    )
    failures = sorted(
        (case.lesion_id, sequence, reason)
        for sequence, reasons in zip(experiment.cohorts, failures_by_batch, strict=True)
        for case, reason in reasons.items()
    )
    if not cache.tables:
        raise InputError("none of the images could be measured. {}, {}: {}".format(*failures[0]))
    cache.delete_unused_files()
    absent_regions = {tuple(row) for table in cache.tables.values() for row in table.attrs.pop("left_out")}
    return PipelineMeasurements(
        pd.concat(cache.tables.values()).sort_index(),
        pd.DataFrame(failures, columns=["lesion_id", "sequence", "reason"]),
        pd.DataFrame(sorted(absent_regions), columns=["lesion_id", "region", "reason"]),
        references,
        pipelines,
    )


@dataclass(frozen=True)
class _SequenceMeasurer:
    """The `CaseMeasurer` for the images of one MR sequence."""

    sequence: str
    pipelines: Mapping[str, StepSequence]
    regions: Mapping[str, str]
    feature_params: dict[str, Any]

    def compute_fingerprint(self) -> MethodFingerprint:
        paths = sorted({path for steps in self.pipelines.values() for step in steps for path in step.files})
        files = tuple(map(FileFingerprint.from_path, paths))
        fields = [
            compute_code_digest(extra_packages=("reliability/preprocessing",)),
            self.sequence,
            {name: [step.model_dump(mode="json") for step in steps] for name, steps in self.pipelines.items()},
            self.regions,
            self.feature_params,
            [file.sha256 for file in files],
        ]
        return MethodFingerprint(compute_json_digest(fields), files)

    def measure_case(self, case: CohortCase) -> pd.DataFrame:
        """Return a row per region and pipeline. `attrs["left_out"]` holds the rows of the absent regions."""
        lesion, region_masks, absent_regions = _load_regions(case, self.regions)
        prefix_cache, tables = StepPrefixCache(lesion), []
        for pipeline, steps in self.pipelines.items():
            image, union_mask = prefix_cache.apply_steps(steps)
            box = compute_bounding_box(union_mask)
            grid, (z, y, x) = crop_image(union_mask, box), (axis.start for axis in box)
            masks = np.array([sitk.GetArrayFromImage(resample_mask(mask, grid)) != 0 for mask in region_masks.values()])
            features = extract_features(image, masks, self.feature_params, 1, start=(z, y, x))
            index = [(self.sequence, region, pipeline, case.lesion_id, case.patient_id) for region in region_masks]
            tables.append(features.set_axis(pd.MultiIndex.from_tuples(index, names=INDEX_COLUMNS)))
        table = pd.concat(tables)
        table.attrs["left_out"] = [(case.lesion_id, region, reason) for region, reason in absent_regions.items()]
        return table


def _load_regions(case: CohortCase, regions: Mapping[str, str]) -> tuple[Lesion, dict[str, sitk.Image], dict[str, str]]:
    """Return the lesion masked by the union of its regions, each region's mask, and each absent region's error."""
    lesions, errors, mask_file = {}, {}, case.reader_masks[0]
    with case.open_image(None, "MR") as source:
        for name, roi in regions.items():
            try:
                lesions[name] = source.load_lesion(
                    mask_file.mask, roi or mask_file.roi, case.lesion_id, case.patient_id
                )
            except InputError as error:
                errors[name] = str(error)
    if not lesions:
        raise InputError(next(iter(errors.values())))
    masks = {name: lesion.mask != 0 for name, lesion in lesions.items()}
    union_mask = sitk.NaryMaximum(list(masks.values()))
    lesion = replace(next(iter(lesions.values())), mask=union_mask, auxiliary_images=case.read_auxiliary_images())
    return lesion, masks, errors


def _fit_histogram_reference(
    experiment: PipelineExperiment, cohort: Cohort, patient_id: str | None
) -> tuple[dict[str, StepSequence], str | None]:
    """Give every `match-histogram` step without landmarks the same reference, so that pipelines share one scale.

    The reference is the patient's image as it enters that step in the first pipeline that has one.

    Returns:
        The pipelines, and the ID of the reference lesion, or None if no step needs a reference.
    """

    def needs_reference(step: PreprocessingStep) -> bool:
        return isinstance(step, MatchHistogram) and not step.landmarks

    pipelines = experiment.pipelines
    prefixes = [
        steps[:index] for steps in pipelines.values() for index, step in enumerate(steps) if needs_reference(step)
    ]
    if not prefixes:
        return dict(pipelines), None
    reason = f"the cohort has no patient {patient_id}"
    for case in cohort.cases:
        if patient_id not in (None, case.patient_id):
            continue
        try:
            lesion, _, _ = _load_regions(case, experiment.regions)
            image, _ = StepPrefixCache(lesion).apply_steps(prefixes[0])
        except InputError as error:
            reason = f"{case.lesion_id}: {error}"
            continue
        fitted_pipelines = {
            name: tuple(
                step.fit_reference(image) if isinstance(step, MatchHistogram) and needs_reference(step) else step
                for step in steps
            )
            for name, steps in pipelines.items()
        }
        return fitted_pipelines, case.lesion_id
    raise InputError(f"no reference image for histogram matching: {reason}")
