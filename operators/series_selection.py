"""Applies MONAI Deploy's series selection rules to the headers that the loader has read."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.core.settings import read_json, read_yaml
from reliomics.imaging.dicom.sanitising import copy_valid_elements
from reliomics.imaging.inventory import SeriesSelector
from reliomics.operators.sdk import Application


def build_series_selector(rules_file: Path) -> SeriesSelector:
    """Return a selector that keeps every series that any selection in `rules_file` matches.

    Raises:
        InputError: If `rules_file` cannot be read or has no selections.
    """
    import monai  # noqa: F401  (the SDK's operators need the initialised package)
    from monai.deploy.core.domain.dicom_series import DICOMSeries
    from monai.deploy.core.domain.dicom_study import DICOMStudy
    from monai.deploy.operators import DICOMDataLoaderOperator, DICOMSeriesSelectorOperator

    try:
        rules = read_json(rules_file)  # JSON may be indented with tabs, which YAML forbids
    except InputError:
        rules = read_yaml(rules_file)
    if not isinstance(rules, dict) or not rules.get("selections"):
        raise InputError(f'{rules_file} holds no "selections": see the rules of DICOMSeriesSelectorOperator')
    fragment = Application([""])
    loader, selector = DICOMDataLoaderOperator(fragment), DICOMSeriesSelectorOperator(fragment, rules=json.dumps(rules))

    def build_study(header: Dataset) -> DICOMStudy:
        # The SDK fails on an empty or malformed element, but treats an absent one as not matching.
        header = Dataset({element.tag: element for element in copy_valid_elements(header) if not element.is_empty})
        study = DICOMStudy(str(header.get("StudyInstanceUID", "")))
        series = DICOMSeries(str(header.get("SeriesInstanceUID", "")))
        loader.populate_study_attributes(study, header)
        loader.populate_series_attributes(series, header)
        series.add_sop_instance(header)
        study.add_series(series)
        return study

    def select_series(headers: Sequence[Dataset]) -> set[str]:
        try:
            selected_studies = selector.filter(rules, list(map(build_study, headers)), all_matched=True)
        except (AssertionError, AttributeError, NotImplementedError, TypeError, ValueError, re.error) as error:
            raise InputError(f"cannot apply the rules in {rules_file}: {error}") from None
        return {selected.series.SeriesInstanceUID for study in selected_studies for selected in study.selected_series}

    return select_series
