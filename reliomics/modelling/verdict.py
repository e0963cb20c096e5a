"""The decision rules for claiming that a model beats volume or chance, shared by the C-index and the AUROC."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reliomics.stats.bootstrap import PairedBootstrap
from reliomics.stats.estimate import Z95, Estimate

VOLUME_ALONE = "volume alone"
SHUFFLED = "voxel-shuffled images"
SIGNIFICANCE_LEVEL = 0.05
_Z_POWER = 0.841621
"""The 80th percentile of the standard normal distribution."""


@dataclass(frozen=True)
class BaselineComparison:
    """A model's metric, compared with those of baseline models and with a permutation null.

    A difference is claimed only if its 95% interval excludes 0.

    Attributes:
        bootstrap: The metric of the model and of its comparators.
        model: The model's name in `bootstrap`.
        comparators: The key in metrics.json of each comparator that `bootstrap` may hold, by name.
        all_permuted: The model's metric with each permutation of the outcomes. NaN where no pair was comparable.
    """

    bootstrap: PairedBootstrap
    model: str
    comparators: Mapping[str, str]
    all_permuted: np.ndarray

    @property
    def model_names(self) -> list[str]:
        """The model, followed by the comparators that were evaluated."""
        return [self.model, *(name for name in self.comparators if name in self.bootstrap)]

    @property
    def has_volume(self) -> bool:
        """Whether volume alone is among the comparators. An imported study may have no volume."""
        return VOLUME_ALONE in self.bootstrap

    @property
    def estimate(self) -> Estimate:
        """The model's metric with its 95% interval."""
        return self.bootstrap.get_estimate(self.model)

    def compute_gain(self, comparator: str = VOLUME_ALONE) -> Estimate:
        """Compute the model's metric minus that of `comparator`, with its paired 95% interval."""
        return self.bootstrap.compute_gain(self.model, comparator)

    @property
    def permuted(self) -> np.ndarray:
        """The finite values of `all_permuted`."""
        return self.all_permuted[np.isfinite(self.all_permuted)]

    @property
    def permuted_mean(self) -> float:
        return float(self.permuted.mean()) if len(self.permuted) else np.nan

    @property
    def permutation_p(self) -> float:
        """The one-sided permutation p-value, which counts the observed outcomes as one permutation."""
        return (1 + int(np.count_nonzero(self.permuted >= self.estimate.value))) / (1 + len(self.permuted))

    @property
    def beats_chance(self) -> bool:
        """Whether the metric's interval lies above 0.5 and its value exceeds the null's 95th percentile."""
        critical_value = np.quantile(self.permuted, 1 - SIGNIFICANCE_LEVEL) if len(self.permuted) else np.inf
        return bool(self.estimate.low > 0.5 and self.estimate.value > critical_value)

    @property
    def beats_volume(self) -> bool:
        """Whether the interval of the gain over volume alone lies above 0, or the study has no volume."""
        return not self.has_volume or self.compute_gain().low > 0

    @property
    def detectable_gain(self) -> float:
        """The smallest true gain over volume that a cohort like this one would show with 80% power."""
        gain = self.compute_gain()
        return (gain.high - gain.low) / (2 * Z95) * (Z95 + _Z_POWER)

    @property
    def power_caveats(self) -> list[str]:
        """A sentence on `detectable_gain` if no difference from volume was shown, else none."""
        if not self.has_volume or not (gain := self.compute_gain()).low < 0 < gain.high:
            return []
        return [f"The minimum detectable difference in this cohort, at 80% power, is {self.detectable_gain:.3f}."]

    def format_headline(self, *, is_volume: bool = False) -> str:
        """Summarise the comparison with volume and with chance in a few words.

        Args:
            is_volume: Whether volume is the model's only term. It is then never better or worse than volume alone,
                from which it differs only by the sign of each fold's coefficient.
        """
        if not self.has_volume:
            rating = "Better than chance" if self.beats_chance else "Not clearly better than chance"
            return f"{rating}, and not compared with volume, which the study lacks"
        gain = self.compute_gain()
        if self.beats_volume and self.beats_chance and not is_volume:
            return "Better than volume alone"
        rating = "Worse than volume alone" if gain.high < 0 and not is_volume else "No better than volume alone"
        return rating + ("" if self.beats_chance else ", and not clearly better than chance")

    def format_volume_clause(self) -> str:
        """Return the clause that follows the model's metric in a verdict, or "" without volume."""
        if not self.has_volume:
            return ""
        volume_metric = self.bootstrap.observed[VOLUME_ALONE]
        return f", against {volume_metric:.3f} for volume: a difference of {self.compute_gain():+.3f}"

    @property
    def texture_caveats(self) -> list[str]:
        """For a model with radiomic features: a sentence if it does not beat its voxel-shuffled control, else none."""
        if SHUFFLED not in self.bootstrap or self.compute_gain(SHUFFLED).low > 0:
            return []
        return ["It is not significantly better than a voxel-shuffled control, so texture has no demonstrated value."]

    def to_metrics(self, metric_name: str) -> dict[str, float]:
        """Return the entries of metrics.json, with the model's own metric under the key `metric_name`."""
        metrics = flatten_estimate(metric_name, self.estimate)
        for name in self.model_names[1:]:
            key = self.comparators[name]
            metrics |= flatten_estimate(f"{metric_name}_{key}", self.bootstrap.get_estimate(name))
            metrics |= flatten_estimate(f"gain_over_{key}", self.compute_gain(name))
        if self.has_volume:
            metrics["detectable_gain_over_volume"] = self.detectable_gain
        return metrics | {f"{metric_name}_permuted": self.permuted_mean, "permutation_p": self.permutation_p}


def flatten_estimate(key: str, estimate: Estimate) -> dict[str, float]:
    """Convert `estimate` to the entries KEY, KEY_low and KEY_high."""
    return {key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high}
