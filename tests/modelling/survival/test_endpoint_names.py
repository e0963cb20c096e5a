import pytest

from reliomics.modelling.survival.endpoint_names import infer_endpoint_name


@pytest.mark.parametrize(
    ("time_column", "event_column", "label", "expected"),
    [
        ("Survival.time", "deadstatus.event", "1", "overall survival"),
        ("time_days", "event", "dead", "overall survival"),
        ("OS_MONTHS", "OS_STATUS", "1:deceased", "overall survival"),
        ("os_days", "event", "1", "overall survival"),
        ("time_days", "PFS_event", "1", "progression-free survival"),
        ("os_days", "LocalRecurrence", "yes", "freedom from local recurrence"),
        ("time_to_recurrence_days", "event", "1", "freedom from recurrence"),
        ("survival_days", "status", "relapse", "freedom from relapse"),
        ("time_days", "vital_status", "died of disease", "freedom from death from disease"),
        ("time_days", "cancer_death", "1", "freedom from cancer death"),
        ("time_days", "event", "1", None),
        ("survival_time", "event", "1", None),
    ],
)
def test_endpoint_name_is_inferred(time_column, event_column, label, expected):
    assert infer_endpoint_name(time_column, event_column, [label]) == expected


def test_death_with_competing_events_is_not_overall_survival():
    assert infer_endpoint_name("os_days", "death", ["1"], has_competing_events=True) is None
