"""The parameters that enable all of IBSI's features."""

import yaml

from reliomics.features.catalog import FAMILIES
from tests.support.documentation import ROOT, find_code_blocks

FURTHER_FAMILIES = [name for name, family in FAMILIES.items() if not family.in_pyradiomics]
IBSI_CLASSES = yaml.safe_load(find_code_blocks(ROOT / "docs" / "ibsi.md")[0][1])["featureClass"]
"""The `featureClass` section that the manual gives for all features."""
