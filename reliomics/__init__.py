"""Radiomic features and survival risk, with the uncertainty of the tumour outline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reliomics.core.cache_directory import ensure_writable_cache
from reliomics.core.errors import InputError

if TYPE_CHECKING:
    from reliomics.app.api import classify, extract, import_features, train, validate
    from reliomics.cohort.study import Study
    from reliomics.features import extract_features
    from reliomics.features.maps import compute_feature_maps
    from reliomics.pipeline.stages import assess
    from reliomics.reliability.selector import ReliabilitySelector
    from reliomics.sampling import sample_outlines

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "ReliabilitySelector",
    "Study",
    "assess",
    "classify",
    "compute_feature_maps",
    "extract",
    "extract_features",
    "import_features",
    "sample_outlines",
    "train",
    "validate",
]

# Imported on first use: torch and numba take seconds to load, and most commands need only one of them.
_LAZY_MODULES = {
    "assess": "pipeline.stages",
    "extract_features": "features",
    "compute_feature_maps": "features.maps",
    "sample_outlines": "sampling",
    "Study": "cohort.study",
    "ReliabilitySelector": "reliability.selector",
    **dict.fromkeys(("extract", "import_features", "train", "classify", "validate"), "app.api"),
}


ensure_writable_cache()


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'reliomics' has no attribute {name!r}")
    return getattr(import_module(f"reliomics.{_LAZY_MODULES[name]}"), name)
