"""The selection of lesions for `reliomics reliability`, and its outputs."""

from collections.abc import Sequence
from pathlib import Path

from reliomics.cohort.study import Study
from reliomics.cohort.study_writer import RELIABILITY_DIRECTORY
from reliomics.core.errors import InputError
from reliomics.modelling.dataset import SelectionLog, select_lesions
from reliomics.modelling.sites import read_sites
from reliomics.profiles.profile import Profile
from reliomics.reliability.analysis import ReliabilityAnalysis, StudySelection
from reliomics.reports.reliability import format_reliability_summary, write_reliability_report


def select_study_lesions(study: Study, where: Sequence[str] = (), site_column: str | None = None) -> StudySelection:
    """Select the lesions that meet every condition in `where`, and find their sites as `read_sites` does.

    Raises:
        InputError: If a condition or `site_column` is invalid.
    """
    notes = SelectionLog()
    if where:
        study = study.select_lesions(select_lesions(study, where, notes)["lesion_id"].tolist())
    if (sites := read_sites(study.lesions, notes.add_note, site_column)) is not None:
        notes.add_note(
            f"ICCs are computed within {sites.name} ({sites.nunique()} values), so a feature gains nothing from "
            "differences between scanners or populations."
        )
    return StudySelection(study, sites, tuple(notes.lines))


def write_reliability_outputs(
    analysis: ReliabilityAnalysis, output_directory: Path | None = None, profile_directory: Path | None = None
) -> Path:
    """Write the report and tables of an analysis and, optionally, a profile with its whitelist.

    Args:
        analysis: The result of `analyse_reliability`.
        output_directory: Defaults to `RELIABILITY_DIRECTORY` in the first source, which must then be a study.
        profile_directory: If given, receives a profile with the settings of the first source, which must be a study.

    Returns:
        The directory of the report.

    Raises:
        InputError: If a study is needed and the first source is a table, or the two directories are the same.
    """
    source = analysis.sources[0]
    if profile_directory and not source.study:
        raise InputError(f"--save-profile needs a study as the first source, got the table {source.name!r}")
    if output_directory is None:
        if not source.study:
            raise InputError(f"--output is required unless the first source is a study, got the table {source.name!r}")
        output_directory = source.study.directory / RELIABILITY_DIRECTORY
    if profile_directory and profile_directory.resolve() == output_directory.resolve():
        raise InputError(f"--save-profile must differ from the report's directory, {output_directory}")
    write_reliability_report(analysis, output_directory)
    if profile_directory and source.study:
        _build_profile(analysis, source.study, profile_directory.resolve().name).save(profile_directory)
    return output_directory


def _build_profile(analysis: ReliabilityAnalysis, study: Study, name: str) -> Profile:
    settings = study.build_profile_settings(name)
    card = (
        f"# {settings.name}\n\nThe settings of {study.settings.name}, with a whitelist and no signature.\n\n"
        f"{format_reliability_summary(analysis)}\n"
    )
    return Profile(settings, analysis.table.loc[study.given.columns], card=card)
