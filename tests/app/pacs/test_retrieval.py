"""Retrieval of missing images from a mock PACS. test_orthanc.py covers a real PACS and DICOMweb."""

import pytest
from pydicom import uid

from tests.support.pacs_studies import build_study


@pytest.mark.parametrize("method", ["move", "get"])
def test_missing_series_is_retrieved(pacs_factory, service_factory, method):
    pacs = pacs_factory()
    service = service_factory(
        destination=pacs.address, source=pacs.address, retrieve=method, quiet_seconds=600, max_retry_seconds=0.2
    ).start()
    study, stale, other_study, no_series_reference = (
        build_study(),
        build_study(stale_references=True),
        build_study(),
        build_study(),
    )

    def wait_for_note(text):
        service.wait_until(lambda: text in service.list_entries(study.uid)[0].note)

    service.send([study.outline])
    wait_for_note("cannot reach")
    pacs.start()
    if method == "move":
        wait_for_note("has no C-MOVE destination RELIOMICS")
        pacs.move_destination_port = service.port
    wait_for_note("does not have the referenced images")
    pacs.archive += [*study.images, *stale.images, *other_study.images, *no_series_reference.images]
    service.wait_for_state(study.uid, "done")

    other_study.outline.StudyInstanceUID = uid.generate_uid()
    del no_series_reference.outline.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
    service.send([stale.outline, other_study.outline, no_series_reference.outline, study.build_corrected_outline()])
    for retrieved_study in (stale, other_study, no_series_reference):
        service.wait_for_state(retrieved_study.uid, "done")
        assert [inputs["images"] for inputs in pacs.read_engine_inputs(retrieved_study.uid)] == [5]
        assert pacs.requested_study_uids.count(retrieved_study.uid) == 1
    service.wait_for_state(study.uid, "done", 2)
    assert not list((service.spool / "objects").iterdir())
