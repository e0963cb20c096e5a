"""A point estimate with its 95% confidence interval."""

from reliomics.core.settings import Settings

Z95 = 1.959964
"""The 97.5th percentile of the standard normal distribution."""


class Estimate(Settings):
    """A point estimate with its 95% confidence interval.

    A format specification applies to all three numbers: `f"{estimate:.2f}"` gives "0.61 (0.55 to 0.67)".

    Attributes:
        value: The point estimate.
        low: The lower limit of the interval.
        high: The upper limit.
    """

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)
