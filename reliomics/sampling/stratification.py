"""Stratified sampling, which makes a small sample represent its distribution for any seed."""

import numpy as np
from scipy import special


def sample_stratified_quantiles(rng: np.random.Generator, count: int) -> np.ndarray:
    """Sample one uniform value from each of `count` equal intervals of [0, 1), in random order."""
    return (rng.permutation(count) + rng.random(count)) / count


def sample_stratified_normal(rng: np.random.Generator, count: int) -> np.ndarray:
    """Sample one standard normal value from each of `count` intervals of equal probability, in random order."""
    return special.ndtri(sample_stratified_quantiles(rng, count))


def select_stratified_indices(rng: np.random.Generator, values: np.ndarray, count: int) -> np.ndarray:
    """Select one random index from each of `count` equal groups of the ranks of `values`, in random order."""
    return np.argsort(values, kind="stable")[(sample_stratified_quantiles(rng, count) * len(values)).astype(int)]
