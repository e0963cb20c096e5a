"""Application of a frozen signature to every patient of a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback
from reliomics.modelling.columns import MIN_GROUP_SIZE, find_cells, parse_categories
from reliomics.modelling.covariates import read_model_covariates
from reliomics.modelling.dataset import SelectionLog
from reliomics.predictors.imputation import impute_columns
from reliomics.predictors.risk import TABULATED_RISK_FIELDS, Risk, compute_risk
from reliomics.predictors.signature import REPORTED_YEARS, Signature, SurvivalCurve
from reliomics.predictors.terms import standardise_terms


@dataclass(frozen=True)
class ScoredCohort:
    """A signature's predictions, with one row per patient.

    Attributes:
        signature: The signature, extended with the ComBat parameters of any new batch.
        z: The standardised terms with the given outline, shape (patients, terms).
        key_z: The standardised key features of a radiomic score, shape (patients, key features). There may be none.
        out_of_range: Whether each value of `z` and then of `key_z` is undefined or far outside the training range.
        draw_scores: The score with each sampled outline, shape (patients, draws). A patient with fewer draws than
            the others repeats them.
        shuffled_scores: The score of the voxel-shuffled image, shape (patients,). NaN in an imported study.
        strata: Each patient's key in `signature.baselines`, or "" if the stratum is unknown.
        curves: Each patient's predicted survival, or None if there is no baseline hazard for the stratum.
        predictions: The rows of predictions.csv, indexed by patient.
    """

    signature: Signature
    z: np.ndarray
    key_z: np.ndarray
    out_of_range: np.ndarray
    draw_scores: np.ndarray
    shuffled_scores: np.ndarray
    strata: np.ndarray
    curves: list[SurvivalCurve | None]
    predictions: pd.DataFrame

    @property
    def scores(self) -> np.ndarray:
        """The score with the given outline, shape (patients,)."""
        return self.z @ self.signature.coefficients

    def __getitem__(self, mask: np.ndarray) -> Self:
        """Select patients by a Boolean mask."""
        return type(self)(
            signature=self.signature,
            z=self.z[mask],
            key_z=self.key_z[mask],
            out_of_range=self.out_of_range[mask],
            draw_scores=self.draw_scores[mask],
            shuffled_scores=self.shuffled_scores[mask],
            strata=self.strata[mask],
            curves=list(compress(self.curves, mask)),
            predictions=self.predictions[mask],
        )


def score_cohort(
    signature: Signature,
    study: Study,
    table: pd.DataFrame,
    impute: bool,
    notes: SelectionLog,
    progress: ProgressCallback,
) -> ScoredCohort:
    """Score each patient's given outline, sampled outlines and voxel-shuffled image.

    No patient is dropped: an undefined value is imputed, and flagged.

    Args:
        signature: The model.
        study: The measured features.
        table: One row of `study.lesions` per patient, indexed by patient.
        impute: Whether a missing covariate is imputed, instead of being an error.
        notes: Receives a note on imputed values, out-of-range values and new ComBat batches.
        progress: Called after each patient.

    Raises:
        InputError: If a covariate is invalid, or a new ComBat batch has fewer than `MIN_GROUP_SIZE` patients.
    """
    study, volumes_mm3 = study.select_lesions(table["lesion_id"].tolist()), table["volume_mm3"].to_numpy()
    covariates = read_model_covariates(signature, table, impute)
    if len(imputed_ids := table.index[covariates.isna().any(axis=1)]):
        source = "a value imputed from their other terms" if signature.imputer else "the training mean"
        notes.add_note(f"Patients without a covariate, who are given {source}: {len(imputed_ids)}.", imputed_ids)
    values = signature.collect_term_values(study.given, volumes_mm3, covariates)
    batches = covariates[signature.batch_column].to_numpy(str) if signature.batch_column in covariates else None
    if batches is not None:
        signature = _harmonise_new_batches(signature, values, study.given, volumes_mm3, batches, notes)
        values = signature.collect_term_values(study.given, volumes_mm3, covariates)
    feature_names, key_z = pd.Index(signature.feature_names), np.empty((len(table), 0))
    out_of_range = signature.flag_out_of_range(values, study.given, volumes_mm3)
    if score := signature.feature_score:
        scaler = score.scaler.select_features(np.arange(len(score.key_feature_names)))
        key_values = study.given[score.key_feature_names].to_numpy(float)
        key_z = impute_columns(scaler.standardise_values(key_values, volumes_mm3, batches), None)
        is_score_flagged = out_of_range[:, [term.kind == "score" for term in signature.terms]]
        out_of_range = np.hstack([out_of_range, is_score_flagged & scaler.flag_out_of_range(key_values, volumes_mm3)])
    if len(outlier_ids := table.index[out_of_range.any(axis=1)]):
        notes.add_note(
            f"Patients with a value undefined or far outside the training range, who are kept: {len(outlier_ids)}.",
            outlier_ids,
        )
    strata = np.full(len(table), "")
    if signature.strata_column and (strata_cells := find_cells(table, signature.strata_column)) is not None:
        strata = signature.match_levels(signature.strata_column, parse_categories(strata_cells)).to_numpy(str)

    risks, z, shuffled_scores = [], np.empty_like(values), np.full(len(table), np.nan)
    for row, lesion in enumerate(study.iter_outline_rows(signature.feature_names)):
        features = pd.DataFrame(lesion.values, columns=feature_names)
        outline_covariates = covariates.iloc[np.full(len(features), row)]
        outline_values = signature.collect_term_values(features, lesion.volumes_mm3, outline_covariates)
        outline_z = signature.standardise_values(outline_values, lesion.volumes_mm3, outline_covariates)
        outline_z = impute_columns(outline_z, signature.imputer)
        z[row] = outline_z[0]
        if study.has_perturbations:
            shuffled_scores[row] = outline_z[lesion.kind == "shuffled"][0] @ signature.coefficients
        is_given_or_draw = np.isin(lesion.kind, ("given", "draw"))
        risks.append(compute_risk(signature, values[row], outline_z[is_given_or_draw], strata[row]))
        progress("Scoring", row + 1, len(table))

    outlier_labels = ["; ".join(compress(list_monitored_labels(signature), flags)) for flags in out_of_range]
    predictions = table[["patient_id", "lesion_id", "volume_mm3"]].join(_tabulate_risks(signature, risks, table.index))
    draw_count = max(1, *(len(risk.draws) for risk in risks))
    return ScoredCohort(
        signature=signature,
        z=z,
        key_z=key_z,
        out_of_range=out_of_range,
        draw_scores=np.array([np.resize(risk.draws if len(risk.draws) else risk.score, draw_count) for risk in risks]),
        shuffled_scores=shuffled_scores,
        strata=strata,
        curves=[risk.curve for risk in risks],
        predictions=predictions.assign(out_of_range=outlier_labels, flags=table["flags"]),
    )


def list_monitored_labels(signature: Signature) -> list[str]:
    """List the label of each column of `ScoredCohort.out_of_range`."""
    return [term.label for term in signature.terms] + (signature.key_feature_names if signature.feature_score else [])


def _tabulate_risks(signature: Signature, risks: Sequence[Risk], patient_ids: pd.Index) -> pd.DataFrame:
    columns = {f"risk_{name}": [getattr(risk, name) for risk in risks] for name in TABULATED_RISK_FIELDS}
    for year in REPORTED_YEARS:
        columns[f"survival_{year}y"] = [
            risk.survival[year].value if year in risk.survival else np.nan for risk in risks
        ]
    if signature.endpoint.competing_values:
        columns |= {
            f"cumulative_incidence_{year}y": [1 - survival for survival in columns[f"survival_{year}y"]]
            for year in REPORTED_YEARS
        }
    if signature.endpoint.horizon_years:
        columns["horizon_risk"] = [risk.horizon_risk.value if risk.horizon_risk else np.nan for risk in risks]
    return pd.DataFrame(columns, patient_ids)


def _harmonise_new_batches(
    signature: Signature,
    values: np.ndarray,
    features: pd.DataFrame,
    volumes_mm3: np.ndarray,
    batches: np.ndarray,
    notes: SelectionLog,
) -> Signature:
    """Add parameters that map each batch absent from training to the training mean and SD. No outcome is used."""
    terms, score = list(signature.terms), signature.feature_score
    for batch in sorted(set(batches) - set(signature.batch_names)):
        in_batch = batches == batch
        batch_z = standardise_terms(terms, values[in_batch], volumes_mm3[in_batch])
        if len(batch_z) < MIN_GROUP_SIZE:
            raise InputError(
                f"{signature.batch_column} {batch} is a new ComBat batch: harmonising it needs at least "
                f"{MIN_GROUP_SIZE} patients, got {len(batch_z)}"
            )
        notes.add_note(f"{signature.batch_column} {batch} is a new batch: it is harmonised by its own mean and SD.")
        for index, term in enumerate(terms):
            if term.batches:
                shift, scale = float(np.nanmean(batch_z[:, index])), float(np.nanstd(batch_z[:, index])) or 1.0
                terms[index] = term.model_copy(update={"batches": term.batches | {str(batch): (shift, scale)}})
        if score:
            feature_values = features[score.feature_names].to_numpy(float)
            score = score.add_batch(str(batch), feature_values[in_batch], volumes_mm3[in_batch])
    return signature.model_copy(update={"terms": tuple(terms), "feature_score": score})
