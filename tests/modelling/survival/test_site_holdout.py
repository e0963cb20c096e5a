"""Leave-one-site-out validation against training on one site and scoring the other."""

import pytest
from sksurv.metrics import concordance_index_censored

from tests.support.survival_studies import train_fast, write_survival_study


def test_held_out_site_is_scored_by_a_model_of_the_other_site(tmp_path):
    study = write_survival_study(tmp_path, 80, edit=lambda table: table.assign(site=table["scanner"]))
    held_out = train_fast(study, fold_count=2).to_metrics()["leave_one_site_out"]
    signature = train_fast(study, fold_count=2, where=["site=B"]).profile.signature
    lesions = study.lesions[in_site := (study.lesions["site"] == "A").to_numpy()]
    scores = signature.predict_scores(study.given[in_site], lesions["volume_mm3"].to_numpy())
    expected = concordance_index_censored(lesions["event"] == "1", lesions["time_days"].astype(float), scores)[0]
    assert [(site["cohort"], site["n"]) for site in held_out] == [("A", 40), ("B", 40)]
    assert held_out[0]["c_index"]["value"] == pytest.approx(expected)
