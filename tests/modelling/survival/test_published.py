import json

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored

from reliomics import InputError
from reliomics.modelling.survival.published import read_signature_table
from reliomics.predictors.risk import predict_risk
from reliomics.profiles.profile import load_profile
from tests.support.cli import run_command
from tests.support.survival_studies import SIGNAL, VOLUME_PROXY, write_survival_study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_survival_study(tmp_path_factory.mktemp("published") / "study", 120)


def test_published_coefficients_are_validated_and_become_a_profile(study, tmp_path):
    path, output = tmp_path / "paper.csv", tmp_path / "out"
    path.write_text(f"Feature;Beta;Mean;SD;Transform\n{SIGNAL};5,4;0,5;2;\n{VOLUME_PROXY};0,9;;;log\nAge;0,09;;;\n")
    options = ("--cutoff", 10, "--recalibrate", tmp_path / "profile")
    assert run_command("validate", path, study.directory, "-o", output, *options) == 0
    features, ages = study.given, study.lesions["age"].to_numpy(float)
    expected = (5.4 * (features[SIGNAL] - 0.5) / 2 + 0.9 * np.log(features[VOLUME_PROXY]) + 0.09 * ages).to_numpy()
    table, metrics = pd.read_csv(output / "predictions.csv"), json.loads((output / "metrics.json").read_text())
    assert table["risk_score"].tolist() == pytest.approx(expected - expected.mean(), abs=1e-6)
    assert ((table["risk_group"] == "high") == (expected > 10)).all()
    assert metrics["c_index"] == pytest.approx(
        concordance_index_censored(table["event"] == 1, table["time_days"], expected)[0]
    )
    assert metrics["calibration"] == []
    assert "Calibration is poor: the calibration slope" in metrics["verdict"]  # The coefficients are thrice the truth.

    signature = load_profile(tmp_path / "profile").signature
    risk = predict_risk(signature, features[:1], study.lesions["volume_mm3"][:1], {"age": ages[0]})
    assert risk.score == pytest.approx(table["risk_score"][0])
    assert signature.baselines[""].slope == pytest.approx(1 / 3, abs=0.1)
    assert risk.survival[1].low < risk.survival[1].value < risk.survival[1].high


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("original_firstorder_Meen,1", "original_firstorder_Mean"),
        (f"{SIGNAL},1\n{SIGNAL},2", "must be listed once"),
        (f"{SIGNAL},1\n{VOLUME_PROXY},", "needs a coefficient"),
        (f"{SIGNAL},0", "no non-zero coefficient"),
    ],
)
def test_invalid_table_is_rejected(study, tmp_path, capsys, rows, message):
    (tmp_path / "paper.csv").write_text(f"feature,coefficient\n{rows}\n")
    assert run_command("validate", tmp_path / "paper.csv", study.directory, "-o", tmp_path / "out") == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_note_on_the_patients_is_logged_once(study, tmp_path, capsys):
    (path := tmp_path / "paper.csv").write_text(f"feature,coefficient\n{SIGNAL},1\n")
    assert run_command("validate", path, study.directory, "-o", tmp_path / "out", "--where", "age>50") == 0
    assert capsys.readouterr().err.count("Only rows with age") == 1


def test_spelled_out_headers_are_read(tmp_path):
    (path := tmp_path / "paper.csv").write_text("Feature,Beta,Std. error,Average,Std. Dev.\nage,0.5,0.1,60,8\n")
    assert read_signature_table(path).loc["age"].tolist() == [0.5, 60, 8, "none"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("feature,beta,mean,Training SD\nage,0.5,60,8", "'Training SD' would be ignored"),
        ("feature,beta,mean,sd\nage,0.5,60,n/a", "'age' needs both a mean and an sd"),
        ("feature,beta\nage,0.5\n,0.2", "line 3: no feature name"),
    ],
)
def test_table_that_would_be_read_in_part_is_rejected(tmp_path, text, message):
    (path := tmp_path / "paper.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_signature_table(path)
