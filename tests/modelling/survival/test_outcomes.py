import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.survival.outcomes import OutcomeColumns, read_outcomes
from tests.support.text_tables import build_rows


@pytest.mark.parametrize(
    "event",
    ["1|0|1", "1.0|0.0|1,0", "Yes|no|YES", "Dead|ALIVE|deceased", "TRUE|False|true", "1:DECEASED|0:LIVING|1:DECEASED"],
)
def test_common_event_codings_are_equivalent(event):
    table = read_outcomes(build_rows(time_days="100|200|300", event=event), OutcomeColumns()).table
    assert table["event"].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("header", "cells", "unit"),
    [
        ("Time (days)", "365.25|730.5|0", None),
        ("OS_MONTHS", "12|24|0", None),
        ("survival years", "1,0|2,0|0", None),
        ("Time", "12|24|0", "Months"),
    ],
)
def test_time_unit_is_read_from_header_or_option_and_reported(header, cells, unit):
    outcomes = read_outcomes(build_rows(**{header: cells, "Status": "1|0|1"}), OutcomeColumns(time_unit=unit))
    assert outcomes.table["time_days"].tolist() == [365.25, 730.5, 0]
    assert f"{header}, in " in outcomes.coding[0]
    assert "'1' is an event (2 patients), '0' is censored (1)" in outcomes.coding[1]


def test_event_values_override_any_coding():
    cells = build_rows("abcde", time_days="1|2|3|4|[Not Available]", event="2|1|3|not known|2")
    assert read_outcomes(cells, OutcomeColumns(event_values=("2",))).table["event"].tolist() == [1, 0, 0]


def test_rows_are_merged_by_patient_and_incomplete_outcomes_dropped():
    table = read_outcomes(
        build_rows("aabcd", time_days="50||7|NA|9", event="1|yes|Unknown|0|0"), OutcomeColumns()
    ).table
    assert table.to_dict("index") == {"a": {"time_days": 50, "event": 1}, "d": {"time_days": 9, "event": 0}}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (build_rows(time_days="1|2|3", event="1|2|2"), {}, "holds 1, 2.*--event-value"),
        (build_rows(time_days="1|2|3", censored="1|0|1"), {"event": "censored"}, "either outcome"),
        (build_rows(time_days="1|2|3", Alive="yes|no|no"), {"event": "alive"}, "either outcome"),
        (build_rows(time_days="1|2|3", cens="1|0|1"), {"event": "cens"}, "either outcome"),
        (build_rows(time_days="1|2|3", event="1||1"), {}, "empty cells of b mean no event"),
        (build_rows(time_days="1|2|3", event="x||"), {"event_values": ("x",)}, "empty cells of b, c mean no event"),
        (build_rows(time_days="1|2|3", vital_status="1|0|1"), {}, "either outcome"),
        (build_rows(time_days="1|2|3", survival_status="yes|no|no"), {}, "either outcome"),
        (build_rows(time_days="1|2|3", event="DOD|DOC|NED"), {"event_values": ("dod", "dco")}, "never dco"),
        (build_rows(os_5_years="12|60|60", event="1|0|0"), {"time": "os_5_years"}, "--time-unit"),
        (build_rows(time_days="1|-2|3", event="1|0|1"), {}, "negative for b"),
        (build_rows(time_days="1|2|3", event="0|no|alive"), {}, "no events"),
        (build_rows(time_days="1|2|3", event="1|0|1"), {"event_values": ("dead",)}, "never dead"),
        (build_rows("aab", time_days="1|2|3", event="1|1|1"), {}, "duplicate patients.*: a;"),
        (build_rows(time="1|2|3", event="1|0|1"), {}, "--time-unit"),
        (build_rows(time_days="1|2|3", event="1|0|1"), {"time_unit": "months"}, "contradicts"),
        (build_rows(time="100|2000|300", event="1|0|1"), {"time_unit": "years"}, "check the time unit"),
        (build_rows(time_days="2020-01-31|2020-02-01|", event="1|0|1"), {}, "holds dates"),
        (build_rows(time_days="1|>20|3", event="1|0|1"), {}, r"'>20' \(patient b\) is not a number"),
        (build_rows(os_days="1|2|3", os_months="1|2|3", event="1|0|1"), {}, "select one with --time"),
        (build_rows(age="1|2|3"), {}, "no column 'time_days'"),
    ],
)
def test_invalid_or_ambiguous_outcome_is_rejected(table, options, message):
    with pytest.raises(InputError, match=message):
        read_outcomes(table, OutcomeColumns(**options))
