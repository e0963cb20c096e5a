"""Select the settings of each sequence of a cohort, and combine them into those of one profile."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from reliomics.cohort.manifest import Cohort
from reliomics.cohort.multi_scan import MultiScanCohort
from reliomics.cohort.scan_layout import ScanKey
from reliomics.cohort.settings_selection import select_settings
from reliomics.core.errors import InputError
from reliomics.profiles.feature_names import normalise_image_label
from reliomics.profiles.profile import ProfileSettings, load_profile
from reliomics.profiles.sequence_rules import build_selection_rule


def select_scan_settings(
    cohort: Cohort,
    *,
    profiles: Sequence[str] = (),
    params: Sequence[str] = (),
    sampler: str | None = None,
    region: str | None = None,
    delta: bool = False,
    models: Path | None = None,
) -> ProfileSettings:
    """Select the settings of a cohort that may have several sequences and time points.

    Args:
        cohort: The lesions. A sequence without a profile or parameters gets the default profile for its images.
        profiles: A profile for every sequence, and SEQUENCE=PROFILE for each exception.
        params: pyradiomics parameter files, in the same form as `profiles`.
        sampler: Overrides the sampler of every sequence.
        region: Overrides the region of every sequence.
        delta: Whether each later time point gives delta features.
        models: A directory that is searched for profiles and samplers before the shipped ones.

    Raises:
        InputError: An option is invalid, or does not fit the cohort.
    """
    sequences, timepoints = cohort.sequences, cohort.timepoints
    if delta and len(timepoints) == 1:
        raise InputError("--delta needs a lesion with rows that differ in the column 'timepoint'")
    profile_by_sequence = _parse_assignments(profiles, sequences)
    params_by_sequence = _parse_assignments(params, sequences)

    def select_sequence_settings(sequence: str) -> ProfileSettings:
        owner = sequence if sequence in (*profile_by_sequence, *params_by_sequence) else ""
        params_file = params_by_sequence.get(owner)
        scan = cohort.get_scan(ScanKey(sequence, timepoints[0])) if isinstance(cohort, MultiScanCohort) else cohort
        if not scan.cases:
            raise InputError(f"no lesion has {sequence} at the baseline: select the other sequences with --sequence")
        return select_settings(
            scan,
            profile=profile_by_sequence.get(owner),
            params=Path(params_file) if params_file else None,
            sampler=sampler,
            region=region,
            models=models,
        )

    if "" in profile_by_sequence and (settings := load_profile(profile_by_sequence[""], models).settings).sequences:
        if len(profiles) > 1 or params or region:
            raise InputError(
                f"the profile {settings.name} has settings per sequence: omit --params, --region and other profiles"
            )
        if sampler:
            settings = settings.with_sampler(select_sequence_settings(sequences[0]).sampler)
    elif isinstance(cohort, MultiScanCohort) and sequences != ("",):
        sequence_settings = {name: select_sequence_settings(name) for name in sequences}
        settings = _combine_settings(sequence_settings, cohort.has_shared_masks)
    else:
        settings = select_sequence_settings("")
    return settings.model_copy(update={"format_version": 2, "deltas": timepoints[1:]}) if delta else settings


def _parse_assignments(values: Sequence[str], sequences: Sequence[str]) -> dict[str, str]:
    """Parse VALUE and SEQUENCE=VALUE into the value by sequence, with "" for all. An existing path may contain "="."""
    sequences_by_key = {name.casefold(): name for name in sequences}
    assignments = {}
    for value in values:
        name, separator, remainder = value.partition("=")
        if not separator or Path(value).exists():
            assignments[""] = value
        elif (key := normalise_image_label(name).casefold()) in sequences_by_key:
            assignments[sequences_by_key[key]] = remainder
        else:
            raise InputError(
                f"{value!r} names no sequence of the cohort, which has {', '.join(sequences) or 'only one'}"
            )
    return assignments


def _combine_settings(sequences: Mapping[str, ProfileSettings], shares_outline: bool) -> ProfileSettings:
    first = next(iter(sequences.values()))
    return ProfileSettings(
        format_version=2,
        name=" + ".join(f"{settings.name} on {name}" for name, settings in sequences.items()),
        modality=first.modality,
        anatomy=first.anatomy,
        region=first.region,
        sampler=first.sampler,
        features={},
        sequences=dict(sequences),
        selection_rules={
            name: build_selection_rule(
                name, settings.modality, sorted(sequences.keys() - {name}), shares_outline=shares_outline
            )
            for name, settings in sequences.items()
        },
    )
