import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.profiles.profile import ProfileSettings, load_profile
from reliomics.reliability.analysis import analyse_reliability
from reliomics.reliability.table import compute_reliability_table
from tests.support.cli import run_command
from tests.support.synthetic_studies import write_synthetic_study

RELIABLE, NOISY, VOLUME, PROXY, GRID_SENSITIVE, CONSTANT = FEATURE_NAMES = [
    f"original_firstorder_{name}" for name in ("Mean", "Minimum", "Energy", "TotalEnergy", "Variance", "Maximum")
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Features whose reliability is known by construction."""
    rng, (lesion_count, outline_count) = np.random.default_rng(0), (120, 12)
    volumes = np.exp(rng.normal(8, 1, (lesion_count, 1)) + rng.normal(0, 0.01, (lesion_count, outline_count)))

    def simulate_feature(within_sd):
        return rng.normal(size=(lesion_count, 1)) + rng.normal(0, within_sd, (lesion_count, outline_count))

    proxy = np.log(volumes) + rng.normal(0, 0.03, (lesion_count, outline_count))
    values = np.stack(
        [
            simulate_feature(0.03),
            simulate_feature(1),
            volumes,
            proxy,
            simulate_feature(0.03),
            np.ones((lesion_count, outline_count)),
        ],
        axis=2,
    )
    shifted = np.repeat(values[:, :1], 4, axis=1)
    shifted[..., 4] += rng.normal(size=(lesion_count, 4))
    return write_synthetic_study(
        tmp_path_factory.mktemp("studies") / "synthetic", values, FEATURE_NAMES, volumes, shifted=shifted
    )


@pytest.fixture(scope="module")
def table(study):
    return compute_reliability_table(study)


def test_every_icc_form_recovers_true_value(table):
    for name, true_icc in ((RELIABLE, 1 / (1 + 0.03**2)), (NOISY, 0.5)):
        for column in ("icc", "icc_agreement", "icc_consistency"):
            assert table.at[name, f"{column}_low"] < table.at[name, column] < table.at[name, f"{column}_high"]
            assert 1 - table.at[name, column] == pytest.approx(1 - true_icc, rel=0.3)
    assert table["group"].tolist() == ["high", "low", "high", "high", "high", "undefined"]
    assert not table.at[CONSTANT, "reliable"]


def test_volume_adjustment_lowers_only_size_dependent_iccs(table):
    adjusted = table["icc_volume_adjusted"]
    assert adjusted[RELIABLE] > 0.99
    assert adjusted[VOLUME] == 0
    assert adjusted[PROXY] < 0.1
    assert np.isnan(adjusted[CONSTANT])
    assert table.loc[[VOLUME, PROXY], "volume_correlation"].min() > 0.99


def test_grid_sensitive_feature_has_low_shift_icc(table):
    assert table.at[GRID_SENSITIVE, "icc_shift"] < 0.7 < 0.999 < table.at[RELIABLE, "icc_shift"]


def test_result_is_independent_of_lesion_cache(study, table, monkeypatch):
    monkeypatch.setattr("reliomics.reliability.table._MAX_CACHE_BYTES", 0)
    pd.testing.assert_frame_equal(compute_reliability_table(study), table)


def test_study_subset_has_iccs_of_its_lesions(study):
    ids = study.lesions["lesion_id"][::-2].tolist()
    assert study.select_lesions(ids).moments.icc() == pytest.approx(study.moments[::-2].icc(), nan_ok=True)
    with pytest.raises(InputError, match="at least 3"):
        compute_reliability_table(study.select_lesions(ids[:2]))


def test_command_combines_sources_and_saves_profile(study, tmp_path):
    published = tmp_path / "paper.csv"
    published.write_text(
        f"Feature;<b>A;B;Remarks;C\n{RELIABLE};0,995;0,5;checked\n{VOLUME};0,999;0,999\n{PROXY};0,2;0,3\n{NOISY};1;1\n"
    )
    (tmp_path / "mr.csv").write_text(f"feature,reliable\n{RELIABLE},yes\n{VOLUME},FALSE\n{NOISY},1\n")

    def compute_whitelist(source, rule):
        analysis = analyse_reliability([str(study.directory), source], rule=rule, resample_count=50)
        return analysis.table.query("reliable").index.tolist()

    assert compute_whitelist(str(published), "median") == [RELIABLE, NOISY, VOLUME]
    assert compute_whitelist(str(published), "all") == [VOLUME]
    assert compute_whitelist(f"{published}:<b>a", "all") == [RELIABLE, VOLUME]

    options = ("--compare", published, "--require", tmp_path / "mr.csv", "--save-profile", tmp_path / "profile")
    assert run_command("reliability", study.directory, *options) == 0
    output = study.directory / "reliability"
    assert pd.read_csv(output / "whitelist.csv")["feature"].tolist() == [RELIABLE]
    assert pd.read_csv(output / "comparison.csv")["high_both"].tolist() == [2, 1]
    assert pd.read_csv(output / "classes.csv").iloc[0][["name", "features", "high"]].tolist() == ["firstorder", 6, 4]
    assert load_profile(tmp_path / "profile").reliability.query("reliable").index.tolist() == [RELIABLE]
    html = (output / "report.html").read_text()
    assert "1 of 6 features" in html
    assert "&lt;b&gt;A" in html


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"feature,icc\n{RELIABLE},99\n", "must be an ICC"),
        (f"feature,icc\n{RELIABLE},1\n{RELIABLE},0\n", "listed twice"),
        ("feature,icc\nglcm.contrast,1\n", "shares no feature"),
    ],
)
def test_invalid_icc_table_is_rejected(study, tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        analyse_reliability([str(study.directory), str(tmp_path / "t.csv")], resample_count=50)


def test_published_table_reproduces_published_groups(real_data, tmp_path):
    assert run_command("reliability", real_data / "published" / "reliability.csv", "-o", tmp_path) == 0
    groups = pd.read_csv(tmp_path / "reliability.csv")["group"].value_counts()
    assert (groups["high"], groups["low"], groups.sum()) == (77, 25, 439)


@pytest.mark.parametrize(
    ("sampler", "expected_icc"), [("geometric", 0.75), ("readers", 2 / 3), ("erode-dilate", 2 / 3)]
)
def test_only_sampled_outlines_are_corrected_and_sites_are_separated(tmp_path, sampler, expected_icc):
    rng, sites = np.random.default_rng(0), np.arange(300) % 2
    values = rng.normal(size=(300, 1, 1)) + 10 * sites[:, None, None] + np.zeros((300, 21, 1))
    values[:, 1:] += rng.normal(0, np.sqrt(0.5), (300, 20, 1))
    settings = ProfileSettings(name="test", sampler=sampler, features={"featureClass": {"firstorder": ["Mean"]}})
    table = pd.DataFrame({"Centre": np.where(sites, "A", "B")})
    study = write_synthetic_study(
        tmp_path / "s", values, [RELIABLE], rng.lognormal(8, 1, 300), table, settings=settings
    )

    def compute_row(*options):
        assert run_command("reliability", study.directory, "--resamples", 50, *options) == 0
        return pd.read_csv(study.directory / "reliability/reliability.csv").iloc[0]

    assert compute_row()["icc"] == pytest.approx(expected_icc, abs=0.035)
    if sampler == "geometric":
        assert "within Centre" in (study.directory / "reliability/report.html").read_text()
        assert compute_row("--site", "none")["icc"] > 0.98
        assert compute_row("--where", "centre=a")["lesions"] == 150
