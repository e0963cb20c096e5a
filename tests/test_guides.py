"""Runs the examples in the docs on generated data, and checks their results against the pages and the known truth.

The tutorial runs once, and its outputs are the inputs of the other pages. A `text` block that follows an example is
that example's expected output. The examples in pacs.md and container.md need DICOM peers, and run in tests/app/pacs.
"""

import doctest
import io
import json
import re
import shutil
from contextlib import ExitStack, chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
import typer.main
import yaml
from distributed import LocalCluster
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored

import reliomics
from reliomics.app.cli import cli
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.cohort.roles import ROLE_HEADERS
from reliomics.features import FeatureSettings
from reliomics.modelling.survival.recipe import BUILT_IN_RECIPES, load_recipe
from reliomics.phantom import lung_phantom, write_brain_cohort, write_dicom
from reliomics.profiles.profile import ProfileSettings, load_profile
from reliomics.profiles.selection_rules import SelectionRule
from reliomics.reliability.preprocessing.config import PipelinesConfig
from tests.support.cli import run_command
from tests.support.dicom_builders import make_seg, make_series, write_datasets
from tests.support.documentation import PAGES, ROOT, find_code_blocks, find_code_spans, parse_commands, parse_tables

DOCS = ROOT / "docs"
SINGLE_PROCESS_OPTIONS = {("extract",): ["--jobs", "1"], ("validate",): ["--jobs", "1"]}
"""These do not change any result, and avoid the start-up time of worker processes."""
FAST_OPTIONS = {
    ("run",): ["--outlines", "4"],
    ("extract",): ["--outlines", "4", "--jobs", "1"],
    ("validate",): ["--outlines", "4", "--jobs", "1"],
    ("train",): ["--rounds", "1", "--permutations", "2"],
    ("classify",): ["--rounds", "1", "--permutations", "2", "--jobs", "1"],
    ("compare-preprocessing",): ["--spacing-mm", "5", "--sequence", "flair", "--region", "core=1+4", "--jobs", "1"],
    ("sampler", "train"): ["--steps", "2"],
    ("sampler", "evaluate"): ["--outlines", "4", "--no-volumes"],
}
COMMANDS_BY_GUIDE = {
    "case.md": ["run"],
    "classification.md": ["classify"],
    "cohort.md": ["extract", "reliability"],
    "import.md": ["import"],
    "mr-preprocessing.md": ["compare-preprocessing"],
    "sequences.md": ["extract"],
    "signatures.md": ["train"],
}
"""The commands that each guide's tables of options describe."""
PAGES_WITH_OWN_TESTS = {
    *COMMANDS_BY_GUIDE,
    *("feature-maps.md", "manuscript.md", "pyradiomics.md", "python-api.md", "recipes.md", "regions.md"),
    *("tutorial.md", "validation.md", "README.md", "features.md", "inputs.md", "samplers.md", "study-format.md"),
    *("container.md", "pacs.md"),  # tests/app/pacs
    "extending.md",  # tests/test_extending.py
    "networks.md",  # tests/segmentation and tests/features/deep, with generated networks
}
OTHER_PAGES = [
    page
    for page in PAGES
    if str(page.relative_to(ROOT)).removeprefix("docs/") not in PAGES_WITH_OWN_TESTS
    and any(language in ("python", "yaml") or parse_commands(code) for language, code in find_code_blocks(page))
]
MEAN = "original_firstorder_Mean"


def execute_command(arguments, extra_options):
    """Run a documented command in this process, with a local cluster in place of any Dask scheduler."""
    options = extra_options.get(tuple(arguments[:1])) or extra_options.get(tuple(arguments[:2]), [])
    with ExitStack() as stack:
        if "--scheduler" in arguments:
            cluster = LocalCluster(1, threads_per_worker=1, processes=False, dashboard_address=None)
            options = [*options, "--scheduler", stack.enter_context(cluster).scheduler_address]
        assert run_command(*arguments, *options) == 0, arguments
    if "-o" in arguments:
        assert any(Path(arguments[arguments.index("-o") + 1]).iterdir()), arguments


def run_page(page, extra_options=FAST_OPTIONS, **variables):
    """Run or validate each code block of `page` in order, and return the variables of its Python examples."""
    output = ""
    for language, code in find_code_blocks(page):
        if language == "text" and output:
            assert doctest.OutputChecker().check_output(code, output, doctest.ELLIPSIS), f"{page.name}: got {output}"
        with redirect_stdout(io.StringIO()) as stdout:
            if language == "python":
                exec(code, variables)
            elif language == "yaml":
                validate_settings(code)
            for arguments in parse_commands(code):
                execute_command(arguments, extra_options)
        output = stdout.getvalue()
    return variables


def validate_settings(code):
    """Validate a YAML example as the kind of settings file that its keys indicate."""
    values, path = yaml.safe_load(code), Path("example.yaml")
    path.write_text(code)
    if "pipelines" in values:
        PipelinesConfig.from_yaml(path)
    elif "setting" in values:
        FeatureSettings.load(path)
    elif "selection_rules" in values:
        for rule in values["selection_rules"].values():
            SelectionRule.parse(rule, path)
    else:
        ProfileSettings.parse({"name": "example", "features": {}} | values, path)


def read_code_block(page_name, language):
    """Return the first code block in `language` of a page."""
    return next(code for block_language, code in find_code_blocks(DOCS / page_name) if block_language == language)


def read_metrics(directory):
    return json.loads(Path(directory, "metrics.json").read_text())


def assert_documented_files_exist(page_name, directory, **placeholders):
    """Assert that `directory` has each file in the page's table of files, with the columns or keys that it lists."""
    rows = parse_tables(DOCS / page_name, "File")
    assert rows
    for row in rows:
        text = row["Content"]
        for placeholder, value in placeholders.items():
            text = text.replace(placeholder, value)
        for pattern in find_code_spans(row["File"]):
            path = next(Path(directory).glob(pattern), None)
            assert path, f"{page_name}: {directory} has no {pattern}"
            if (field_names := set(find_code_spans(text))) and path.suffix in (".csv", ".json"):
                fields = json.loads(path.read_text()) if path.suffix == ".json" else pd.read_csv(path, nrows=0)
                assert field_names - set(fields) == set(), path


def compute_true_density_hu(lesions):
    """Invert the relation between Ki-67 and tumour density in `write_lung_cohort`."""
    return 35 + 60 * np.log(lesions["ki67"].astype(float) / 20) / np.log(2.5)


def compute_true_log_hazard(lesions):
    """Return the log hazard that `write_lung_cohort` gives each of `lesions`, up to a constant."""
    return np.log(lesions["volume_mm3"]) / (3 * np.log(1.8)) + 1.8 * compute_true_density_hu(lesions) / 60


def assert_c_index_matches_predictions(directory):
    predictions = pd.read_csv(Path(directory, "predictions.csv"))
    expected = concordance_index_censored(predictions.event == 1, predictions.time_days, predictions.risk_score)[0]
    assert read_metrics(directory)["c_index"] == pytest.approx(expected, abs=0.005)


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    """A directory in which the tutorial has been followed."""
    with chdir(directory := tmp_path_factory.mktemp("tutorial")):
        run_page(DOCS / "tutorial.md", SINGLE_PROCESS_OPTIONS)
    return directory


@pytest.fixture(scope="module")
def phantom():
    """The image and mask of the single-lesion examples, whose tumour has a density of 35 HU."""
    return lung_phantom(np.random.default_rng(0), 20, spacing_mm=(1.5, 1.5, 3))


@pytest.fixture(scope="module")
def inputs_directory(tutorial_directory, phantom, tmp_path_factory):
    """The tutorial's files, and every other input that the docs assume a user has."""
    directory = shutil.copytree(tutorial_directory, tmp_path_factory.mktemp("guides") / "inputs")
    with chdir(directory):
        for name in ("results", "validation"):
            shutil.move(name, f"tutorial-{name}")
        for source, name, row_count in (
            ("patients/cohort.csv", "cohort.csv", 6),
            ("patients/readers.csv", "readers.csv", 18),
            ("new-patients/cohort.csv", "new-cohort.csv", 16),
        ):
            table, prefix = pd.read_csv(source)[:row_count], f"{Path(source).parent}/"
            table.assign(image=prefix + table["image"], mask=prefix + table["mask"]).to_csv(name, index=False)

        image, mask = phantom
        for name, volume in {"image.nrrd": image, "mask.nrrd": mask, "ct.nii.gz": image, "labels.nii.gz": mask}.items():
            sitk.WriteImage(volume, name)
        write_dicom(image, mask, Path("DICOM_DIRECTORY"))
        ct = make_series(image)
        write_datasets(directory / "dicom", *ct, make_seg(ct, {"GTV-1": mask}))
        shutil.make_archive("study", "zip", "dicom")
        Path("outcomes.csv").write_text(f"patient_id,time_days,event\n{ct[0].PatientID},400,1\n")
        Path("params.yaml").write_text("setting: {binWidth: 25}\nfeatureClass: {firstorder: [], glcm: [Contrast]}\n")
        write_brain_cohort(np.random.default_rng(0), 3, Path("brain"), voxel_mm=5)
    return directory


@pytest.fixture
def user_directory(inputs_directory, tmp_path, monkeypatch):
    """Change to a copy of `inputs_directory`."""
    monkeypatch.chdir(shutil.copytree(inputs_directory, tmp_path / "inputs"))


@pytest.fixture(scope="module")
def volume_mm3(phantom):
    return np.count_nonzero(sitk.GetArrayViewFromImage(phantom[1])) * np.prod(phantom[1].GetSpacing())


def test_tutorial_recovers_the_simulated_hazard(tutorial_directory, monkeypatch):
    monkeypatch.chdir(tutorial_directory)
    named_paths = [
        span for span in find_code_spans((DOCS / "tutorial.md").read_text()) if re.fullmatch(r"\S+/\S+", span)
    ]
    assert len(named_paths) >= 5
    assert [path for path in named_paths if not any(Path().glob(path))] == []
    # Sixty patients are too few for the interval of the gain to exclude 0.
    assert read_metrics("my-lung")["gain_over_volume"] > 0.05

    predictions = pd.read_csv("validation/predictions.csv").merge(
        pd.read_csv("new-patients/cohort.csv")[["patient_id", "ki67"]]
    )
    assert len(predictions) == 30
    assert predictions.risk_score.corr(compute_true_log_hazard(predictions)) > 0.8
    assert_c_index_matches_predictions("validation")
    assert_documented_files_exist("validation.md", "validation")

    (report,) = pd.read_csv("results/report.csv").itertuples()
    assert report.risk_low < report.risk_score < report.risk_high
    assert 0 < report.survival_2y_low < report.survival_2y < report.survival_2y_high < 1


@pytest.mark.usefixtures("user_directory")
class TestGuides:
    def test_case_guide_reports_the_phantom_with_the_requested_profile(self):
        run_page(DOCS / "case.md")
        (report,) = pd.read_csv("results/report.csv").itertuples()
        assert (report.profile, report.status) == ("lung-ct-paper", "ok")
        assert report.volume_mm3 == pytest.approx(np.pi / 6 * 36**3, rel=0.15)
        assert np.isnan(report.survival_2y)
        series_directory = Path("results", report.series_uid)
        assert {"report.html", "report.pdf", "report.dcm", "sr.dcm"} <= {p.name for p in series_directory.iterdir()}

    def test_cohort_guide_measures_the_true_density_and_whitelists_by_icc(self, volume_mm3):
        iccs = load_profile("lung-ct-paper").reliability["icc"]
        pd.DataFrame({"NSCLC": iccs, "LIDC": iccs}).to_csv("published.csv")
        Path("settings.yaml").write_text(yaml.safe_dump(load_profile("lung-ct").settings.model_dump(mode="json")))
        run_page(DOCS / "cohort.md")

        study = reliomics.Study.open("study")
        # Partial volume with the lung lowers the measured density, most of all in small tumours.
        medians_hu = study.given["original_firstorder_Median"]
        assert np.corrcoef(medians_hu, compute_true_density_hu(study.lesions))[0, 1] > 0.8
        (lesion,) = reliomics.Study.open("dicom-study").lesions.itertuples()
        assert (lesion.volume_mm3, lesion.time_days) == (pytest.approx(volume_mm3), "400")

        assert_documented_files_exist("cohort.md", "study/reliability")
        table = pd.read_csv("study/reliability/reliability.csv", index_col="feature")
        rows = [row for row in parse_tables(DOCS / "cohort.md", "Column") if "Meaning" in row]
        assert {name for row in rows for name in find_code_spans(row["Column"])} - set(table) == set()
        assert set(pd.read_csv("study/reliability/whitelist.csv").feature) == set(table.index[table.icc >= 0.99])
        assert Path("combined/comparison.csv").is_file()
        assert load_profile("my-profile").signature is None
        whitelist = load_profile("whitelisted").reliability.query("reliable").index
        assert set(whitelist) == set(iccs.index[iccs >= 0.9])

    def test_import_guide_trains_on_the_table_and_validates_on_another(self):
        study = reliomics.Study.open("study")
        features = study.given.filter(like="original_").reset_index(drop=True)
        table = study.lesions[["patient_id", "time_days", "event"]].join(features)
        table["tumour_mm3"] = study.lesions["volume_mm3"]
        table[:40].to_csv("features.csv", index=False)
        table[40:].to_csv("new-features.csv", index=False)
        run_page(DOCS / "import.md")

        imported = reliomics.Study.open("imported")
        assert imported.given.to_numpy() == pytest.approx(features[:40].to_numpy())
        assert list(imported.lesions.volume_mm3) == pytest.approx(list(table.tumour_mm3[:40]))
        assert (read_metrics("my-model")["n"], read_metrics("validation")["n"]) == (40, 20)
        assert_c_index_matches_predictions("validation")

    def test_sequences_guide_applies_each_sequence_its_own_settings(self):
        table = pd.read_csv("brain/cohort.csv", index_col="patient_id").map("brain/{}".format)
        table = table.assign(T2=table["t1ce"], ADC=table["flair"], roi="all").reset_index()
        table.melt(["patient_id", "mask", "roi"], ["T2", "ADC"], "sequence", "image").to_csv(
            "sequences.csv", index=False
        )
        run_page(DOCS / "sequences.md")

        features = reliomics.Study.open("mr-study").given
        assert list(features.filter(like="_glcm_").filter(like="ADC.")) == ["ADC.original_glcm_Contrast"]
        assert features.filter(like="T2.original_glcm_").shape[1] > 20
        expected_means = [
            sitk.GetArrayFromImage(sitk.ReadImage(row.ADC))[sitk.GetArrayFromImage(sitk.ReadImage(row.mask)) > 0].mean()
            for row in table.sort_values("patient_id").itertuples()
        ]
        assert list(features[f"ADC.{MEAN}"]) == pytest.approx(expected_means, rel=1e-5)

    def test_signatures_guide_writes_a_profile_that_predicts_survival(self):
        run_page(DOCS / "signatures.md")
        assert_documented_files_exist("signatures.md", "my-model")
        metrics, cohort = read_metrics("my-model"), pd.read_csv("patients/cohort.csv")
        assert (metrics["n"], metrics["events"]) == (60, cohort.event.sum())
        assert metrics["c_index_low"] < metrics["c_index"] < metrics["c_index_high"]
        assert not any("PHANTOM" in path.read_text() for path in Path("my-model").iterdir())
        (report,) = pd.read_csv("results/report.csv").itertuples()
        assert 1 > report.survival_1y >= report.survival_2y >= report.survival_3y > 0

    def test_classification_guide_recovers_the_simulated_labels(self):
        run_page(DOCS / "classification.md")
        assert_documented_files_exist("classification.md", "grade-model", CLASS="high")
        cohort = pd.read_csv("patients/cohort.csv")
        predictions = pd.read_csv("grade-model/predictions.csv").merge(cohort, on="patient_id")
        assert list(predictions.label) == list(predictions.grade)
        assert roc_auc_score(predictions.grade == "high", predictions.score_high) > 0.9
        assert read_metrics("grade-model")["auroc"] > 0.9 > 0.7 > read_metrics("grade-model")["auroc_volume"]
        identifying_paths = [path for path in Path("grade-model").rglob("*.*") if "PHANTOM" in path.read_text()]
        assert identifying_paths == [Path("grade-model/predictions.csv")]

        metrics, held_out_count = read_metrics("ki67-model"), (cohort.scan_date >= "2022").sum()
        assert (metrics["n"], metrics["cross_validation"]["n"]) == (held_out_count, 60 - held_out_count)
        (report,) = pd.read_csv("results/report.csv").itertuples()
        assert report.predicted_class == ("high" if report.probability > report.probability_threshold else "low")

    def test_validation_guide_recalibrates_and_applies_published_coefficients(self):
        Path("coefficients.csv").write_text(read_code_block("validation.md", "csv"))
        run_page(DOCS / "validation.md")
        assert_c_index_matches_predictions("validation")
        shipped, recalibrated = (load_profile(name).signature for name in ("lung-ct", "lung-ct-local"))
        assert (recalibrated.terms, bool(recalibrated.baselines)) == (shipped.terms, True)
        assert not shipped.baselines

        study, predictions = reliomics.Study.open("new-study"), pd.read_csv("published-validation/predictions.csv")
        lesions = study.lesions.set_index("lesion_id").join(study.given).loc[predictions.lesion_id]
        scores = 0.6 * (lesions[MEAN] - 35) / 40 + 0.4 * (np.log(lesions.volume_mm3) - 9.5) / 1.1
        scores += 0.02 * lesions.age.astype(float)
        assert list(predictions.risk_score) == pytest.approx(list(scores - scores.mean()), abs=1e-4)
        assert list(predictions.risk_group) == list(np.where(scores > 1.3, "high", "low"))
        assert load_profile("published-model").signature.baselines

    def test_manuscript_guide_writes_the_documented_files(self):
        run_page(DOCS / "manuscript.md")
        assert_documented_files_exist("manuscript.md", "paper")
        methods = Path("paper/methods.md").read_text()
        assert "overall survival" in methods
        assert f"{read_metrics('my-model')['c_index']:.3f}" in methods
        checklists = [pd.read_csv(f"paper/checklists/{name}.csv") for name in ("clear", "metrics", "tripod-ai")]
        assert list(map(len, checklists)) == [58, 30, 52]
        statuses = {row["Status"].strip("`") for row in parse_tables(DOCS / "manuscript.md", "Status")}
        assert set(pd.concat(checklists).status) <= statuses

    def test_mr_preprocessing_guide_compares_four_pipelines_with_the_baseline(self):
        run_page(DOCS / "mr-preprocessing.md")
        assert_documented_files_exist("mr-preprocessing.md", "comparison")
        assert Path("comparison/whitelists/flair_core.csv").is_file()
        agreement = pd.read_csv("comparison/agreement.csv")
        assert (agreement.pipeline.nunique(), agreement.feature.nunique()) == (4, 1502)
        assert list(agreement.query("feature == 'original_shape_MeshVolume'").ccc) == pytest.approx([1] * 4)
        assert (agreement.query("feature == @MEAN").ccc < 1).all()

    def test_regions_guide_measures_lung_in_the_ring_and_tumour_in_the_habitat(self):
        settings = load_profile("generic-ct").settings.model_dump(mode="json")
        settings |= yaml.safe_load(read_code_block("regions.md", "yaml"))
        settings["features"] = yaml.safe_load(Path("params.yaml").read_text())
        Path("regions.yaml").write_text(yaml.safe_dump(settings))
        (lesion,) = reliomics.assess("dicom", "regions.yaml", outlines=2)
        values = lesion.features["value"]
        assert values[f"lung-ring.{MEAN}"] == pytest.approx(-840, abs=40)
        assert values[f"ring.{MEAN}"] < -600
        assert values[f"densest.{MEAN}"] > values[f"solid.{MEAN}"] > -300 > values[f"ground-glass.{MEAN}"]
        fractions = values[[f"{name}.original_region_Fraction" for name in ("solid", "ground-glass")]]
        assert fractions.sum() == pytest.approx(1)

    def test_feature_maps_guide_gives_one_map_from_dicom_files_and_python(self):
        Path("params.yaml").write_text(read_code_block("feature-maps.md", "yaml"))
        contrast = sitk.GetArrayFromImage(run_page(DOCS / "feature-maps.md")["contrast"])
        assert np.nanmax(contrast) > 0
        for directory in ("maps", "file-maps"):
            (path,) = Path(directory).glob("*/original_glcm_Contrast.nii.gz")
            assert sitk.GetArrayFromImage(sitk.ReadImage(path)) == pytest.approx(np.nan_to_num(contrast))
        (path,) = Path("maps").glob("*/dicom/original_glcm_Contrast.dcm")
        assert pydicom.dcmread(path).SOPClassUID == pydicom.uid.ParametricMapStorage

    def test_pyradiomics_guide_measures_the_voxels_of_the_mask(self, phantom):
        image, mask = map(sitk.GetArrayFromImage, phantom)
        features = run_page(DOCS / "pyradiomics.md")["features"]
        assert features[MEAN] == pytest.approx(image[mask > 0].mean())
        assert list(reliomics.Study.open("study").given) == list(features.index)

    def test_python_guide_prints_the_documented_output_and_recovers_the_grade(self):
        assert run_page(DOCS / "python-api.md")["aurocs"].mean() > 0.85

    def test_readme_reports_a_risk_for_a_lung_tumour(self, volume_mm3):
        run_page(ROOT / "README.md")
        (report,) = pd.read_csv("results/report.csv").itertuples()
        assert (report.profile, report.status, report.volume_mm3) == ("lung-ct", "ok", pytest.approx(volume_mm3))

    def test_features_page_returns_a_row_per_mask(self, phantom):
        variables = run_page(DOCS / "features.md", image=phantom[0], mask=phantom[1])
        expected_means = [sitk.GetArrayViewFromImage(phantom[0])[mask].mean() for mask in variables["masks"]]
        assert list(variables["table"][MEAN]) == pytest.approx(expected_means)

    def test_inputs_page_loads_the_lesion(self, volume_mm3):
        variables = run_page(DOCS / "inputs.md")
        assert variables["lesion"].volume_mm3 == pytest.approx(volume_mm3)

    def test_samplers_page_trains_samplers_that_extract_can_use(self, phantom):
        readers = pd.read_csv("readers.csv").assign(split=np.repeat(["train", "validation"], [12, 6]))
        readers.to_csv("readers.csv", index=False)
        readers.drop(columns="image").to_csv("masks.csv", index=False)
        variables = run_page(DOCS / "samplers.md", reliomics=reliomics, image=phantom[0], mask=phantom[1])
        assert variables["masks"].shape == (100, *phantom[1].GetSize()[::-1])
        assert Path("liver-sampler/weights.safetensors").is_file()
        assert Path("our-readers/sampler.json").is_file()
        assert "liver-sampler" in reliomics.Study.open("study").settings.sampler
        assert len(pd.read_csv("check/lesions.csv")) == 6

    def test_study_format_page_reads_the_same_values_with_and_without_reliomics(self):
        variables = run_page(DOCS / "study-format.md")
        outlines, study = variables["outlines"].set_index("lesion_id"), variables["study"]
        assert outlines.query("kind == 'given'")[MEAN].to_dict() == pytest.approx(study.given[MEAN].to_dict())
        assert (len(variables["lesions"]), (outlines.kind == "draw").sum()) == (60, 60 * 20)

    @pytest.mark.parametrize("page", OTHER_PAGES, ids=lambda page: page.name)
    def test_examples_of_other_pages_are_valid(self, page):
        run_page(page)


def test_recipe_reference_lists_the_recipes_and_the_defaults_of_a_file(tmp_path):
    rows = parse_tables(DOCS / "recipes.md", "`--recipe`")
    assert {name for row in rows for name in find_code_spans(row["`--recipe`"])} == set(BUILT_IN_RECIPES)
    (path := tmp_path / "recipe.yaml").write_text(read_code_block("recipes.md", "yaml"))
    documented, expected = (
        load_recipe(name).model_dump(exclude={"name", "description"}) for name in (str(path), "mrmr")
    )
    assert documented == expected


@pytest.mark.parametrize(("page_name", "command_names"), COMMANDS_BY_GUIDE.items(), ids=COMMANDS_BY_GUIDE)
def test_option_tables_match_the_command_line(page_name, command_names):
    commands = typer.main.get_command(cli).commands
    defaults = {
        flag: option.default for name in command_names for option in commands[name].params for flag in option.opts
    }
    rows = parse_tables(DOCS / page_name, "Option")
    assert rows
    for row in rows:
        for flag in re.findall(r"--[\w-]+", row["Option"]):
            assert flag in defaults
            if row.get("Default") and defaults[flag] is not None:
                assert yaml.safe_load(row["Default"].strip("`")) == defaults[flag], flag


def test_cohort_guide_lists_the_accepted_headers():
    rows = [row for row in parse_tables(DOCS / "cohort.md", "Column") if "Other accepted headers" in row]
    documented = {name for row in rows for name in find_code_spans(row["Column"] + " " + row["Other accepted headers"])}
    assert documented == {name for names in ROLE_HEADERS.values() for name in names} - {"label_channel"}


def test_service_reference_lists_every_setting_with_its_default():
    defaults = {
        key: row["Default"] for row in parse_tables(DOCS / "service.md", "Key") for key in find_code_spans(row["Key"])
    }
    assert defaults.keys() == ServiceSettings.model_fields.keys()
    for key, field in ServiceSettings.model_fields.items():
        if defaults[key] and isinstance(field.default, int | float | str):
            assert yaml.safe_load(defaults[key].strip("`")) == field.default, key
