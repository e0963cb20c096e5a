"""`--manuscript` of `train`, `validate` and `classify`, through their Python functions."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored

import reliomics
from reliomics.cohort.study import Study
from reliomics.modelling.dataset import FeatureDataset
from reliomics.modelling.survival.recipe import BUILT_IN_RECIPES, DEFAULT_RECIPE, PAPER_RECIPE, Recipe
from reliomics.reports.manuscript.recipe import describe_recipe
from tests.support.labelled_studies import FAST_CONFIG
from tests.support.survival_studies import write_survival_study


def add_clinical_columns(table):
    rows = np.arange(len(table))
    return table.rename(columns={"event": "recurrence"}).assign(
        time_days=table["time_days"].astype(str).mask(rows == 1, ""),
        stage=np.array(["IV", "II", "II", "I"])[rows % 4],
        weight=np.where(rows < 6, "", (60 + rows).astype(str)),
        mrn=7_000_000 + rows,
    )


@pytest.fixture(scope="module", autouse=True)
def reduce_resolution():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reliomics.reports.manuscript.figures.RASTER_DPI", 40)
        yield


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manuscript")
    study = write_survival_study(directory / "study", 60, edit=add_clinical_columns)
    options = {"event": "recurrence", "covariate": ["age", "stage"], "where": "mrn!=7000000", "site": "none"}
    reliomics.train(study, directory / "profile", manuscript=directory / "paper", rounds=1, permutations=1, **options)
    return directory


def read_statuses(directory, name):
    return pd.read_csv(directory / "checklists" / f"{name}.csv", dtype=str).set_index("item")["status"]


def test_flow_and_table_1_count_the_cohort(directory):
    flow = pd.read_csv(directory / "paper" / "participant-flow.csv")
    assert flow["patients"].tolist() == [60, 59, 58]
    cells = pd.read_csv(directory / "paper" / "table1.csv").set_index(["characteristic", "level"])["all"]
    assert cells["weight"].to_dict() == {
        "median (IQR)": "92.5 (79.2 to 106)",
        "range": "66 to 119",
        "missing": "4 (7%)",
    }
    assert cells["stage"].to_dict() == {"I": "15 (26%)", "II": "29 (50%)", "IV": "14 (24%)", "missing": "0 (0%)"}


def test_only_predictions_identify_patients(directory):
    paths = [path for path in (directory / "paper").rglob("*") if path.suffix in (".md", ".csv", ".yaml")]
    assert [path.name for path in paths if "P0-0" in path.read_text() or "mrn!=7" in path.read_text()] == [
        "predictions.csv"
    ]
    assert "mrn" not in (directory / "paper" / "table1.csv").read_text()


def test_predictions_reproduce_the_cross_validated_c_index(directory):
    predictions, pair_counts = pd.read_csv(directory / "paper" / "predictions.csv"), np.zeros(3)
    for _, fold in predictions.groupby("fold_round_1"):
        pair_counts += concordance_index_censored(fold["event"] == 1, fold["time_days"], fold["risk_score"])[1:4]
    metrics = pd.read_json(directory / "profile" / "metrics.json", typ="series")
    assert pair_counts @ [1, 0, 0.5] / pair_counts.sum() == pytest.approx(metrics["c_index"])


def test_every_figure_of_the_report_is_exported(directory):
    html = (directory / "profile" / "report.html").read_text()
    for suffix in ("svg", "pdf", "png"):
        assert len(list((directory / "paper" / "figures").glob(f"*.{suffix}"))) == html.count("<img") + 2
    assert "Freedom from recurrence by risk group" in html and "1 (reference)" in html


def test_methods_and_checklists_state_the_run(directory):
    methods = (directory / "paper" / "methods.md").read_text()
    for text in ("fixed bin width of 25", "5-fold", f"numpy {np.__version__}", "freedom from recurrence", "binWidth"):
        assert text in methods
    statuses = read_statuses(directory / "paper", "metrics")
    assert statuses[["4", "14", "22", "27"]].tolist() == ["not shown", "not shown", "shown", "not shown"]


@pytest.mark.parametrize(
    ("recipe", "expected_phrases", "absent_phrase"),
    [
        (DEFAULT_RECIPE, ["and a radiomic score", "marginal likelihood", "ICC over segmentations times"], "removed"),
        (BUILT_IN_RECIPES["forest"], ["random survival forest"], "ICC"),
        (PAPER_RECIPE, ["were radiomic features", "forward selection on the C-index, up to 3", "below 0.99"], "volume"),
        (Recipe(volume_normalised=True, keep=["*Mean"]), ["residual", "*Mean were exempt", "mRMR"], "normal scores"),
    ],
)
def test_methods_state_the_steps_of_the_recipe(directory, recipe, expected_phrases, absent_phrase):
    study = Study.open(directory / "study")
    text = " ".join(item.text for item in describe_recipe(recipe, FeatureDataset.from_study(study, study.lesions[:3])))
    assert [phrase for phrase in (*expected_phrases, absent_phrase) if phrase in text] == expected_phrases


def test_validation_on_training_patients_is_not_external_testing(directory, tmp_path):
    reliomics.validate(
        directory / "profile",
        directory / "study",
        tmp_path / "report",
        manuscript=tmp_path / "paper",
        event="recurrence",
    )
    assert read_statuses(tmp_path / "paper", "metrics")["27"] == "not shown"
    assert read_statuses(tmp_path / "paper", "tripod-ai")[["12c", "12g"]].tolist() == ["not applicable", "shown"]


def test_classifier_manuscripts(directory, tmp_path):
    study, options = directory / "study", {"target": "sex", "hold_out": "scanner=B", "jobs": 1} | FAST_CONFIG
    profile = reliomics.classify(study, tmp_path / "profile", manuscript=tmp_path / "paper", **options)
    table = pd.read_csv(tmp_path / "paper" / "table1.csv")
    assert table.loc[0, ["all", "set: test", "set: training"]].tolist() == ["60", "30", "30"]
    reliomics.validate(profile, study, tmp_path / "report", manuscript=tmp_path / "external", where="scanner=B")
    assert pd.read_csv(tmp_path / "external" / "participant-flow.csv")["patients"].tolist() == [60, 30]
    assert read_statuses(tmp_path / "external", "metrics")["27"] == "partly shown"


def test_directory_inside_a_profile_is_rejected(directory, tmp_path):
    for manuscript in (tmp_path / "profile", tmp_path / "profile" / "paper", directory / "profile" / "paper"):
        with pytest.raises(reliomics.InputError, match="must be outside the profile"):
            reliomics.train(directory / "study", tmp_path / "profile", manuscript=manuscript)
    assert not list(tmp_path.iterdir())


def test_edited_methods_are_not_replaced(directory, tmp_path):
    manuscript = shutil.copytree(directory / "paper", tmp_path / "paper")
    (manuscript / "methods.md").write_text("Edited.")
    with pytest.raises(reliomics.InputError, match=r"methods\.md was edited"):
        reliomics.train(directory / "study", tmp_path / "profile", manuscript=manuscript)
