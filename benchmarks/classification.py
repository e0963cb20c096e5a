"""Reproduces docs/results/classification.md, and the timings of the forest and of subregions.

    python -m benchmarks.classification DATA_DIRECTORY [NAME]...

A NAME is one of radmlbench, prostate, icc-rejection, lidc, nsclc, forest-speed and regions-speed.

Studies and reports are written to build/classification.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import distance_transform_edt
from sklearn.ensemble import RandomForestClassifier

from benchmarks.lidc_cohort import write_lidc_cohort
from benchmarks.timing import measure_warm_time, time_command
from reliomics.app.console import EXIT_PARTIAL_FAILURE
from reliomics.features.subregions import Subregion, measure_subregions
from reliomics.imaging.files import load_files
from reliomics.modelling.classification.ensemble import MIN_LEAF_SIZE, fit_forest
from reliomics.modelling.classification.learners import TREE_COUNT, encode_classes
from reliomics.pipeline import measurement
from reliomics.profiles.profile import load_profile

BUILD_DIRECTORY = Path("build/classification")
MALIGNANCY_OPTIONS = ("--target", "malignancy", "--cut", "3", "--where", "malignancy!=3")
HISTOLOGY_OPTIONS = ("--target", "histology", "--where", "histology=adenocarcinoma,squamous cell carcinoma")
SUBREGIONS = {
    "ring": Subregion(ring_mm=(0, 5)),
    "solid": Subregion(intensity=(-300, None)),
    "faint": Subregion(intensity=(None, -300)),
}


def extract_study(cohort: Path, name: str, *options: str) -> Path:
    """Extract `cohort` with `options` into the study `name` under `BUILD_DIRECTORY`, and return its path."""
    study = BUILD_DIRECTORY / name
    time_command("extract", cohort, "-o", study, *options, allowed_exit_codes=(0, EXIT_PARTIAL_FAILURE))
    return study


def classify_study(study: Path, name: str, *options: str) -> float:
    """Run `classify` with `options`, print its resource usage and metrics, and return its AUROC."""
    output_directory = BUILD_DIRECTORY / f"report-{name}"
    usage = time_command("classify", study, "-o", output_directory, *options)
    metrics = json.loads((output_directory / "metrics.json").read_text())
    print(f"\n{name} ({usage.seconds:.0f} s, {usage.peak_gb:.2f} GB): {metrics['verdict']}")
    print({key: round(value, 3) for key, value in metrics.items() if isinstance(value, float)}, flush=True)
    if sweep := metrics["by_icc_threshold"]:
        print(pd.DataFrame(sweep).round(3).to_string(index=False))
    if comparison := metrics["comparison"]:
        print(f"winner {comparison['winner']}, nested {comparison['auroc_nested']:.3f}")
    return float(metrics["auroc"])


def benchmark_radmlbench(data_directory: Path) -> None:
    """Classify each radMLBench table with the default settings."""
    aurocs = []
    for table in sorted((data_directory / "radmlbench").glob("*.csv.gz")):
        study = BUILD_DIRECTORY / table.name.removesuffix(".csv.gz")
        time_command("import", table, "-o", study, "--features", "*")
        aurocs.append(classify_study(study, study.name, "--target", "Target"))
    print(f"mean AUROC of {len(aurocs)} tables: {np.mean(aurocs):.3f}")


def benchmark_prostate(data_directory: Path) -> None:
    """Predict clinically significant prostate cancer from T2 and ADC, with the default settings."""
    study = extract_study(data_directory / "prostate" / "cohort.csv", "prostate")
    classify_study(study, "prostate", "--target", "significant")


def benchmark_icc_rejection(data_directory: Path) -> None:
    """Repeat the abstract's experiment: eroded and dilated outlines, 25 features by mRMR, and a random forest."""
    study = extract_study(data_directory / "prostate" / "cohort.csv", "prostate-eroded", "--sampler", "erode-dilate")
    options = ("--target", "significant", "--model", "forest", "--features", "25", "--min-icc", "0.7")
    classify_study(study, "icc-rejection", *options)


def benchmark_lidc(data_directory: Path) -> None:
    """Predict the radiologists' malignancy rating of LIDC nodules."""
    study = extract_study(
        write_lidc_cohort(data_directory, BUILD_DIRECTORY / "lidc-cohort"), "lidc", "--profile", "lung-nodule-ct"
    )
    classify_study(study, "lidc", *MALIGNANCY_OPTIONS, "--compare")
    classify_study(study, "lidc-test", *MALIGNANCY_OPTIONS, "--hold-out", "split=test")


def benchmark_nsclc(data_directory: Path) -> None:
    """Predict the histology of NSCLC tumours."""
    study = extract_study(data_directory / "nsclc" / "cohort.csv", "nsclc", "--profile", "lung-ct-paper")
    classify_study(study, "nsclc", *HISTOLOGY_OPTIONS, "--compare")
    classify_study(study, "nsclc-across-sites", *HISTOLOGY_OPTIONS, "--across-sites")
    classify_study(study, "nsclc-held-out", *HISTOLOGY_OPTIONS, "--hold-out", "site=Radiogenomics")


def benchmark_forest(_: Path) -> None:
    """Time the fit of our random forest and of scikit-learn's."""
    for lesion_count in (150, 1500):
        values = np.random.default_rng(0).normal(size=(lesion_count, 27))
        features, labels = values[:, 1:], (values[:, 0] + values[:, 1] > 0).astype(int)
        seconds = measure_warm_time(partial(fit_forest, features, encode_classes(labels, 2), TREE_COUNT, 0))
        forest = RandomForestClassifier(TREE_COUNT, min_samples_leaf=MIN_LEAF_SIZE)
        sklearn_seconds = measure_warm_time(partial(forest.fit, features, labels))
        print(f"a forest on {lesion_count} lesions: {seconds:.3f} s, RandomForestClassifier {sklearn_seconds:.3f} s")


def benchmark_subregions(data_directory: Path) -> None:
    """Time 101 outlines in 3D on one thread, for a tumour of about median volume and one ten times as large."""
    base_settings = load_profile("generic-ct").settings
    settings = base_settings.model_copy(update={"subregions": SUBREGIONS})
    table = pd.read_csv(data_directory / "nsclc" / "cohort.csv", index_col="patient_id")
    for patient_id in ("P083", "P300"):
        image, mask = (data_directory / "nsclc" / table.loc[patient_id, column] for column in ("image", "mask"))
        lesion = load_files(image, mask, lesion_id=patient_id, modality="CT")
        region = measurement.preprocess_lesion(lesion, settings)
        masks = measurement.sample_region(region, settings, outlines=101, seed=0, device="cpu").masks
        base_seconds, subregion_seconds = (
            measure_warm_time(partial(region.compute_features, masks, variant, 1, "reliomics"))
            for variant in (base_settings, settings)
        )
        ring = {"ring": SUBREGIONS["ring"]}
        ring_seconds = measure_warm_time(
            partial(measure_subregions, ring, region.image, masks, (0, 0, 0), [], None, planar=False)
        )
        scipy_seconds = len(masks) * measure_warm_time(
            partial(distance_transform_edt, ~masks[0], region.image.GetSpacing()[::-1])
        )
        print(
            f"{lesion.volume_mm3:,.0f} mm3: features {base_seconds:.2f} s, "
            f"with three subregions {subregion_seconds:.2f} s; "
            f"the rings alone {ring_seconds:.3f} s, by a distance transform each {scipy_seconds:.2f} s"
        )


BENCHMARKS = {
    "radmlbench": benchmark_radmlbench,
    "prostate": benchmark_prostate,
    "icc-rejection": benchmark_icc_rejection,
    "lidc": benchmark_lidc,
    "nsclc": benchmark_nsclc,
    "forest-speed": benchmark_forest,
    "regions-speed": benchmark_subregions,
}

if __name__ == "__main__":
    for name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[name](Path(sys.argv[1]))
