"""The canonical form in which category labels and column names are compared."""

import unicodedata
from typing import Any

import pandas as pd


def normalise_label(value: Any) -> str:
    """Convert a table cell to canonical text: NFKC, case-folded, single-spaced, 2.0 as "2" and missing as ""."""
    if pd.isna(value):
        return ""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text
