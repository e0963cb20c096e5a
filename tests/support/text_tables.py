"""Small cohort tables of text cells."""

import pandas as pd


def build_rows(patient_ids="abc", **columns):
    """Build a table with one row per character of `patient_ids`, from columns of cells separated by "|"."""
    index = pd.Index(list(patient_ids), name="patient")
    return pd.DataFrame({name: cells.split("|") for name, cells in columns.items()}, index)
