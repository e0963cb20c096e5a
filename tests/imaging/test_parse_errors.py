"""pydicom's output may contain patient names, so it is suppressed, but only in the thread that parses a file."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydicom.misc import warn_and_log

from reliomics.core.errors import InputError
from reliomics.imaging.parse_errors import translate_parse_errors
from tests.support.dicom_builders import PATIENT_NAME, make_seg, make_series, write_datasets
from tests.support.lesion_loading import IMAGE, MASK, get_load_error, load_single_lesion

PATH = Path("CT-0001.dcm")


def test_error_omits_parser_message():
    with pytest.raises(InputError) as error_info, translate_parse_errors(PATH):
        raise ValueError(PATIENT_NAME)
    assert str(error_info.value) == "CT-0001.dcm is truncated or corrupt"
    assert error_info.value.__suppress_context__


def test_invalid_value_is_neither_warned_about_nor_logged(tmp_path, caplog):
    with warnings.catch_warnings(action="ignore"):
        slices = make_series(IMAGE, PatientID=PATIENT_NAME * 10)  # exceeds the 64 characters of VR LO
        write_datasets(tmp_path, *slices, make_seg(slices, {"GTV": MASK}))
    caplog.clear()
    with warnings.catch_warnings(action="error"):
        load_single_lesion(tmp_path)
    assert not caplog.records


def test_every_pydicom_reader_logger_is_suppressed(caplog):
    reader_prefixes = ("pydicom.pixels.decoders", "pydicom.pixels.utils")
    names = ["pydicom", *(name for name in logging.root.manager.loggerDict if name.startswith(reader_prefixes))]
    loggers = [logging.root.manager.loggerDict[name] for name in names]
    with translate_parse_errors(PATH):
        for logger in loggers:
            if isinstance(logger, logging.Logger):
                logger.error(PATIENT_NAME)
    assert not caplog.records


def test_global_configuration_is_unchanged_while_parsing():
    filters = list(warnings.filters)
    with translate_parse_errors(PATH):
        assert warnings.filters == filters
        assert logging.getLogger("pydicom").propagate


def test_other_threads_receive_pydicom_output(caplog):
    with warnings.catch_warnings(record=True, action="always") as caught, ThreadPoolExecutor(1) as executor:
        executor.submit(int).result()  # starts the thread outside the suppressed context
        with translate_parse_errors(PATH):
            warn_and_log("parsing thread")
            executor.submit(warn_and_log, "other thread").result()
    assert [str(warning.message) for warning in caught] == caplog.messages == ["other thread"]


def test_pydicom_output_is_restored_after_an_error(caplog):
    with pytest.raises(InputError), translate_parse_errors(PATH):
        raise ValueError
    with pytest.warns(UserWarning, match="from the caller") as caught:
        warn_and_log("from the caller")
    assert caught[0].filename == __file__
    assert caplog.messages == ["from the caller"]


@pytest.mark.parametrize(
    ("tags", "expected_message"),
    [
        ({"PixelSpacing": [0, 1]}, "PixelSpacing [0.0, 1.0], expected"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "ImageOrientationPatient [1.0, 0.0, 0.0, 1.0, 0.0, 0.0]"),
        ({"ImagePositionPatient": None}, "ImagePositionPatient [], expected 3 values"),
    ],
)
def test_geometry_error_names_tag_and_value(tmp_path, tags, expected_message):
    slices = make_series(IMAGE, **tags)
    assert expected_message in get_load_error(write_datasets(tmp_path, *slices, make_seg(slices, {"GTV": MASK})))
