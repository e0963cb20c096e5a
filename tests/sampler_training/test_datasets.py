import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.sampler_training.datasets import read_lesions
from reliomics.sampler_training.lesions import assign_split
from tests.support.nodules import write_multi_reader_cohort


def test_patients_are_split_by_a_hash_of_their_id(tmp_path):
    table_path = write_multi_reader_cohort(tmp_path)
    # The IDs whose SHA-256, modulo 100, is under 70. A change would move test patients into a retrained sampler.
    assert [lesion.patient_id for lesion in read_lesions(table_path, "train")] == ["p0", "p1", "p6"]
    fractions = pd.Series([assign_split(f"p{index}") for index in range(5000)]).value_counts(normalize=True)
    assert fractions.to_dict() == pytest.approx({"train": 0.7, "validation": 0.15, "test": 0.15}, abs=0.02)


def test_a_split_column_overrides_the_hash_and_is_validated(tmp_path):
    table_path = write_multi_reader_cohort(tmp_path, 3, split=lambda index: ["Training", "VAL", "train"][index])
    assert [lesion.patient_id for lesion in read_lesions(table_path, "validation")] == ["p1"]
    with pytest.raises(InputError, match="no patient in the split 'test'"):
        read_lesions(table_path, "test")
    with pytest.raises(InputError, match="the split of p0 is 'fold1'"):
        read_lesions(write_multi_reader_cohort(tmp_path, 1, split=lambda index: "fold1"))


def test_a_single_reader_cohort_is_rejected(tmp_path):
    table_path = write_multi_reader_cohort(tmp_path, 2)
    pd.read_csv(table_path).query("reader == 'a'").to_csv(table_path, index=False)
    with pytest.raises(InputError, match="no lesion with two readers"):
        read_lesions(table_path)


def test_archive_slices_are_stacked_in_order_and_validated(tmp_path):
    arrays = {
        "image": np.arange(3, dtype=np.uint8).repeat(4).reshape(3, 2, 2),
        "readers": np.array([0b0101, 0b0001, 0b1000], np.uint8).repeat(4).reshape(3, 2, 2),
        "patient": [7, 7, 7],
        "nodule": [0, 1, 0],
        "slice": [1, 0, 0],
        "spacing_mm": [0.5] * 3,
        "thickness_mm": [2.0] * 3,
        "split": ["train"] * 3,
    }
    np.savez(tmp_path / "a.npz", **arrays)
    first, second = read_lesions(tmp_path)
    assert first.image[:, 0, 0].tolist() == [2, 0] and first.spacing_mm == (2, 0.5, 0.5)
    assert first.masks[..., 0, 0].tolist() == [[0, 1], [0, 0], [0, 1], [1, 0]]
    assert len(second.nonempty_masks) == 1

    np.savez(tmp_path / "a.npz", **arrays | {"spacing_mm": 0.5})
    with pytest.raises(InputError, match="'spacing_mm' must have 3 values"):
        read_lesions(tmp_path)
    del arrays["readers"]
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match="lacks the arrays readers"):
        read_lesions(tmp_path)
