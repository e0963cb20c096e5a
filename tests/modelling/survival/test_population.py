"""The population behind a patient's curves, and its follow-up."""

import pytest
from sksurv.nonparametric import kaplan_meier_estimator

from reliomics.modelling.survival.outcomes import OutcomeColumns
from reliomics.modelling.survival.recalibration import recalibrate_profile
from reliomics.modelling.survival.recipe import VOLUME_RECIPE
from reliomics.modelling.survival.validation import ValidationOptions, validate_signature
from tests.support.survival_studies import train_fast, write_survival_study


def test_follow_up_treats_a_competing_event_like_an_event(tmp_path):
    def add_competing_events(table):
        return table.assign(event=table["event"].mask((table["event"] == 1) & (table.index % 2 == 0), 2))

    study = write_survival_study(tmp_path, 60, edit=add_competing_events)
    outcome = OutcomeColumns(event_values=("1",), competing_values=("2",))
    results = train_fast(study, recipes=[VOLUME_RECIPE], outcome=outcome).results
    days, uncensored = kaplan_meier_estimator(
        study.lesions["event"] != "0", study.lesions["time_days"].astype(float), reverse=True
    )
    assert results.performance.follow_up_years[1] == pytest.approx(days[uncensored <= 0.5][0] / 365.25)


def test_recalibration_stores_the_observed_curves_of_its_own_cohort(tmp_path):
    study = write_survival_study(tmp_path / "training", 60, hazard=1.5)
    outcome = OutcomeColumns(endpoint_name="overall survival")
    profile = train_fast(study, recipes=[VOLUME_RECIPE], strata="scanner", outcome=outcome).profile
    name, groups = profile.signature.get_population("a")
    assert name == "c, scanner a" and sum(group.n for group in groups.values()) == 30

    new_study = write_survival_study(
        tmp_path / "new", 80, 1, hazard=0.15, edit=lambda table: table.rename(columns={"event": "recurrence"})
    )
    validation = validate_signature(profile, new_study, ValidationOptions("New", OutcomeColumns(event="recurrence")))
    expected_warning = "The endpoint here is freedom from recurrence, but the model was trained on overall survival."
    assert expected_warning in validation.results.warnings
    signature = recalibrate_profile(validation, "new").signature
    assert signature.get_population("") == ("New", validation.results.diagnostics.groups)
    assert signature.get_population(None) == ("c", profile.signature.reference.groups)
    assert signature.endpoint.name == "freedom from recurrence"

    without_groups = {"": signature.baselines[""].model_copy(update={"groups": {}})}
    assert signature.model_copy(update={"baselines": without_groups}).get_population("") == ("New", {})
