"""The nomogram against the risk that `run` gives, and the blocks of the correlation heat map."""

import numpy as np
import pandas as pd
import pytest

from reliomics.predictors.risk import predict_risk
from reliomics.predictors.terms import VOLUME_TERM, Term
from reliomics.reports.page import render_page
from reliomics.reports.plots.correlation import plot_correlation_map
from reliomics.reports.plots.nomogram import build_nomogram, plot_nomogram
from tests.support.cli import run_command
from tests.support.signatures import build_example_signature
from tests.support.survival_studies import FAST_ARGUMENTS, write_survival_study

MEAN = "original_firstorder_Mean"


def build_clinical_signature(**feature):
    def build_term(name, kind, centre, scale, coefficient, training_range, **fields):
        parameters = {"centre": centre, "scale": scale, "coefficient": coefficient, "training_range": training_range}
        return Term(name=name, kind=kind, **parameters, **fields)

    terms = (
        build_term(VOLUME_TERM, "volume", 10, 1.5, 0.4, (500, 400_000), transform="log"),
        build_term("age", "covariate", 65, 10, 0.3, (41, 88)),
        build_term("stage", "covariate", 0.3, 0.45, 0.2, (0, 1), level="ii"),
        build_term("stage", "covariate", 0.2, 0.4, -0.3, (0, 1), level="$^"),
        build_term(MEAN, "feature", -50, 80, -0.25, (-420, 60), **feature),
    )
    signature = build_example_signature(baseline=True)
    baselines = {
        name: baseline.model_copy(update={"mean_terms": [[0] * 5] * len(baseline.years), "slope": 0.8})
        for name, baseline in signature.baselines.items()
    }
    changes = {"terms": terms, "covariance": np.eye(5) / 100, "categories": {"stage": ("i", "ii", "$^")}}
    return signature.model_copy(update=changes | {"baselines": baselines})


@pytest.mark.parametrize("stage", ["i", "ii", "$^"])
def test_nomogram_reproduces_the_predicted_risk(stage):
    signature = build_clinical_signature()
    nomogram = build_nomogram(signature)
    readings = (stage.upper(), "30,000", "70", "-200")
    total = sum(scale.ticks[label] for scale, label in zip(nomogram.variables, readings, strict=True))
    risk = predict_risk(signature, pd.DataFrame({MEAN: [-200.0]}), np.array([30_000]), {"age": 70, "stage": stage})
    scales = {scale.name: scale.ticks for scale in nomogram.outcomes}

    def read_scale(name):
        return np.interp(total, list(scales[name].values()), [float(label.strip("%")) for label in scales[name]])

    assert read_scale("Risk score") == pytest.approx(risk.score)
    assert read_scale("2-year event-free probability") == pytest.approx(100 * risk.survival[2].value, abs=1)
    assert max(scale.span[1] for scale in nomogram.variables) == pytest.approx(100)


def test_volume_normalised_features_share_one_scale():
    signature = build_clinical_signature(volume_slope=2)
    assert build_nomogram(signature).variables[-1].name == "features' part of the risk score"
    assert "<img" in render_page("nomogram.html", nomogram=plot_nomogram(signature))


def test_nomogram_needs_covariates_and_its_survival_scales_need_a_baseline():
    assert plot_nomogram(build_example_signature()) is None
    ranking = build_nomogram(build_clinical_signature().model_copy(update={"baselines": {}}))
    assert [scale.name for scale in ranking.outcomes] == ["Risk score", "Risk percentile"]


def test_heat_map_groups_rank_correlated_features():
    log_volumes, other, independent = np.random.default_rng(0).normal(size=(3, 50))
    columns = {
        "a": other,
        "area": log_volumes**3,
        "alone": independent,
        "b": -np.exp(other),
        "flat": 0 * log_volumes,
        "gap": log_volumes * np.nan,
    }
    correlation_map = plot_correlation_map(
        np.column_stack(list(columns.values())), list(columns), np.exp(log_volumes), ["a"]
    )
    assert sorted(map(sorted, correlation_map.blocks)) == [["3D volume", "area"], ["a", "b"], ["alone"]]


def test_training_report_has_both_figures_and_a_sample_size_warning(tmp_path):
    write_survival_study(tmp_path / "study", patient_count=40)
    options = ["--covariate", "age", "--covariate", "sex", "--recipe", "paper", *FAST_ARGUMENTS]
    assert run_command("train", tmp_path / "study", "-o", tmp_path / "out", *options) == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert 'alt="Nomogram' in page and 'alt="Clustered heat map' in page and "a stable fit needs" in page
