"""The texture families with IBSI's complete feature lists, one for each of IBSI's aggregations.

Their names, such as `glcm2DAveraged` and `gldm3D`, state the aggregation, so they ignore `force2D` and `weightingNorm`,
and one parameter file can enable all of them. They run the calculators of the plain families.
"""

from collections.abc import Callable, Sequence

import numpy as np

from reliomics.features.families import gldm, gldzm
from reliomics.features.families.base import (
    AggregatedBatch,
    AggregatedCalculator,
    Aggregation,
    Extent,
    Feature,
    FeatureFamily,
    GrayLevelBatch,
)
from reliomics.features.families.glcm import GLCM
from reliomics.features.families.glrlm import GLRLM
from reliomics.features.families.glszm import GLSZM
from reliomics.features.families.ngtdm import NGTDM

_DIRECTIONAL_AGGREGATIONS = {
    "2DAveraged": Aggregation(Extent.SLICE, False, "BTW3", "2D, averaged over slices and directions"),
    "2DMerged": Aggregation(Extent.SLICE, True, "SUJT", "2D, directions merged, averaged over slices"),
    "2p5DAveraged": Aggregation(Extent.MERGED_SLICES, False, "JJUI", "2.5D, averaged over directions"),
    "2p5DMerged": Aggregation(Extent.MERGED_SLICES, True, "ZW7Z", "2.5D, directions merged"),
    "3DAveraged": Aggregation(Extent.VOLUME, False, "ITBB", "3D, averaged over directions"),
    "3DMerged": Aggregation(Extent.VOLUME, True, "IAZD", "3D, directions merged"),
}
_ISOTROPIC_AGGREGATIONS = {
    "2D": Aggregation(Extent.SLICE, False, "8QNN", "2D, averaged over slices"),
    "2p5D": Aggregation(Extent.MERGED_SLICES, False, "62GR", "2.5D"),
    "3D": Aggregation(Extent.VOLUME, False, "KOBO", "3D"),
}

_GLCM, _GLRLM, _GLSZM, _NGTDM = (family.calculators[0] for family in (GLCM, GLRLM, GLSZM, NGTDM))
"""The only calculator of each plain family."""
_SHARED_GLCM_FEATURES = [feature for feature in _GLCM.features if feature.ibsi_code]
_GLCM_SYNONYMS = {
    Feature("Dissimilarity", "8S9J"): "DifferenceAverage",
    Feature("SumVariance", "OEEB"): "ClusterTendency",
}
"""IBSI's features that pyradiomics omits, each with the feature that it equals."""
_GLCM_ROWS = [
    _GLCM.names.index(name) for name in [*(feature.name for feature in _SHARED_GLCM_FEATURES), *_GLCM_SYNONYMS.values()]
]


def _compute_glcm(batch: AggregatedBatch) -> np.ndarray:
    return _GLCM.compute(batch.levels._replace(selection={"glcm": ()}))[_GLCM_ROWS]


def _count_glcm_matrices(batch: GrayLevelBatch) -> np.ndarray:
    """Return the number of directions in which each lane has a pair of voxels."""
    words, lanes = batch.stack.words, np.arange(batch.lane_count)
    pair_words = np.array([np.bitwise_or.reduce(words[step:] & words[:-step]) for step in batch.grid.distance_steps])
    return (pair_words[:, None] >> lanes & 1).sum(axis=0)


def _compute_ngtdm(batch: AggregatedBatch) -> np.ndarray:
    """IBSI leaves out the voxels that have no neighbour, whereas pyradiomics counts them with a difference of zero."""
    stack, steps = batch.levels.stack, batch.levels.grid.distance_steps
    voxels, isolated_words = stack.voxels.astype(np.int64), stack.words[stack.voxels]
    for step in steps:
        isolated_words &= ~(stack.words[voxels + step] | stack.words[voxels - step])
        voxels, isolated_words = voxels[isolated_words != 0], isolated_words[isolated_words != 0]
    histogram = batch.levels.histogram.copy()
    np.subtract.at(histogram, stack.levels[voxels], isolated_words[:, None] >> np.arange(histogram.shape[1]) & 1)
    return _NGTDM.compute(batch.levels._replace(histogram=histogram))


def _adapt_to_aggregation(compute: Callable[[GrayLevelBatch], np.ndarray]) -> Callable[[AggregatedBatch], np.ndarray]:
    return lambda batch: compute(batch.levels)


def _define_families(
    name: str,
    aggregations: dict[str, Aggregation],
    compute: Callable[[AggregatedBatch], np.ndarray],
    features: Sequence[Feature],
) -> list[FeatureFamily]:
    return [
        FeatureFamily(name + suffix, AggregatedCalculator(compute, features, aggregation))
        for suffix, aggregation in aggregations.items()
    ]


AGGREGATED_FAMILIES = [
    *(
        FeatureFamily(
            f"glcm{suffix}",
            AggregatedCalculator(
                _compute_glcm,
                [*_SHARED_GLCM_FEATURES, *_GLCM_SYNONYMS],
                aggregation,
                count_matrices=_count_glcm_matrices if suffix == "2DAveraged" else None,
            ),
            settings_type=GLCM.settings_type,
            ibsi_condition=GLCM.ibsi_condition,
        )
        for suffix, aggregation in _DIRECTIONAL_AGGREGATIONS.items()
    ),
    *_define_families("glrlm", _DIRECTIONAL_AGGREGATIONS, _adapt_to_aggregation(_GLRLM.compute), _GLRLM.features),
    *_define_families("glszm", _ISOTROPIC_AGGREGATIONS, _adapt_to_aggregation(_GLSZM.compute), _GLSZM.features),
    FeatureFamily("gldzm", AggregatedCalculator(gldzm.compute_features, gldzm.FEATURES, None)),
    *_define_families("gldzm", _ISOTROPIC_AGGREGATIONS, gldzm.compute_features, gldzm.FEATURES),
    *_define_families("ngtdm", _ISOTROPIC_AGGREGATIONS, _compute_ngtdm, _NGTDM.features),
    *_define_families(
        "gldm", _ISOTROPIC_AGGREGATIONS, _adapt_to_aggregation(gldm.compute_ibsi_features), gldm.IBSI_FEATURES
    ),
]
