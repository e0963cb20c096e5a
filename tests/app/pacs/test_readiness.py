"""Tests of the readiness decision and of the instance headers that it is based on."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from reliomics.app.pacs import readiness
from reliomics.app.pacs.associations import IdleState
from reliomics.app.pacs.instances import ImageInstance, OutlineInstance, ReceivedInstance, parse_instance
from reliomics.app.pacs.readiness import plan_study
from reliomics.core.errors import InputError
from reliomics.pipeline import measurement
from tests.support.pacs_studies import build_study, encode_dataset


def parse_study(study):
    return parse_instance(encode_dataset(study.outline)), [
        parse_instance(encode_dataset(image)) for image in study.images
    ]


FULLY_REFERENCED = parse_study(build_study(15))
PARTLY_REFERENCED = parse_study(build_study(15, referenced_slices=slice(6, 9)))
STALE_REFERENCED = parse_study(build_study(15, stale_references=True))


def is_ready(outline, images, idle_state, previous_runs=None, retrieved_digests=None):
    return bool(plan_study([outline], images, previous_runs or {}, idle_state, retrieved_digests).ready)


@given(st.sets(st.integers(0, 14), max_size=14))
def test_missing_references_require_quiet_state(present_indices):
    outline, images = FULLY_REFERENCED
    image_subset = [images[index] for index in present_indices]
    assert not is_ready(outline, image_subset, IdleState.IDLE)
    assert is_ready(outline, image_subset, IdleState.QUIET) == bool(image_subset)


@given(st.permutations(FULLY_REFERENCED[1]))
def test_resolved_references_require_only_idle_state(images):
    assert is_ready(FULLY_REFERENCED[0], images, IdleState.IDLE)
    assert not is_ready(FULLY_REFERENCED[0], images, IdleState.ACTIVE)


@pytest.mark.parametrize(
    ("present_indices", "is_ready_when_idle"),
    [(range(15), True), (range(2, 13), True), (range(10), False), (range(5, 15), False), ({*range(15)} - {4}, False)],
)
def test_partly_referenced_series_requires_contiguous_margin(present_indices, is_ready_when_idle):
    outline, images = PARTLY_REFERENCED
    assert is_ready(outline, [images[index] for index in present_indices], IdleState.IDLE) == is_ready_when_idle


def test_margin_covers_measurement_margin():
    assert readiness.MARGIN_MM >= measurement.MARGIN_MM + 6


def test_other_series_in_same_frame_of_reference_is_not_matched():
    study = build_study(stale_references=True)
    for image in study.images:
        image.SeriesInstanceUID = "1.2.3"
    assert not is_ready(*parse_study(study), IdleState.QUIET)


def test_incomplete_series_waits_for_retrieval_from_source():
    outline, images = FULLY_REFERENCED
    assert plan_study([outline], images[1:], {}, IdleState.QUIET, set()).to_retrieve
    assert not is_ready(outline, images[1:], IdleState.IDLE, retrieved_digests={outline.digest})
    assert is_ready(outline, images[1:], IdleState.QUIET, retrieved_digests={outline.digest})
    assert is_ready(*STALE_REFERENCED, IdleState.IDLE, retrieved_digests={STALE_REFERENCED[0].digest})


@pytest.mark.parametrize(
    ("options", "expects_rerun"),
    [
        ({"stale_references": True}, True),
        ({"referenced_slices": slice(6, 9)}, False),
        ({"referenced_slices": slice(6, 9), "modality": "MR"}, True),
    ],
)
def test_new_slices_trigger_rerun_only_if_they_can_change_result(options, expects_rerun):
    outline, images = parse_study(build_study(15, **options))
    (case,) = plan_study([outline], images[:14], {}, IdleState.QUIET, None).ready
    previous_runs = {outline.digest: case.compute_coverage(is_reported=True)}
    assert is_ready(outline, images, IdleState.QUIET, previous_runs) == expects_rerun
    for image_subset in (images[:14], images[:3], []):
        assert plan_study([outline], image_subset, previous_runs, IdleState.QUIET, None).unchanged


def test_digest_depends_on_content_but_not_encoding():
    study = build_study()
    transcoded, renamed = copy.deepcopy(study.outline), copy.deepcopy(study.outline)
    transcoded.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    transcoded.PatientName = "Married^Name"
    renamed.StructureSetROISequence[0].ROIName = "Heart"
    original, *others = (
        parse_instance(encode_dataset(dataset)).digest
        for dataset in (study.outline, transcoded, renamed, study.build_corrected_outline(new_uid=False))
    )
    assert [digest == original for digest in others] == [True, False, False]


@given(st.integers(0, 1200), st.binary(max_size=8))
@pytest.mark.filterwarnings("ignore")
def test_corrupt_file_is_parsed_or_rejected_without_patient_name(truncated_length, noise):
    file_bytes = encode_dataset(build_study().outline)
    try:
        assert isinstance(parse_instance(file_bytes[:truncated_length] + noise), ReceivedInstance)
    except InputError as error:
        assert "Zebedee" not in str(error)


@pytest.mark.parametrize(
    ("name", "ready_count_when_idle", "image_counts"),
    [("lung1_001", 2, [134, 134]), ("small_lung", 1, [41]), ("sarcoma_ct_mr_pet", 0, [35, 48, 48])],
)
def test_public_cases(dicom_case, name, ready_count_when_idle, image_counts):
    instances = [parse_instance(path.read_bytes()) for path in dicom_case(name).rglob("*.dcm")]
    outlines, images = (
        [instance for instance in instances if isinstance(instance, instance_type)]
        for instance_type in (OutlineInstance, ImageInstance)
    )
    assert len(plan_study(outlines, images, {}, IdleState.IDLE, None).ready) == ready_count_when_idle
    assert (
        sorted(len(case.images) for case in plan_study(outlines, images, {}, IdleState.QUIET, None).ready)
        == image_counts
    )
