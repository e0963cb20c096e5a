"""Class labels in the spellings that users write."""

import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.classification.target import ClassificationTarget, read_classes
from reliomics.modelling.dataset import SelectionLog


def read_test_classes(cells, **target):
    classes = read_classes(pd.DataFrame({"Label": cells * 8}), ClassificationTarget("label", **target), SelectionLog())
    return classes.names, classes.codes[: len(cells)].tolist()


@pytest.mark.parametrize(
    ("cells", "target", "names", "codes"),
    [
        (
            ["Adeno", "ADENO", "squamous  cell", "N/A", "", "Unknown"],
            {},
            ("adeno", "squamous cell"),
            [0, 0, 1, -1, -1, -1],
        ),
        (["Y", "yes", "1", "No", "FALSE"], {}, ("no", "yes"), [1, 1, 1, 0, 0]),
        (["1", "1,0", "0", "0,0", "-"], {}, ("0", "1"), [1, 1, 0, 0, -1]),
        (["b\u00e9nin", "be\u0301nin", "malin"], {}, ("b\u00e9nin", "malin"), [0, 0, 1]),
        (["+", "-", ""], {}, ("-", "+"), [1, 0, -1]),
        (["10", "9", "7"], {}, ("7", "9", "10"), [2, 1, 0]),
        (["a", "B", "c", ""], {"positive": ["b"]}, ("all others", "b"), [0, 1, 0, -1]),
        (["a", "B", "c"], {"positive": ["A", "b"]}, ("c", "a or b"), [1, 1, 0]),
        (["2,75", "3", "3,25", "NA"], {"cut": 3}, ("3 or less", "above 3"), [0, 0, 1, -1]),
    ],
)
def test_labels_are_normalised_and_ordered(cells, target, names, codes):
    assert read_test_classes(cells, **target) == (names, codes)


def test_rare_class_is_excluded_with_a_warning():
    classes = read_classes(
        pd.DataFrame({"x": ["benign", "malignant"] * 9 + ["bening"]}), ClassificationTarget("x"), SelectionLog()
    )
    assert classes.codes[-1] == -1 and "bening (1)" in classes.warnings[0]


@pytest.mark.parametrize(
    ("cells", "target", "message"),
    [
        (["a"], {}, "a has 8"),
        ([""], {}, "it is empty"),
        (["a", "b"], {"positive": ["c"]}, "no lesion has 'c'"),
        (["1", "2"], {"cut": 5}, "above 5 has 0"),
        (["1", "2"], {"cut": 1, "positive": ["1"]}, "mutually exclusive"),
    ],
)
def test_invalid_target_is_rejected(cells, target, message):
    with pytest.raises(InputError, match=message):
        read_test_classes(cells, **target)
