"""Settings of `classify`. The command line imports this module without loading any model."""

from typing import Any, Literal

from pydantic import Field, model_validator

from reliomics.modelling import config

ClassifierName = Literal["ensemble", "forest", "svm", "glm", "lda", "logistic", "naive-bayes", "knn"]
SelectorName = Literal["none", "mrmr", "fisher", "t-score", "chi-square", "wilcoxon", "gini", "mim", "jmi", "rfe"]
ENSEMBLE: ClassifierName = "ensemble"
NO_SELECTION: SelectorName = "none"


class ClassificationConfig(config.CrossValidationConfig):
    """The options of `reliomics classify`, which metrics.json records under "plan"."""

    where: tuple[str, ...] = ()
    hold_out: str | None = None
    site: str | None = None
    """The column of institutions, as in `read_sites`."""
    across_sites: bool = False
    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    """Covariates whose numeric values are categories."""
    missing: config.MissingPolicy = "refuse"
    min_icc: float = Field(0.0, ge=0, le=1)
    selection: SelectorName = NO_SELECTION
    """If it is absent or None, it is "mrmr" with `features` or with any model but the ensemble."""
    features: int | None = Field(None, ge=1, le=1000)
    """Number of features to select. None is one per ten training patients, less one for volume, up to 25."""
    model: ClassifierName = ENSEMBLE
    min_sensitivity: float | None = Field(None, gt=0, lt=1)
    """The sensitivity that the threshold of a binary classifier aims at. None makes the prevalence the threshold."""
    compare: bool = False
    rounds: int = Field(3, ge=1, le=100)

    @model_validator(mode="before")
    @classmethod
    def _fill_selection(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if values.get("selection") == NO_SELECTION and values.get("features"):
            raise ValueError("features is the number to select, so it cannot be combined with selection 'none'")
        is_dense = values.get("model", ENSEMBLE) == ENSEMBLE and not values.get("features")
        return values | {"selection": values.get("selection") or (NO_SELECTION if is_dense else "mrmr")}
