import numpy as np
import pandas as pd

from reliomics.modelling.subgroups import build_subgroups
from tests.support.synthetic_studies import write_synthetic_study


def test_numbers_are_split_and_missing_values_are_in_no_subgroup(tmp_path):
    table = pd.DataFrame(
        {
            "Age": [50, 52, 54, 56, 64, 66, 68, 70, 999, ""],
            "sex": ["F", "female", "F", "M", "M", "m", "M", "unknown", "", "F"],
            "smoker": ["yes", "no"] * 5,
            "scanner": ["A", "B"] * 5,
        }
    )
    study = write_synthetic_study(tmp_path, np.ones((10, 2, 1)), ["x"], 1000.0 * np.arange(1, 11), table)
    sizes = {(variable, level): mask.sum() for variable, level, mask in build_subgroups(study.lesions, ["smoker"])}
    assert sizes == {
        ("volume (ml)", "≤ 5.5"): 5,
        ("volume (ml)", "> 5.5"): 5,
        ("smoker", "no"): 5,
        ("smoker", "yes"): 5,
        ("sex", "F"): 4,
        ("sex", "M"): 4,
        ("Age", "≤ 60"): 4,
        ("Age", "> 60"): 4,
    }
