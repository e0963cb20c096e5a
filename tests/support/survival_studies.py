"""Synthetic studies whose survival times have a known relation to the features."""

import numpy as np
import pandas as pd

from reliomics.features import FeatureSettings
from reliomics.modelling.config import CrossValidationConfig
from reliomics.modelling.dataset import FeatureDataset, SelectionLog, select_lesions
from reliomics.modelling.survival.export import ProfileMetadata
from reliomics.modelling.survival.training import SurvivalTrainingOptions, train_signature
from reliomics.profiles.profile import ProfileSettings
from reliomics.stats.survival import SurvivalOutcome
from tests.support.synthetic_studies import write_synthetic_study

SETTINGS = ProfileSettings(name="generated", features={"featureClass": {"firstorder": []}})
FEATURE_NAMES = FeatureSettings.load(SETTINGS.features).list_feature_names()
SIGNAL, UNRELIABLE, GRID_SENSITIVE, VOLUME_PROXY = FEATURE_NAMES[:4]
FAST_ARGUMENTS = ("--rounds", "1", "--permutations", "2")


def write_survival_study(
    directory,
    patient_count=150,
    seed=0,
    *,
    signal=0.9,
    volume_effect=0.4,
    hazard=0.5,
    edit=None,
    offset=None,
    prefix="P",
):
    """Write a study with log hazard `signal * SIGNAL + volume_effect * standardised log volume + 0.03 * (age - 65)`.

    `hazard` is the baseline hazard per year. UNRELIABLE and GRID_SENSITIVE equal SIGNAL, but vary over outlines and
    over grid shifts respectively. VOLUME_PROXY is correlated with volume. `edit(table)` returns the cohort table to
    store, and `offset(table)` what to add to each patient's features.
    """
    rng = np.random.default_rng(seed)
    true_values, log_volume, age = (
        rng.normal(size=(patient_count, len(FEATURE_NAMES))),
        rng.normal(size=patient_count),
        rng.normal(65, 10, patient_count).round(),
    )
    true_values[:, 1:3] = true_values[:, :1] + 0.01 * true_values[:, 1:3]
    true_values[:, 3] = 100 * np.exp(log_volume + 0.3 * true_values[:, 3])
    log_hazard = signal * true_values[:, 0] + volume_effect * log_volume + (0.03 * (age - 65) if signal else 0)
    event_times, censoring_times = (
        rng.exponential(365.25 / hazard / np.exp(log_hazard)),
        rng.uniform(700, 3000, patient_count),
    )
    table = pd.DataFrame(
        {
            "patient_id": [f"{prefix}{seed}-{index:03d}" for index in range(patient_count)],
            "time_days": np.ceil(np.minimum(event_times, censoring_times)).astype(int),
            "event": (event_times < censoring_times).astype(int),
            "age": age,
            "sex": rng.choice(["F", "M"], patient_count),
            "scanner": np.where(np.arange(patient_count) % 2, "A", "B"),
        }
    )
    true_values = true_values + (offset(table) if offset else 0)
    outline_sd = np.full(len(FEATURE_NAMES), 0.03)
    outline_sd[1] = outline_sd[-4:] = 1
    values = (
        true_values[:, None]
        + outline_sd * rng.normal(size=(patient_count, 9, len(FEATURE_NAMES))) * (np.arange(9) > 0)[:, None]
    )
    shifted = true_values[:, None] + np.where(np.arange(len(FEATURE_NAMES)) == 2, 1, 0.01) * rng.normal(
        size=(patient_count, 4, len(FEATURE_NAMES))
    )
    shuffled = np.where(np.arange(len(FEATURE_NAMES)) == 3, true_values, rng.normal(size=true_values.shape))
    volumes = np.exp(10 + log_volume[:, None] + 0.03 * rng.normal(size=(patient_count, 9)) * (np.arange(9) > 0))
    table = edit(table) if edit else table
    return write_synthetic_study(
        directory, values, FEATURE_NAMES, volumes, table, shifted=shifted, shuffled=shuffled, settings=SETTINGS
    )


def train_fast(study, rounds=1, fold_count=5, **options):
    """Train with one permutation. `options` are those of `SurvivalTrainingOptions`."""
    config = CrossValidationConfig(folds=fold_count, rounds=rounds, permutations=1)
    return train_signature(
        [study], SurvivalTrainingOptions(cross_validation=config, **options), ProfileMetadata("p", "c")
    )


def load_survival_data(study):
    """Return the data set and the outcome of a study from `write_survival_study`."""
    table = select_lesions(study, (), SelectionLog())
    outcome = SurvivalOutcome.from_arrays(table["time_days"].astype(float), table["event"] == "1")
    return FeatureDataset.from_study(study, table), outcome
