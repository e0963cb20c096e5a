import pytest

from tests.support.dicom_builders import make_rtstruct, make_seg, make_series
from tests.support.lesion_loading import IMAGE, MASK


@pytest.fixture
def ct_slices():
    """`IMAGE` as a CT series, one dataset per slice."""
    return make_series(IMAGE)


@pytest.fixture(params=[make_seg, make_rtstruct])
def make_outline(request):
    """A function that creates an outline of a series, parametrised over SEG and RTSTRUCT."""
    return lambda slices, mask=MASK, name="GTV-1": request.param(slices, {name: mask})
