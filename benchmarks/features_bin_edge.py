"""Measures the effect of a fixed lower bin edge on the ICC of texture features.

    python -m benchmarks.features_bin_edge DATA_DIRECTORY

The largest slice of every tumour in DATA_DIRECTORY/nsclc is measured with the given outline and 100 from the learned
sampler. The unfiltered image is discretised in three ways, each with a bin width of 17 HU.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import extract_largest_slice, load_tumours, read_clipped_image, stack_with_samples
from benchmarks.features import GLCM_WITHOUT_MCC, TEXTURE_CLASSES
from reliomics.features import extract_features
from reliomics.stats.bootstrap import compute_percentile_interval, draw_bootstrap_weights
from reliomics.stats.icc import LesionMoments

BINNING_SETTINGS = {
    "from the multiple below each minimum (pyradiomics)": {},
    "from each minimum itself": {"ibsi": True},
    "from a fixed edge": {"lowerBinEdge": -1037},  # the multiple of 17 below -1024: the same bins as pyradiomics'
}
FEATURE_CLASSES = {**TEXTURE_CLASSES, "firstorder": ["Entropy", "Uniformity"], "glcm": GLCM_WITHOUT_MCC}
LEVEL_DEPENDENT_PATTERN = "LowGrayLevel|HighGrayLevel|Autocorrelation|JointAverage|SumAverage|Idn|Idmn|Busyness"
"""The features that change when a constant is added to every gray level."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in BINNING_SETTINGS}
    for path, mask in load_tumours(parser.parse_args().data):
        image, slice_mask = extract_largest_slice(read_clipped_image(path), mask)
        masks = stack_with_samples(image, slice_mask)
        for name, setting in BINNING_SETTINGS.items():
            params = {"setting": {"force2D": True, "binWidth": 17, **setting}, "featureClass": FEATURE_CLASSES}
            tables[name].append(extract_features(image, masks, params))

    lesion_tables = next(iter(tables.values()))
    is_level_dependent = lesion_tables[0].columns.str.contains(LEVEL_DEPENDENT_PATTERN)
    weights = draw_bootstrap_weights(np.arange(len(lesion_tables)), 1000, np.random.default_rng(0))
    rows = []
    for name, lesion_tables in tables.items():
        moments = LesionMoments.from_lesions(lesion_tables)
        icc, bootstrap_iccs = moments.compute_icc(), moments.compute_icc(weights)
        for group, in_group in {"level-dependent": is_level_dependent, "others": ~is_level_dependent}.items():
            (low,), (high,) = compute_percentile_interval(np.median(bootstrap_iccs[:, in_group], axis=1, keepdims=True))
            median = f"{np.median(icc[in_group]):.3f} ({low:.3f} to {high:.3f})"
            high_count, low_count = (icc[in_group] >= 0.9).sum(), (icc[in_group] <= 0.75).sum()
            rows.append((name, group, in_group.sum(), median, high_count, low_count))
    print(f"{len(lesion_tables)} tumours")
    columns = ["bins", "features", "n", "median ICC (95%)", "at least 0.9", "at most 0.75"]
    print(pd.DataFrame(rows, columns=columns).to_string(index=False))


if __name__ == "__main__":
    main()
