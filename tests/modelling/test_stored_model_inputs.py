"""Inputs that could give a plausible but wrong model or score."""

import numpy as np
import pandas as pd
import pytest

import reliomics
from reliomics import InputError
from reliomics.modelling.covariates import reject_other_unit

FEATURE = "original_firstorder_Mean"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {FEATURE: rng.normal(size=40), "volume_mm3": rng.uniform(2e3, 9e4, 40), "age": rng.integers(40, 85, 40)}
    outcomes = {"time_days": rng.integers(50, 2000, 40), "event": 1, "grade": ["low", "high"] * 20}
    return pd.DataFrame({"patient_id": range(40), "sex": ["M"] * 20 + ["F"] * 20} | columns | outcomes)


@pytest.mark.parametrize(("column", "value"), [("grade", "high"), ("sex", "F")])
def test_readers_who_disagree_on_a_label_make_no_class_of_it(table, tmp_path, column, value):
    rows = pd.concat([table.assign(reader="a"), table[:8].assign(reader="b", **{column: value})])
    study = reliomics.import_features(rows, tmp_path / "study")
    with pytest.raises(InputError, match=f"disagree on {column}"):
        reliomics.classify(study, tmp_path / "model", target="grade", positive="high", covariate="sex")


def test_validate_refuses_a_covariate_or_a_volume_in_another_unit(table, tmp_path):
    study = reliomics.import_features(table, tmp_path / "study")
    model = reliomics.train(study, tmp_path / "model", covariate="age", folds=2, rounds=1, permutations=1)
    assert len(repr(model.profile.signature)) < 100
    for name, factor in (("age", 12), ("volume_mm3", 1e-3)):
        with pytest.raises(InputError, match="convert it to the unit of the training cohort"):
            reliomics.validate(model, table.assign(**{name: table[name] * factor}), tmp_path / "validation")


def test_validate_reads_time_points_and_sequences_as_training_did(table, tmp_path):
    rng = np.random.default_rng(1)
    rows = pd.concat(
        table.assign(sequence=sequence, timepoint=timepoint, **{FEATURE: rng.normal(size=40)})
        for sequence in ("ADC", "T2")
        for timepoint in ("planning", "mid")
    )
    study = reliomics.import_features(rows, tmp_path / "study", delta=True, baseline="planning")
    model = reliomics.classify(study, tmp_path / "model", target="grade", folds=2, rounds=1, permutations=1, jobs=1)
    rows = rows.assign(sequence=rows["sequence"].str.lower())[:-1].sample(frac=1, random_state=0)

    result = reliomics.validate(model, rows, tmp_path / "validation", baseline="planning")

    classifier, is_complete = model.profile.classifier, study.lesions["patient_id"] != "39"
    expected = classifier.predict_scores(study.given, study.lesions["volume_mm3"].to_numpy())[:, 1]
    np.testing.assert_allclose(result.predictions["probability"][is_complete], expected[is_complete])
    assert any(text.startswith("For 1 of the 40 lesions, missing values") for text in result.metrics["warnings"])


@pytest.mark.parametrize(
    ("values", "training_range"), [([2020, 2023], (2008, 2015)), ([18, 30], (40, 85)), ([0, 0], (0, 1)), ([], (1, 2))]
)
def test_another_population_is_not_taken_for_another_unit(values, training_range):
    assert reject_other_unit("x", pd.Series(values, dtype=float), training_range) is None
