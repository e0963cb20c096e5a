"""Select a cohort's measurement settings: from a profile, from a pyradiomics parameter file, or from its images."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from reliomics.cohort.extraction import format_total_failure
from reliomics.cohort.lesion_task import infer_modality
from reliomics.cohort.manifest import Cohort, CohortCase
from reliomics.cohort.mask_settings import apply_mask_settings
from reliomics.core.errors import InputError
from reliomics.core.settings import read_yaml
from reliomics.features import FeatureSettings
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.modality import MODALITY_NAMES
from reliomics.pipeline.applicability import find_profile_mismatch
from reliomics.pipeline.measurement import SLAB_MARGIN_MM
from reliomics.profiles.defaults import DEFAULT_PROFILE, select_default_profile
from reliomics.profiles.profile import ProfileSettings, load_profile
from reliomics.sampling import SAMPLER_NAMES, find_sampler
from reliomics.sampling.registry import normalise_sampler_name
from reliomics.sampling.stored import StoredSampler

_SAMPLE_SIZE = 7
"""The number of lesions that are loaded to select the default profile."""


def select_settings(
    cohort: Cohort,
    *,
    profile: str | None = None,
    params: Path | None = None,
    sampler: str | None = None,
    region: str | None = None,
    models: Path | None = None,
) -> ProfileSettings:
    """Select one set of settings for the whole cohort.

    Args:
        cohort: Without `profile`, a sample of its lesions is loaded to infer the modality and anatomy.
        profile: A profile's name or path.
        params: A pyradiomics parameter file, instead of `profile`.
        sampler: Overrides the profile's sampler.
        region: Overrides the profile's region: "volume" or "largest-slice".
        models: A directory that is searched for profiles and samplers before the shipped ones.

    Raises:
        InputError: The options conflict or are invalid, or no default profile can be inferred.
    """
    if profile and params:
        raise InputError("--profile and --params are mutually exclusive: a profile has its own feature parameters")
    if params:
        settings = _load_params_settings(params)
        # Record the anatomy, so that a signature trained on lung tumours is not applied to other tumours.
        cases = tuple(apply_mask_settings(case, settings.features) for case in cohort.cases)
        if _are_lung_tumours(_load_lesion_sample(replace(cohort, cases=cases)), models):
            settings = settings.model_copy(update={"anatomy": "lung"})
    else:
        settings = load_profile(profile, models).settings if profile else _select_default_settings(cohort, models)
    settings.require_measurable()
    overrides = {"region": region} if region else {}
    if sampler:
        overrides["sampler"] = _resolve_sampler_name(sampler, models)
    return ProfileSettings.parse(settings.model_dump() | overrides, "the options")


def _resolve_sampler_name(sampler: str, models: Path | None) -> str:
    """Return a built-in sampler's canonical name, or a path that stays valid wherever the study is used."""
    is_stored = isinstance(find_sampler(sampler, models), StoredSampler)
    name = normalise_sampler_name(sampler)
    if name in SAMPLER_NAMES or not is_stored:
        return name
    return str(Path(sampler).resolve()) if Path(sampler).is_dir() else sampler


def _load_params_settings(path: Path) -> ProfileSettings:
    if isinstance(params := read_yaml(path), dict) and "features" in params:
        raise InputError(f"{path} holds a profile's settings, not pyradiomics parameters: give it as --profile")
    has_2d_shape = any("_shape2D_" in name for name in FeatureSettings.load(path).list_feature_names())
    values = {"name": path.stem, "features": params, "region": "largest-slice" if has_2d_shape else "volume"}
    return ProfileSettings.parse(values | {"keep_file_axes": True}, path)


def _select_default_settings(cohort: Cohort, models: Path | None) -> ProfileSettings:
    """Select the profile that `reliomics run` would, by a majority vote of a sample of lesions."""
    lesions = _load_lesion_sample(cohort)
    modality = Counter(lesion.modality for lesion in lesions).most_common(1)[0][0]
    if modality not in MODALITY_NAMES:
        raise InputError(
            "the images state no modality, and their values are not Hounsfield units: choose a profile (such as "
            "--profile generic-mr or generic-pet), or add a column 'modality' with CT, MR or PET"
        )
    name = select_default_profile(modality, fits_default=_are_lung_tumours(lesions, models))
    return load_profile(name, models).settings


def _are_lung_tumours(lesions: list[Lesion], models: Path | None) -> bool:
    lung_ct = load_profile(DEFAULT_PROFILE, models).settings
    return 2 * sum(find_profile_mismatch(lung_ct, lesion) is None for lesion in lesions) > len(lesions)


def _load_lesion_sample(cohort: Cohort) -> list[Lesion]:
    """Load up to `_SAMPLE_SIZE` lesions at even intervals through the cohort, replacing those that fail to load."""
    stride = max(1, len(cohort.cases) // _SAMPLE_SIZE)
    lesions: list[Lesion] = []
    failures: dict[CohortCase, str] = {}
    for case in (case for start in range(stride) for case in cohort.cases[start::stride]):
        try:
            lesion = replace(case, reader_masks=case.reader_masks[:1]).load_lesion(SLAB_MARGIN_MM)[0]
        except InputError as error:
            failures[case] = str(error)
            continue
        lesions.append(replace(lesion, modality=infer_modality(lesion)))
        if len(lesions) == _SAMPLE_SIZE:
            break
    if not lesions:
        raise InputError(format_total_failure(failures))
    return lesions
