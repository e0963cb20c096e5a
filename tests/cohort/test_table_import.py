"""`reliomics import`, and the analyses of an imported study."""

import numpy as np
import pandas as pd
import pytest

import reliomics
from reliomics import InputError
from reliomics.cohort.table_import import ImportOptions, import_table
from reliomics.reliability.table import compute_reliability_table
from tests.support.cli import run_command

MEAN, ENTROPY, VOLUME = "original_firstorder_Mean", "wavelet-LLH_glcm_JointEntropy", "original_shape_VoxelVolume"


def build_table(patient_count=60, seed=0):
    """Return features of which only `MEAN` predicts both the label and the survival."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=patient_count)
    columns = {
        "patient_id": [f"{seed}{number:03}" for number in range(patient_count)],
        "time_days": np.ceil(300 * rng.exponential(size=patient_count) * np.exp(-2 * signal)).clip(max=9000),
        "event": 1,
        "malignant": (signal + rng.normal(0, 0.3, patient_count) > 0).astype(int),
        "diagnostics_Mask-original_VoxelNum": 100,
        MEAN: signal,
        ENTROPY: rng.normal(size=patient_count),
    }
    return pd.DataFrame(columns)


def import_frame(table, directory, **options):
    table.to_csv(directory / "table.csv", index=False)
    return import_table(directory / "table.csv", directory / "study", ImportOptions(**options))


@pytest.mark.parametrize("file_name", ["table.csv", "table.csv.gz", "semicolons.csv", "table.xlsx", "table.parquet"])
def test_every_format_gives_the_same_study(tmp_path, file_name):
    table, path = build_table(8), tmp_path / file_name
    table.loc[2, ENTROPY] = np.nan
    if path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    elif path.suffix == ".parquet":
        table.set_index("patient_id").to_parquet(path)
    else:
        table.to_csv(path, index=False, **({"sep": ";", "decimal": ","} if "semicolons" in file_name else {}))

    assert run_command("import", path, "-o", tmp_path / "study") == 0

    study = reliomics.Study.open(tmp_path / "study")
    assert study.given.index.tolist() == table["patient_id"].tolist()
    np.testing.assert_allclose(study.given, table[[MEAN, ENTROPY]], rtol=1e-14)
    assert study.lesions["malignant"].tolist() == table["malignant"].astype(str).tolist()
    assert len(pd.read_parquet(tmp_path / "study" / "outlines")) == 8


def test_wildcard_never_selects_an_outcome(tmp_path):
    table = build_table().assign(
        Survival_months=3.5, age=60, histology="scc", size=2.5, **{"entropy_-1-10": 1, "entropy_1-10": 2}
    )

    study = import_frame(table, tmp_path, features=["*"])

    assert study.given.columns.tolist() == [MEAN, ENTROPY, "table_size", "entropy_-1-10", "entropy_1-10"]
    assert {"time_days", "event", "malignant", "Survival_months", "age"} <= set(study.lesions)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"features": ["T1_*"]}, "matches 'T1_"),
        ({MEAN: "1.5x"}, {}, "'1.5x' .line 2. is not a number"),
        ({}, {"volume": MEAN}, "omit --volume"),
        ({}, {"delta": True}, "differ in 'timepoint'"),
        ({"patient_id": "A", "reader": ["x", "y"] * 30}, {}, "same reader"),
    ],
)
def test_invalid_table_is_rejected(tmp_path, changes, options, message):
    with pytest.raises(InputError, match=message):
        import_frame(build_table().assign(**changes), tmp_path, **options)


def test_volume_is_used_only_in_its_own_units(tmp_path):
    table = build_table()

    assert import_frame(table.assign(**{VOLUME: 500.0}), tmp_path).lesions["volume_mm3"].eq(500).all()
    assert not import_frame(table.assign(**{VOLUME: table[ENTROPY]}), tmp_path).has_volume


def test_lesion_without_a_volume_is_listed_as_failed(tmp_path):
    study = import_frame(build_table(4).assign(mm3=[10, 0, None, 40]), tmp_path, volume="mm3")

    assert study.failures["lesion_id"].tolist() == ["0001", "0002"]


@pytest.mark.parametrize(("column", "labels"), [("reader", ("a", "b")), ("timepoint", ("test", "retest"))])
def test_replicates_give_the_textbook_icc_and_ccc(tmp_path, column, labels):
    first = build_table(20)
    second = first.assign(**{MEAN: first[MEAN] + np.random.default_rng(1).normal(0.3, 0.5, 20)})
    study = import_frame(
        pd.concat([second.assign(**{column: labels[1]}), first.assign(**{column: labels[0]})]), tmp_path
    )

    assert run_command("reliability", tmp_path / "study", "--resamples", 50) == 0

    row = pd.read_csv(tmp_path / "study" / "reliability" / "reliability.csv", index_col=0).loc[MEAN]
    x, y = first[MEAN].to_numpy(), second[MEAN].to_numpy()
    between, within = 2 * np.var((x + y) / 2, ddof=1), np.mean((x - y) ** 2) / 2
    assert study.given[MEAN].tolist() == x.tolist()
    assert row["icc"] == pytest.approx((between - within) / (between + within))
    if column == "timepoint":
        covariance = np.cov(x, y, bias=True)[0, 1]
        assert row["icc_retest"] == pytest.approx(row["icc"])
        assert row["ccc_retest"] == pytest.approx(2 * covariance / (x.var() + y.var() + (x.mean() - y.mean()) ** 2))


def test_intervals_depend_only_on_the_lesions_with_a_second_scan(tmp_path):
    first = build_table(120).assign(timepoint="test")
    second = first[:10].assign(timepoint="retest", **{MEAN: first[MEAN][:10] + np.tile([0.3, -0.2], 5)})
    full, paired = (
        compute_reliability_table(import_frame(pd.concat([table, second]), tmp_path)).loc[MEAN]
        for table in (first, first[:10])
    )
    assert full["retest_lesions"] == 10
    for name in ("icc", "icc_retest", "ccc_retest"):
        assert full[f"{name}_low"] < full[name] < full[f"{name}_high"]
        assert 1 - full[f"{name}_low"] == pytest.approx(1 - paired[f"{name}_low"], rel=0.4)


def test_interval_of_a_sequence_depends_only_on_the_patients_that_have_it(tmp_path):
    first = build_table(120).assign(reader="a")
    table = pd.concat([first, first.assign(reader="b", **{MEAN: first[MEAN] + np.tile([0.3, -0.2], 60)})])
    common, rare = table.assign(sequence="T1"), table[table.index < 8].assign(sequence="T2")
    joined = compute_reliability_table(import_frame(pd.concat([common, rare]), tmp_path)).loc[f"T2.{MEAN}"]
    alone = compute_reliability_table(import_frame(rare, tmp_path)).loc[MEAN]
    assert joined["icc"] == pytest.approx(alone["icc"])
    assert 1 - joined["icc_low"] >= 0.8 * (1 - alone["icc_low"])


def test_deltas_are_changes_from_a_baseline_that_is_never_replaced(tmp_path):
    rows = [
        ("A", "week 10", 9, 5),
        ("A", "week 2", 4, ""),
        ("A", "week 0", 1, ""),
        ("B", "week 0", 2, 1),
        ("B", "week 2", 1, 2),
        ("C", "week 2", 7, 3),
    ]
    table = pd.DataFrame(rows, columns=["patient_id", "timepoint", MEAN, "ecog"])

    study = import_frame(table, tmp_path, delta=True)

    assert study.given.columns.tolist() == [MEAN, f"delta-week-2.{MEAN}", f"delta-week-10.{MEAN}"]
    np.testing.assert_array_equal(study.given, [[1, 3, 8], [2, -1, np.nan]])
    assert study.lesions["ecog"].tolist() == ["", "1"]
    assert study.failures["lesion_id"].tolist() == ["C"]
    assert not study.has_replicates


def test_study_without_volume_or_replicates_is_modelled(tmp_path, capfd):
    study, options = reliomics.import_features(build_table(), tmp_path / "study"), {"rounds": 1, "permutations": 2}

    trained = reliomics.train(study, tmp_path / "profile", **options)
    validated = reliomics.validate(trained, build_table(seed=1), tmp_path / "validation")
    classified = reliomics.classify(study, tmp_path / "classifier", target="malignant", jobs=1, **options)

    assert min(trained.metrics["c_index"], validated.metrics["c_index"], classified.metrics["auroc"]) > 0.75
    assert validated.metrics["patients_in_training"] == 0
    assert run_command("reliability", study.directory) == 0
    for directory in (trained.directory, validated.directory, classified.directory, study.directory / "reliability"):
        page = (directory / "report.html").read_text()
        assert "The study has no volume" in page
        assert "one outline per lesion" in page
    assert run_command("run", "-i", tmp_path, "-o", tmp_path / "out", "--profile", trained.directory) == 2
    assert "trained on imported features" in capfd.readouterr().err


@pytest.mark.slow
def test_public_tables_have_their_stated_sizes(tmp_path, real_data):
    for row in pd.read_csv(real_data / "radmlbench" / "reference.csv").itertuples():
        path = real_data / "radmlbench" / f"{row.dataset}.csv.gz"
        study = import_table(path, tmp_path / row.dataset, ImportOptions(["*"]))
        assert study.given.shape == (row.nInstances, row.nFeatures)
