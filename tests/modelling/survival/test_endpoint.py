"""Competing events and a fixed horizon, against Aalen-Johansen estimates and a known Fine-Gray model."""

import json

import numpy as np
import pandas as pd
import pytest
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator

from reliomics.core.errors import InputError
from reliomics.modelling.survival.endpoint import impute_censoring_times
from reliomics.modelling.survival.outcomes import OutcomeColumns, read_outcomes
from reliomics.modelling.survival.recipe import VOLUME_RECIPE
from reliomics.predictors.risk import predict_risk
from reliomics.stats import cox
from reliomics.stats.survival import SurvivalOutcome
from tests.support.cli import run_command
from tests.support.survival_studies import FAST_ARGUMENTS, train_fast, write_survival_study


def test_imputed_outcome_gives_the_cumulative_incidence_and_the_fine_gray_coefficient():
    rng, coefficient = np.random.default_rng(0), 0.7
    x, uniform = rng.normal(size=4000), rng.random(4000)
    # The incidence is 1 - (1 - 0.4 * (1 - exp(-t))) ** exp(coefficient * x), as in Fine and Gray 1999.
    fraction = (1 - (1 - uniform) ** np.exp(-coefficient * x)) / 0.4
    times = np.where(fraction < 1, -np.log1p(-fraction.clip(max=0.999999)), rng.exponential(0.5, 4000))
    censoring_times = rng.uniform(0.2, 3, 4000)
    causes, times = np.where(fraction < 1, 1, 2) * (times < censoring_times), np.minimum(times, censoring_times)

    outcome = impute_censoring_times(SurvivalOutcome.from_arrays(times, causes == 1), causes == 2)
    grid, incidences = cumulative_incidence_competing_risks(causes, times)
    imputed_grid, survival = kaplan_meier_estimator(outcome.event, outcome.time_days)
    for time in (0.5, 1, 2):
        assert 1 - np.interp(time, imputed_grid, survival) == pytest.approx(
            np.interp(time, grid, incidences[1]), abs=0.005
        )
    assert (outcome.time_days >= times).all()
    assert cox.fit_coefficients(x[:, None], outcome)[0] == pytest.approx(coefficient, abs=0.06)


def test_validate_applies_the_endpoint_of_training(tmp_path):
    def add_competing_events(table):
        times = np.ceil(np.random.default_rng(len(table)).exponential(500, len(table))).astype(int)
        return table.assign(
            event=table["event"].mask(times < table["time_days"], 2), time_days=np.minimum(times, table["time_days"])
        )

    training, test = (write_survival_study(tmp_path / str(n), n, n, edit=add_competing_events) for n in (150, 120))
    options = ("--competing-value", 2, "--horizon", 1.5, *FAST_ARGUMENTS)
    assert run_command("train", training.directory, "-o", tmp_path / "profile", *options) == 0
    assert "Cumulative incidence of the event" in (tmp_path / "profile/report.html").read_text()
    assert run_command("validate", tmp_path / "profile", test.directory, "-o", tmp_path / "out") == 0

    times, causes = test.lesions["time_days"].astype(float), test.lesions["event"].astype(int)
    has_event = (causes == 1) & (times <= 1.5 * 365.25)  # No patient is censored before the horizon.
    metrics, predictions = (
        json.loads((tmp_path / "out/metrics.json").read_text()),
        pd.read_csv(tmp_path / "out/predictions.csv"),
    )
    assert metrics["events"] == has_event.sum()
    assert metrics["calibration"][-1]["years"] == 1.5
    assert 1 - metrics["calibration"][-1]["observed"]["value"] == pytest.approx(has_event.mean())
    assert predictions["horizon_risk"].mean() == pytest.approx(has_event.mean(), abs=0.1)
    assert (predictions["cumulative_incidence_1y"] <= predictions["horizon_risk"]).all()


@pytest.mark.parametrize("horizon_years", [0.333, 0.4])
def test_risk_is_predicted_at_a_horizon_between_two_months(tmp_path, horizon_years):
    study = write_survival_study(tmp_path, 150, hazard=2, signal=0, volume_effect=0)
    outcome = OutcomeColumns(horizon_years=horizon_years)
    signature = train_fast(study, fold_count=2, recipes=[VOLUME_RECIPE], outcome=outcome).profile.signature
    mean_volume_mm3 = np.exp([signature.terms[0].centre])
    has_event = (study.lesions["event"] == "1") & (study.lesions["time_days"].astype(float) <= horizon_years * 365.25)
    risk = predict_risk(signature, study.given[:1], mean_volume_mm3).horizon_risk
    assert risk.value == pytest.approx(has_event.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (OutcomeColumns(), "any competing event with --competing-value"),
        (OutcomeColumns(competing_values=("3",)), "event is never '3'"),
        (OutcomeColumns(event_values=("2",), competing_values=("2",)), "cannot be both"),
        (OutcomeColumns(competing_values=("2",), horizon_years=365), "longest follow-up of 2.5 years, got 365"),
        (OutcomeColumns(competing_values=("2",), horizon_years=0.1), "no events within --horizon 0.1"),
    ],
)
def test_invalid_endpoint_is_rejected(columns, message):
    rows = pd.DataFrame({"time_days": ["100", "400", "900"], "event": ["1", "2", "0"]}, index=["a", "b", "c"])
    with pytest.raises(InputError, match=message):
        read_outcomes(rows, columns)
