import pytest

from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.anatomy import find_anatomy_mismatch
from tests.support.dicom_builders import make_tumour


@pytest.mark.parametrize(
    ("anatomy", "body_part", "fits"),
    [
        ("lung", "", True),
        ("lung", "CHEST", True),
        ("lung", "CHESTABDPELVIS", True),
        ("lung", "WHOLEBODY", True),
        ("lung", "CHESTWALL", False),
        ("lung", "LIVER", False),
        ("lung", "HEADNECK", False),
        ("liver", "ABDOMEN", True),
        ("liver", "KIDNEY", False),
        ("parotid", "HEAD", True),
    ],
)
def test_tags_can_exclude_an_anatomy(anatomy, body_part, fits):
    assert (
        find_anatomy_mismatch(anatomy, Lesion(*make_tumour(), "x", modality="CT", body_part=body_part)) is None
    ) == fits
