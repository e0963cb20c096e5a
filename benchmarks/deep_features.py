"""The reliability, the predictive gain and the cost of the deep features of facebook/dinov2-small.

    python -m benchmarks.deep_features DATA_DIRECTORY

Each lesion is measured on its largest slice with the settings of lung-ct, at an input size of 112 pixels.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import QuantileTransformer
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from benchmarks.timing import measure_warm_time
from reliomics.features.deep.extraction import extract_deep_features
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import crop_image, make_image_like, resample_mask
from reliomics.pipeline.measurement import preprocess_lesion, sample_region
from reliomics.profiles.profile import ProfileSettings, load_profile
from reliomics.stats.icc import compute_one_way_icc

MODEL = "facebook/dinov2-small"
INPUT_SIZE = 112
NODULE_STRIDE = 2
RIDGE_PENALTY = 1000.0


def measure_masks(image: sitk.Image, masks: list[np.ndarray], settings: ProfileSettings) -> pd.DataFrame:
    """Return the features and the log volume of each mask. The first one is the given outline."""
    mask_images = [make_image_like(mask.astype(np.uint8), image) for mask in masks]
    region = preprocess_lesion(Lesion(image, mask_images[0], "lesion"), settings)
    others = [sitk.GetArrayFromImage(resample_mask(mask, region.mask))[region.box] > 0 for mask in mask_images[1:]]
    features = region.compute_features(np.array([region.given_mask, *others]), settings, 1, "reliomics")
    return features.assign(log_volume=[np.log(mask.sum() * np.prod(image.GetSpacing())) for mask in masks])


def compare_feature_sets(table: pd.DataFrame, patients: np.ndarray, predict: Callable, score: Callable) -> None:
    """Print each feature set's score in one 5-fold cross-validation by patient, with paired bootstrap intervals."""
    deep = [name for name in table if "_deep_" in name]
    handcrafted = [name for name in table if name not in deep]
    feature_sets = {
        "volume": ["log_volume"],
        "handcrafted": handcrafted,
        "deep": [*deep, "log_volume"],
        "both": handcrafted + deep,
    }
    predictions = {name: np.zeros(len(table)) for name in feature_sets}
    for training_rows, test_rows in GroupKFold(5, shuffle=True, random_state=0).split(table, groups=patients):
        scaler = QuantileTransformer(n_quantiles=100).set_output(transform="pandas").fit(table.iloc[training_rows])
        scaled = (scaler.transform(table).fillna(0.5) - 0.5) * np.sqrt(12)
        for name, columns in feature_sets.items():
            predictions[name][test_rows] = predict(scaled[columns].to_numpy(), training_rows, test_rows)
    rng, patient_rows = np.random.default_rng(0), [np.flatnonzero(patients == key) for key in np.unique(patients)]
    resamples = [np.arange(len(table))] + [
        np.concatenate([patient_rows[index] for index in rng.integers(len(patient_rows), size=len(patient_rows))])
        for _ in range(300)
    ]
    scores = {name: np.array([score(values, rows) for rows in resamples]) for name, values in predictions.items()}
    print({name: round(float(values[0]), 3) for name, values in scores.items()})
    for name, baseline in (("deep", "volume"), ("deep", "handcrafted"), ("both", "handcrafted")):
        gains = scores[name] - scores[baseline]
        print(f"{name} over {baseline}: {gains[0]:+.3f}", np.percentile(gains[1:], [2.5, 97.5]).round(3), flush=True)


def evaluate_lidc(data_directory: Path, settings: ProfileSettings) -> None:
    """Print the ICCs between the four readers, and the AUROCs for a mean malignancy above 3 against below 3."""
    with np.load(data_directory / "lidc" / "nodules_hu.npz") as archive:
        nodules = dict(archive)
    tables, indices = [], []
    for index, spacing_mm in list(enumerate(nodules["spacing_mm"].tolist()))[::NODULE_STRIDE]:
        image = sitk.GetImageFromArray(nodules["image"][index][None])
        image.SetSpacing((spacing_mm, spacing_mm, 1))
        readers = [(nodules["readers"][index][None] >> reader) & 1 for reader in range(4)]
        if min(mask.sum() for mask in readers) * spacing_mm**2 >= 12:
            tables.append(measure_masks(image, [sum(readers) >= 2, *readers], settings))
            indices.append(index)
    iccs = pd.Series(compute_one_way_icc([table[1:] for table in tables]), tables[0].columns).drop("log_volume")
    for name, values in iccs.groupby(np.where(iccs.index.str.contains("_deep_"), "deep", "handcrafted")):
        quartiles = values.quantile([0.25, 0.5, 0.75]).round(3).tolist()
        print(f"{len(tables)} nodules, {len(values)} {name}: ICC {quartiles}, {(values >= 0.9).sum()} at least 0.9")
    malignancy = nodules["malignancy"][indices]
    is_labelled = malignancy != 3
    labels = malignancy[is_labelled] > 3

    def predict(values: np.ndarray, training_rows: np.ndarray, test_rows: np.ndarray) -> np.ndarray:
        tuned = LogisticRegressionCV(
            Cs=np.logspace(-4, -1, 4), l1_ratios=(0,), cv=3, scoring="neg_log_loss", use_legacy_attributes=False
        )
        model = tuned if values.shape[1] > 1 else LogisticRegression()
        return model.fit(values[training_rows], labels[training_rows]).decision_function(values[test_rows])

    print(f"LIDC malignancy, {len(labels)} nodules, AUROC")
    compare_feature_sets(
        pd.concat([table[:1] for table in tables], ignore_index=True)[is_labelled],
        nodules["patient"][indices][is_labelled],
        predict,
        lambda values, rows: roc_auc_score(labels[rows], values[rows]),
    )


def evaluate_lung1(data_directory: Path, settings: ProfileSettings) -> None:
    """Print the C-indices of ridge Cox models, whose penalty is fixed beforehand."""
    directory = data_directory / "nsclc"
    tables, indices = [], []
    cohort = pd.read_csv(directory / "cohort.csv").query("site == 'Lung1'")
    for row in cohort.itertuples():
        if (mask := sitk.GetArrayFromImage(sitk.ReadImage(directory / row.mask)) > 0).any():
            tables.append(measure_masks(sitk.ReadImage(directory / row.image), [mask], settings))
            indices.append(row.Index)
    events, days = cohort.loc[indices, "event"].to_numpy() == 1, cohort.loc[indices, "time_days"].to_numpy()

    def predict(values: np.ndarray, training_rows: np.ndarray, test_rows: np.ndarray) -> np.ndarray:
        # Ridge regression is invariant to rotation, and the fit is much faster in the training rows' span.
        values = values @ np.linalg.svd(values[training_rows], full_matrices=False).Vh.T
        model = CoxPHSurvivalAnalysis(alpha=1.0 if values.shape[1] == 1 else RIDGE_PENALTY)
        return model.fit(values[training_rows], Surv.from_arrays(events, days)[training_rows]).predict(
            values[test_rows]
        )

    print(f"Lung1 survival, {len(indices)} patients, C-index")
    compare_feature_sets(
        pd.concat(tables, ignore_index=True),
        np.array(indices),
        predict,
        lambda values, rows: concordance_index_censored(events[rows], days[rows], values[rows])[0],
    )


def compare_outline_counts(data_directory: Path) -> None:
    """Print the CPU time of the deep features of 101 outlines over that of one, at the default input size."""
    row = pd.read_csv(data_directory / "nsclc" / "cohort.csv").iloc[0]
    image, mask = (sitk.ReadImage(data_directory / "nsclc" / row[column]) for column in ("image", "mask"))
    for profile in ("lung-ct", "generic-ct"):
        handcrafted = load_profile(profile).settings.with_sampler("geometric")
        settings, lesion = handcrafted.with_deep_features(MODEL).deep_features, Lesion(image, mask > 0, "lesion")
        region = preprocess_lesion(lesion, handcrafted)
        draws = sample_region(region, handcrafted, outlines=100, seed=0, device="cpu")
        masks = draws.outlines[:, region.feature_slices]
        crop = crop_image(region.image, region.box)[:, :, region.feature_slices]
        single_seconds, all_seconds = (
            measure_warm_time(partial(extract_deep_features, crop, masks[0], masks[:count], settings, "cpu"))
            for count in (1, 101)
        )
        print(
            f"{profile}, masks of shape {masks.shape}: 101 outlines cost {all_seconds / single_seconds:.2f} times one"
        )


def main(data_directory: Path) -> None:
    values = load_profile("lung-ct").settings.model_dump()
    values["deep_features"] = {"model": MODEL, "input_size": INPUT_SIZE}
    settings = ProfileSettings.parse(values, "benchmark")
    evaluate_lidc(data_directory, settings)
    evaluate_lung1(data_directory, settings)
    compare_outline_counts(data_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
