import pandas as pd
import pytest

from reliomics import InputError
from reliomics.tables.timepoints import order_timepoints


def order_labels(labels, baseline=None):
    return order_timepoints(pd.Series(labels, name="timepoint"), pd.Series("A", range(len(labels))), baseline)[1]


@pytest.mark.parametrize(
    "expected",
    [
        ("1", "2", "10"),
        ("t0", "t1"),
        ("pre", "post"),
        ("test", "retest"),
        ("baseline", "6 weeks", "3 months"),
        ("day -7", "day 3", "week 1"),
    ],
)
def test_labels_are_ordered_by_meaning(expected):
    assert order_labels(expected[::-1]) == expected


@pytest.mark.parametrize("labels", [("a", "b"), ("fu1", "fu2"), ("mid", "post")])
def test_unknown_baseline_must_be_named(labels):
    with pytest.raises(InputError, match="--baseline"):
        order_labels(labels)
    assert order_labels(labels, labels[1])[0] == labels[1]


def test_dates_are_numbered_within_each_patient():
    dates = pd.Series(["2021-03-01", "2020-12-31", "2022-01-05"], name="timepoint")

    labels, ordered = order_timepoints(dates, pd.Series(["A", "A", "B"]))

    assert (labels.tolist(), ordered) == (["scan2", "scan1", "scan1"], ("scan1", "scan2"))
