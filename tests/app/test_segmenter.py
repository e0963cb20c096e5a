"""`--segmenter` on `run` and `extract`."""

import json

import highdicom as hd
import numpy as np
import pandas as pd
import pydicom
import pytest

from reliomics.cohort.study import Study
from tests.support.bundles import write_bundle, write_series
from tests.support.cli import run_command
from tests.support.overlap import compute_dice

OPTIONS = ("--profile", "generic-ct", "--outlines", 3)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_bundle(tmp_path_factory.mktemp("bundle"))


def run_segmenter(directory, bundle, command=("run", "-i")):
    return run_command(*command, directory / "in", "-o", directory / "out", "--segmenter", bundle, *OPTIONS)


def test_lesions_are_reported_as_unreviewed_until_a_reader_outlines_the_series(tmp_path, bundle):
    masks = write_series(tmp_path / "in", with_outline=True)
    (tmp_path / "in/seg.dcm").rename(tmp_path / "seg.dcm")
    assert run_segmenter(tmp_path, bundle) == 0

    (seg_path,) = tmp_path.glob("out/*/automatic.dcm")
    seg, source_uids = (
        hd.seg.segread(seg_path),
        [pydicom.dcmread(path).SOPInstanceUID for path in sorted(tmp_path.glob("in/*"))],
    )
    segments = seg.get_pixels_by_source_instance(source_uids, assert_missing_frames_are_empty=True) > 0
    assert [segment.SegmentAlgorithmType for segment in seg.SegmentSequence] == ["AUTOMATIC"] * 2
    assert min(compute_dice(segments[..., index], mask) for index, mask in enumerate(masks)) > 0.85
    report = pd.read_csv(tmp_path / "out/report.csv")
    np.testing.assert_allclose(report["volume_mm3"], segments.sum(axis=(0, 1, 2)) * 3.75)
    assert report["message"].str.contains("no one has reviewed").all()
    for path in (*tmp_path.glob("out/*.csv"), *seg_path.parent.iterdir()):
        assert b"unreviewed" in path.read_bytes(), path.name
    assert seg.SOPInstanceUID.encode() in seg_path.with_name("sr.dcm").read_bytes()
    assert len(json.loads(seg_path.with_name("provenance.json").read_text())["segmenter"]["sha256"]) == 64

    (tmp_path / "seg.dcm").rename(tmp_path / "in/seg.dcm")
    assert run_segmenter(tmp_path, bundle) == 0
    assert pd.read_csv(tmp_path / "out/report.csv")["roi"].tolist() == ["GTV"]
    assert not seg_path.exists()


def test_no_lesion_is_a_result(tmp_path, bundle):
    write_series(tmp_path / "in", spheres=())
    assert run_segmenter(tmp_path, bundle) == 0
    assert pd.read_csv(tmp_path / "out/report.csv")["status"].tolist() == ["no-lesion"]


def test_another_modality_is_refused(tmp_path, capsys):
    write_series(tmp_path / "in")
    assert run_segmenter(tmp_path, write_bundle(tmp_path / "brain", modality="MRI")) == 2
    assert "the image is CT, and the segmenter brain is for MR" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("command", [("run", "-i"), ("extract", "--jobs", 1)], ids=["run", "extract"])
def test_only_series_without_an_outline_are_segmented(tmp_path, bundle, command):
    write_series(tmp_path / "in/a", patient_id="A")
    write_series(tmp_path / "in/b", patient_id="B", with_outline=True)
    write_series(tmp_path / "in/c", patient_id="C", spheres=())
    assert run_segmenter(tmp_path, bundle, command) == 0
    if command[0] == "run":
        table = pd.read_csv(tmp_path / "out/report.csv").query("status != 'no-lesion'")
        messages = table["message"]
    else:
        table = Study.open(tmp_path / "out").lesions
        messages = table["flags"]
        assert pd.read_csv(tmp_path / "out/automatic/series.csv")["lesion_count"].tolist() == [2, 0]
    assert table["patient_id"].tolist() == ["A", "A", "B"]
    assert messages.str.contains("no one has reviewed").tolist() == [True, True, False]
