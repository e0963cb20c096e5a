"""Builds a profile that has settings and an ICC whitelist, but no signature."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.profiles.card import add_model_card
from reliomics.profiles.icc_tables import read_icc_table
from reliomics.profiles.profile import Profile, ProfileSettings
from reliomics.reliability.whitelist import combine_iccs


def build_whitelist_profile(
    settings: ProfileSettings, table: Path | None, columns: Sequence[str], threshold: float, source: str | None
) -> Profile:
    """Build a profile whose whitelist comes from a table of ICCs.

    Args:
        settings: The settings of the new profile.
        table: A table of ICCs. None gives a profile without a whitelist.
        columns: The ICC columns of `table` to use. Several are combined by their median.
        threshold: The lowest ICC on the whitelist.
        source: The origin of the ICCs, for the model card. None uses the file name.

    Raises:
        InputError: If `table` has none of the features that `settings` compute.
    """
    if table is None:
        if columns or source:
            raise InputError("--column and --source describe a table of ICCs: name it with --icc")
        return add_model_card(Profile(settings))
    icc = combine_iccs(read_icc_table(table, columns), "median")
    icc = icc.reindex([name for name in settings.list_feature_names() if name in icc.index])
    if icc.empty:
        raise InputError(f"{table} names none of the features that {settings.name} computes")
    reliability = pd.DataFrame({"icc": icc.round(6), "reliable": icc >= threshold})
    sentence = f"They have an ICC of {threshold:g} or more in {(source or table.name).rstrip('.')}."
    return add_model_card(Profile(settings, reliability), sentence)
