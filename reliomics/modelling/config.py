"""Settings that `train` and `classify` share. The command line imports this module without loading any model."""

from typing import Literal

from pydantic import Field

from reliomics.core.settings import Settings

MissingPolicy = Literal["refuse", "drop", "impute"]
"""How training handles a patient with a missing covariate: the values of --missing."""


class CrossValidationConfig(Settings):
    """The numbers of folds per round, of rounds and of outcome permutations, and the seed of them all."""

    folds: int = Field(5, ge=2, le=20)
    rounds: int = Field(5, ge=1, le=100)
    permutations: int = Field(20, ge=1, le=10_000)
    seed: int = Field(0, ge=0)
