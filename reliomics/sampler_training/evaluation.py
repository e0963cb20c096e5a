"""Evaluation of a sampler against real readers: each reader in turn is the input, and the others are the target."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.features import extract_features
from reliomics.imaging.masks import count_voxels
from reliomics.profiles.profile import load_profile
from reliomics.sampler_training.datasets import read_lesions
from reliomics.sampler_training.feature_spread import FeatureSpreadAccumulator
from reliomics.sampler_training.lesions import MultiReaderLesion, extract_largest_slices, require_images
from reliomics.sampler_training.scores import compute_coverage, compute_ged, compute_mean_dice
from reliomics.sampling import Draws, Sampler, draw_outlines, find_sampler
from reliomics.sampling.deterministic import ErodeDilateSampler, ReadersSampler
from reliomics.sampling.rejection import NoUsableDrawsError
from reliomics.sampling.stored import StoredSampler

if TYPE_CHECKING:
    from reliomics.sampling.phiseg import PHiSegSliceSampler

EXAMPLE_COUNT = 5
PADDING_SLICE_COUNT = 3
"""Blank slices added at both ends of a volume that is cropped to its outlined slices, so that draws can extend."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SamplerEvaluationConfig:
    """The options of `evaluate_sampler`."""

    outline_count: int = 100
    """The number of draws from each reader's outline."""
    include_volumes: bool = True
    """Whether to score whole volumes as well as each lesion's largest slice."""
    seed: int = 0
    device: str = "auto"


@dataclass
class SamplerEvaluation:
    """The scores of one sampler on one data set."""

    sampler_name: str
    config: SamplerEvaluationConfig
    provenance: dict[str, Any] = field(default_factory=dict)
    """The keys `data`, `split`, `profile` and `preprocessed`, which `evaluate_sampler_on_dataset` sets."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    """The scores for each region (`slice` or `volume`), lesion and given reader."""
    features: pd.DataFrame | None = None
    """The columns `coverage`, `icc_readers` and `icc_sampler`, indexed by feature."""
    icc_sampling_errors: dict[str, float] = field(default_factory=dict)
    """The result of `FeatureSpreadAccumulator.estimate_sampling_errors`."""
    examples: list[tuple[MultiReaderLesion, np.ndarray]] = field(default_factory=list)
    """Slices at fixed quantiles of diameter, each with the draws from its first reader."""
    unguided_geds: list[float] = field(default_factory=list)
    """For `phiseg`, the GED of each slice's unprocessed draws against all its readers."""
    failure_count: int = 0
    """The number of given outlines without usable draws. Each is scored as its own only draw, because omitting it
    would bias the scores in the sampler's favour."""

    def to_metrics(self) -> dict[str, Any]:
        """Summarise the scores as the content of metrics.json."""
        metrics: dict[str, Any] = self.provenance | {
            "sampler": self.sampler_name,
            "outlines": self.config.outline_count,
            "seed": self.config.seed,
            "failed": self.failure_count,
        }
        metrics |= {str(region): _summarise_scores(rows) for region, rows in pd.DataFrame(self.rows).groupby("region")}
        if (features := self.features) is not None:
            icc_differences = (features["icc_sampler"] - features["icc_readers"]).dropna()
            metrics["features"] = {"count": len(features), "median_coverage": features["coverage"].median()}
            if len(icc_differences):
                metrics["features"] |= {
                    "icc_mean_absolute_difference": icc_differences.abs().mean(),
                    "icc_mean_difference": icc_differences.mean(),
                    **self.icc_sampling_errors,
                }
        if self.unguided_geds:
            metrics["image_alone"] = {"slices": len(self.unguided_geds), "ged": float(np.mean(self.unguided_geds))}
        return metrics


def evaluate_sampler_on_dataset(
    data_path: Path,
    sampler: str | Path | Sampler,
    config: SamplerEvaluationConfig,
    *,
    split: str,
    profile: str,
    preprocess: bool = False,
    models_directory: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> SamplerEvaluation:
    """Read a data set, and evaluate a sampler on it with a profile's features.

    Args:
        data_path: A cohort table or archives, as for `read_lesions`.
        sampler: Anything that `find_sampler` resolves.
        config: The evaluation options.
        split: The split to evaluate on, or `all`.
        profile: The name or directory of the profile whose features are compared.
        preprocess: Whether to apply the profile's preprocessing first. Lesions without intensity units are skipped.
        models_directory: A site's own samplers and profiles.
        progress: Called after each lesion.

    Raises:
        InputError: If the sampler, the profile or the data are missing or invalid.
    """
    sampler = find_sampler(sampler, models_directory)
    settings = load_profile(profile, models_directory).settings
    lesions = read_lesions(data_path, split, progress)
    if preprocess:
        if not any(lesion.has_units for lesion in lesions):
            raise InputError(f"{data_path} has no image with intensity units to preprocess: omit --preprocess")
        if skipped_count := sum(not lesion.has_units for lesion in lesions):
            log.warning("Skipping %d lesions: their intensities have no units to preprocess", skipped_count)
        lesions = [lesion.preprocess(settings.preprocessing) for lesion in lesions if lesion.has_units]
    evaluation = evaluate_sampler(lesions, sampler, config, params=settings.features, progress=progress)
    provenance = {
        "data": data_path.resolve().name,
        "split": split,
        "profile": settings.name,
        "preprocessed": preprocess,
    }
    return replace(evaluation, provenance=provenance)


def evaluate_sampler(
    lesions: Sequence[MultiReaderLesion],
    sampler: str | Path | Sampler,
    config: SamplerEvaluationConfig | None = None,
    *,
    params: dict[str, Any] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> SamplerEvaluation:
    """Score a sampler on each lesion's largest slice, on the features of that slice, and on whole volumes.

    If only some lesions have intensity units, the others are scored only as volumes.

    Args:
        lesions: The lesions to evaluate on.
        sampler: Anything that `find_sampler` resolves, except `readers`.
        config: The evaluation options, or None for the defaults.
        params: The pyradiomics settings of the features to compare, or None to compare none.
        progress: Called after each lesion.

    Raises:
        InputError: If `sampler` is `readers` or needs images that are missing, or no lesion has a slice that two
            readers outlined.
    """
    sampler, config = find_sampler(sampler), config or SamplerEvaluationConfig()
    if isinstance(sampler, ReadersSampler):
        raise InputError("sampler 'readers' is the reference of the evaluation: choose another sampler")
    if isinstance(sampler, StoredSampler):
        require_images(lesions, sampler.settings.kind, "--sampler")
    lesions_with_units = [lesion for lesion in lesions if lesion.has_units]
    slices = extract_largest_slices(lesions_with_units or lesions)
    if not slices:
        raise InputError("no lesion has a slice that two readers outlined, so there is no reference to score against")
    volumes = [lesion for lesion in lesions if len(lesion.image) > 1]

    evaluator = _SamplerEvaluator(sampler, config, progress)
    evaluator.score_slices(slices, params if lesions_with_units else None)
    if config.include_volumes:
        evaluator.score_volumes([lesion for lesion in volumes if len(lesion.nonempty_masks) > 1])
    if isinstance(sampler, StoredSampler) and sampler.settings.kind == "phiseg":
        evaluator.score_unguided_draws(sampler, volumes or slices)
    return evaluator.result


class _SamplerEvaluator:
    """Accumulates scores in `result`. Every outline is sampled with the same seed, as by `sample_outlines`."""

    def __init__(self, sampler: Sampler, config: SamplerEvaluationConfig, progress: ProgressCallback) -> None:
        self._sampler, self._config, self._progress = sampler, config, progress
        self._rng = np.random.default_rng(config.seed)
        self.result = SamplerEvaluation(sampler.name, config)

    def score_slices(self, slices: Sequence[MultiReaderLesion], params: dict[str, Any] | None) -> None:
        """Score single slices and the features of `params` on them, and collect the examples."""
        size_order = np.argsort([lesion.diameter_mm for lesion in slices])
        quantiles = 1 - np.linspace(0.8, 0.15, EXAMPLE_COUNT) ** 2
        example_indices = size_order[(quantiles * len(slices)).astype(int)]
        feature_spread = FeatureSpreadAccumulator(is_sampled=not isinstance(self._sampler, ErodeDilateSampler))
        for index, lesion in enumerate(slices):
            draws_by_reader = list(self._draw_and_score("slice", index, lesion))
            if params:
                voxels = lesion.image if lesion.preprocessed_image is None else lesion.preprocessed_image
                image = lesion.to_image(voxels)
                feature_spread.add_lesion(
                    extract_features(image, lesion.nonempty_masks, params),
                    [extract_features(image, masks, params) for masks in draws_by_reader],
                )
            if index in example_indices:
                self.result.examples.append((lesion, draws_by_reader[0]))
            self._progress("Slices", index + 1, len(slices))
        self.result.features = feature_spread.build_table()
        self.result.icc_sampling_errors = feature_spread.estimate_sampling_errors(self._rng.spawn(1)[0])
        self.result.examples.sort(key=lambda example: example[0].diameter_mm)

    def score_volumes(self, volumes: Sequence[MultiReaderLesion]) -> None:
        """Score whole volumes. Each reader's draws are discarded once they are scored, which bounds the memory."""
        for index, lesion in enumerate(volumes):
            for _ in self._draw_and_score("volume", index, _pad_volume(lesion)):
                self._progress("Volumes", index + 1, len(volumes))

    def score_unguided_draws(self, phiseg: StoredSampler, lesions: Sequence[MultiReaderLesion]) -> None:
        """Apply PHiSeg's published protocol: every outlined slice, all readers' masks even if empty, no rejection."""
        draw_count = self._config.outline_count
        for index, lesion in enumerate(lesions):
            union = lesion.masks.max(axis=0)
            for z in np.flatnonzero(union.any(axis=(1, 2))):
                initialised = phiseg.initialise_for_lesion(
                    lesion.image[z, None], union[z, None], lesion.spacing_mm, self._config.device, draw_count
                )
                slice_sampler = cast("PHiSegSliceSampler", initialised.slice_sampler)
                draws = np.zeros((draw_count, *union.shape[1:]), bool)
                for slice_draws in slice_sampler.draw_unguided(self._rng, draw_count):
                    draws[:, *slice_draws.box] = slice_draws.masks
                self.result.unguided_geds.append(compute_ged(draws, lesion.masks[:, z]))
            self._progress("Unguided draws", index + 1, len(lesions))

    def _draw_and_score(self, region: str, lesion_index: int, lesion: MultiReaderLesion) -> Iterator[np.ndarray]:
        """Sample from each reader's outline in turn, record the scores against the others, and yield the draws."""
        config, reader_masks, image = self._config, lesion.nonempty_masks, lesion.to_image(lesion.image)
        for reader_index, given_mask in enumerate(reader_masks):
            try:
                draws = draw_outlines(
                    image,
                    lesion.to_image(given_mask),
                    n=config.outline_count,
                    seed=config.seed,
                    sampler=self._sampler,
                    device=config.device,
                )
            except NoUsableDrawsError:
                self.result.failure_count += 1
                draws = Draws(np.stack([given_mask, given_mask]), self._sampler.name, config.outline_count)
            # The baseline's distribution consists of the given outline, its erosion and its dilation.
            masks = draws.outlines if isinstance(self._sampler, ErodeDilateSampler) else draws.masks
            target_masks = np.delete(reader_masks, reader_index, axis=0)
            draw_sizes, reader_sizes = count_voxels(masks), count_voxels(target_masks)
            given_size = np.count_nonzero(given_mask)
            self.result.rows.append(
                {
                    "region": region,
                    "patient": lesion.patient_id,
                    "lesion": lesion_index,
                    "diameter_mm": lesion.diameter_mm,
                    "ged": compute_ged(masks, target_masks),
                    "ged_given": compute_ged(given_mask[None], target_masks),
                    "size_coverage": float(compute_coverage(draw_sizes, reader_sizes)),
                    "size_difference_draws": float(np.abs(np.log(draw_sizes / given_size)).mean()),
                    "size_difference_readers": float(np.abs(np.log(reader_sizes / given_size)).mean()),
                    "dice_draws": compute_mean_dice(masks, given_mask),
                    "dice_readers": compute_mean_dice(target_masks, given_mask),
                    "rejected_share": draws.rejected_count / (draws.rejected_count + len(masks)),
                }
            )
            yield masks


def _pad_volume(lesion: MultiReaderLesion) -> MultiReaderLesion:
    """Add blank slices to a lesion without intensity units: such archives contain only the outlined slices."""
    if lesion.has_units:
        return lesion
    padding = ((PADDING_SLICE_COUNT, PADDING_SLICE_COUNT), (0, 0), (0, 0))
    return replace(lesion, image=np.pad(lesion.image, padding), masks=np.pad(lesion.masks, ((0, 0), *padding)))


def _summarise_scores(rows: pd.DataFrame) -> dict[str, Any]:
    """Average the scores overall and by quartile of diameter. Lesions have equal weight, whatever their readers."""
    lesions = rows.groupby(["patient", "lesion"]).mean(numeric_only=True).sort_values("diameter_mm", kind="stable")
    quartiles = [lesions.iloc[indices] for indices in np.array_split(np.arange(len(lesions)), 4) if len(indices)]
    score_columns = ["ged", "ged_given", "size_coverage", "dice_draws", "dice_readers", "rejected_share"]
    score_columns += ["size_difference_draws", "size_difference_readers"]
    return {
        "lesions": len(lesions),
        "patients": rows["patient"].nunique(),
        **lesions[score_columns].mean().to_dict(),
        "by_size": [
            {"from_mm": quartile["diameter_mm"].min(), "to_mm": quartile["diameter_mm"].max(), "lesions": len(quartile)}
            | quartile[["size_coverage", "dice_draws", "dice_readers"]].mean().to_dict()
            for quartile in quartiles
        ],
    }
