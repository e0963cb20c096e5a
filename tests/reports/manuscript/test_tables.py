from types import SimpleNamespace

import pandas as pd
import yaml

import reliomics
from reliomics.reports.manuscript.tables import tabulate_acquisition
from tests.support.ct_cohorts import SMALL_PROFILE_SETTINGS
from tests.support.dicom_builders import (
    make_dataset,
    make_multiframe,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)


def make_enhanced_ct(slices):
    """Return an Enhanced CT with a shared tube voltage of 140 kV, and a tube current of 250 mA in every frame."""
    multiframe = make_multiframe(slices)
    multiframe.SharedFunctionalGroupsSequence[0].CTXRayDetailsSequence = [make_dataset(KVP=140)]
    for groups in multiframe.PerFrameFunctionalGroupsSequence:
        groups.CTExposureSequence = [make_dataset(XRayTubeCurrentInmA=250.0)]
    return multiframe


def test_acquisition_summary_has_the_parameters_of_classic_and_enhanced_dicom(tmp_path):
    for index, tags in enumerate([{"KVP": 100, "XRayTubeCurrent": 80, "ConvolutionKernel": "B30f"}, {}]):
        image, mask = make_tumour(radius_mm=7 + index)
        slices = make_series(image, PatientID=f"P{index}", **tags)
        images = slices if tags else [make_enhanced_ct(slices)]
        write_datasets(tmp_path / "in" / str(index), *images, make_seg(slices, {"GTV": mask}))
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS))
    study = reliomics.extract(
        tmp_path / "in", tmp_path / "study", profile=tmp_path / "settings.yaml", outlines=2, jobs=1
    )

    table = tabulate_acquisition(SimpleNamespace(study=study, table=study.lesions))
    cells = pd.Series(table["all"].to_numpy(), [table["characteristic"], table["level"]])
    assert cells["Tube voltage (kV)", "range"] == "100 to 140"
    assert cells["Tube current (mA)", "range"] == "80 to 250"
    assert cells["Reconstruction kernel"].to_dict() == {"B30f": "1 (50%)", "missing": "1 (50%)"}
