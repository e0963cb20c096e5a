"""Recognise the numbers that registries and statistics packages write for a missing value, such as 999 and -99."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError

_SENTINEL_PATTERN = re.compile(r"-[1789]|-?(?:9+|9+[5-8]|88+|77+|9{2,}\.9+)")
_LONG_SENTINEL = 777
_LONG_SENTINEL_GAP = 0.25
"""From `_LONG_SENTINEL` up, a measurement hardly ever hits a code, so this fraction of the range suffices as a gap."""


def find_sentinels(values: pd.Series, reference_values: Sequence[float] = ()) -> pd.Series:
    """Return whether each value is a missing-value code that lies apart from the other values.

    A positive code lies apart if it exceeds the other values by more than their range, so age 99 is an age, and
    performance status 9 is a code. A negative code also lies apart if no other value is negative.

    Args:
        values: A numeric column, with NaN for missing values.
        reference_values: Further valid values, such as a model's training range.
    """
    codes = [value for value in values.dropna().unique() if _SENTINEL_PATTERN.fullmatch(f"{value:.12g}")]
    valid_values = np.append(values[~values.isin(codes)].dropna(), reference_values)
    if not len(valid_values):
        return pd.Series(False, values.index)
    low, high, sentinels = valid_values.min(), valid_values.max(), []
    for code in sorted(codes, key=abs):
        min_gap = (high - low) * (_LONG_SENTINEL_GAP if abs(code) >= _LONG_SENTINEL else 1)
        if code < 0 <= low or max(code - high, low - code) > min_gap:
            sentinels.append(code)
        else:
            low, high = min(low, code), max(high, code)
    return values.isin(sentinels)


def reject_sentinels(values: pd.Series, is_sentinel: pd.Series | np.ndarray | None = None) -> None:
    """Raise an `InputError` that quotes the column and its sentinels. By default, `find_sentinels` locates them."""
    sentinels = values[np.asarray(find_sentinels(values) if is_sentinel is None else is_sentinel)]
    if len(sentinels):
        codes = " and ".join(f"{code:.12g}" for code in sentinels.unique())
        raise InputError(
            f"{values.name} is {codes} in {len(sentinels)} of {len(values)} rows, far from its other values, which "
            "looks like a code for a missing value; empty those cells or, if the value was measured, add 0.001 to it"
        )
