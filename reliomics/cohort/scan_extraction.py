"""Measure a cohort whose lesions may have several scans. Each scan is a study of its own, and they are then joined."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reliomics.cohort.assembly import CaseAssembler
from reliomics.cohort.extraction import extract_cohort
from reliomics.cohort.manifest import Cohort
from reliomics.cohort.multi_scan import MultiScanCohort
from reliomics.cohort.scan_alignment import describe_distant_outlines
from reliomics.cohort.scan_joining import join_scan_studies
from reliomics.cohort.scan_layout import ScanKey
from reliomics.cohort.study import Study, StudyHeader
from reliomics.cohort.study_writer import open_study_writer
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress, prefix_progress
from reliomics.profiles.profile import ProfileSettings
from reliomics.tables.numbers import DECIMAL_MARK_KEY

SCANS_DIRECTORY = "scans"


def get_scan_directory(study_directory: Path, key: ScanKey) -> Path:
    """Return the directory of one scan's study within a joined study."""
    return study_directory / SCANS_DIRECTORY / ".".join(filter(None, key))


def extract_scans(
    cohort: Cohort,
    output_directory: Path,
    settings: ProfileSettings,
    *,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Study:
    """Measure every scan of every lesion, and store a study in which a lesion is one case.

    Args:
        cohort: The lesions. With one scan each, this is `extract_cohort`.
        output_directory: The study's directory. The study of each scan lies under its `SCANS_DIRECTORY`.
        settings: With several sequences, settings that have `sequences`. The cohort's other sequences are skipped.
        progress: Receives progress updates.
        **options: The other keyword arguments of `extract_cohort`.

    Returns:
        The study. Its `failures` lists each scan that could not be measured, and each lesion without a baseline.

    Raises:
        InputError: The cohort lacks a sequence or a time point of `settings`, or `extract_cohort` rejects a baseline.
    """
    settings.require_measurable()
    table_sequences = _match_sequences(cohort, settings)
    if not isinstance(cohort, MultiScanCohort):
        return extract_cohort(cohort, output_directory, settings, progress=progress, **options)
    timepoints, sequence_settings = cohort.timepoints, settings.sequences or {"": settings}
    sequence_settings = {name: item.model_copy(update={"deltas": ()}) for name, item in sequence_settings.items()}
    assembler = CaseAssembler(
        {name: item.list_feature_names() for name, item in sequence_settings.items()}, timepoints, settings.deltas
    )
    feature_names = settings.list_feature_names()
    with open_study_writer(output_directory, feature_names) as writer:
        studies, failures = {}, []
        for key in (ScanKey(sequence, timepoint) for timepoint in timepoints for sequence in sequence_settings):
            scan = cohort.get_scan(key._replace(sequence=table_sequences[key.sequence]))
            if not scan.cases:
                continue
            directory = get_scan_directory(output_directory, key)
            scan_progress = prefix_progress(progress, key.label)
            try:
                studies[key] = extract_cohort(
                    scan, directory, sequence_settings[key.sequence], progress=scan_progress, **options
                )
                scan_failures = studies[key].failures.to_numpy().tolist()
            except InputError as error:
                if key.timepoint == timepoints[0]:
                    raise InputError(f"{key.label}: {error}") from None
                scan_failures = [(case.lesion_id, case.patient_id, str(error)) for case in scan.cases]
            failures += [
                (lesion_id, patient_id, f"{key.label}: {reason}") for lesion_id, patient_id, reason in scan_failures
            ]

        keys_by_lesion = join_scan_studies(studies, assembler, feature_names, writer, progress)
        joined_keys = {
            lesion_id: keys for lesion_id, keys in keys_by_lesion.items() if assembler.list_baseline_keys(keys)
        }
        if not joined_keys:
            raise InputError("none of the selected lesions has a baseline scan")
        explained_ids = {*joined_keys, *(lesion_id for lesion_id, *_ in failures)}
        reason = assembler.missing_baseline_reason if len(timepoints) > 1 else "it has none of the profile's sequences"
        failures += [
            (case.lesion_id, case.patient_id, reason) for case in cohort.cases if case.lesion_id not in explained_ids
        ]
        header = StudyHeader(
            format_version=2,
            method=next(iter(studies.values())).header.method.model_copy(
                update={"settings": _add_modalities(settings, studies)}
            ),
            decimal_mark=cohort.columns.attrs.get(DECIMAL_MARK_KEY, ""),
            timepoints=tuple(filter(None, timepoints)),
            notes=(*assembler.build_notes(joined_keys.values()), *describe_distant_outlines(studies), *cohort.notes),
        )
        given = {key: study.given for key, study in studies.items()}
        return writer.finalise_study(
            header, cohort.columns, failures, assembler.tabulate_timepoints(given, list(joined_keys))
        )


def _match_sequences(cohort: Cohort, settings: ProfileSettings) -> dict[str, str]:
    """Return the cohort's spelling of each sequence of `settings`, and check its time points."""
    sequences, timepoints = cohort.sequences, cohort.timepoints
    if absent_timepoints := [name for name in settings.deltas if name not in timepoints[1:]]:
        raise InputError(
            f"the profile {settings.name} has delta features, so the cohort needs a column 'timepoint' "
            f"with a baseline and {absent_timepoints[0]}"
        )
    if not settings.sequences and len(sequences) > 1:
        raise InputError(
            f"the profile {settings.name} is for one image, and the cohort has the sequences {', '.join(sequences)}: "
            "measure one with `reliomics extract --sequence NAME --profile PROFILE`, and use that study"
        )
    spellings = {name.casefold(): name for name in sequences}
    if absent_sequences := [name for name in settings.sequences if name.casefold() not in spellings]:
        raise InputError(
            f"the profile {settings.name} needs the sequences {', '.join(settings.sequences)}, and no lesion of the "
            f"cohort has {absent_sequences[0]} beside another; name them in a column 'sequence'"
        )
    return {name: spellings[name.casefold()] for name in settings.sequences or ("",)}


def _add_modalities(settings: ProfileSettings, studies: Mapping[ScanKey, Study]) -> ProfileSettings:
    """Give each sequence without a modality, as from a parameter file, that of its images."""
    modalities = {key.sequence: study.build_profile_settings("").modality for key, study in studies.items()}
    sequences = {
        name: item.model_copy(update={"modality": item.modality or modalities.get(name)})
        for name, item in settings.sequences.items()
    }
    return settings.model_copy(update={"sequences": sequences})
