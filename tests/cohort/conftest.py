import pytest

from tests.support.ct_cohorts import write_cohort


@pytest.fixture
def cohort_directory(tmp_path):
    """A directory with four patients, their cohort.csv, and settings.yaml."""
    return write_cohort(tmp_path)
