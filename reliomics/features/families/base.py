"""The interface of a feature family.

A family is a name and one or more calculators. A calculator is a list of features and the function that computes them
for a batch of masks. Its type selects the function's input:

| calculator | input | runs | example |
|---|---|---|---|
| `RegionCalculator` | `RegionBatch`: masks and the unfiltered image | once per mask | shape |
| `IntensityCalculator` | `IntensityBatch`: sorted intensities | once per band | first-order statistics |
| `GrayLevelCalculator` | `GrayLevelBatch`: discretised intensities on a grid | once per band | GLCM |
| `AggregatedCalculator` | `AggregatedBatch`: the same, for whole masks or slices | once per band or slice | GLDZM |

The function returns an array with a row for each feature, in the order of their declaration, and a column for each
mask. Further columns are ignored, and an undefined value is NaN. It may run on several threads at once, must not modify
its input, and is skipped if none of its features is requested.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from reliomics.features.base_settings import TextureSettings

if TYPE_CHECKING:
    from reliomics.features.batches import Tile, TileStack
    from reliomics.features.geometry import MaskRegion
    from reliomics.features.neighbourhoods import TextureGrid
    from reliomics.features.settings import ImageSettings

BatchT = TypeVar("BatchT")
SettingsPredicate = Callable[["ImageSettings"], bool]


class FeatureUnit(StrEnum):
    """The unit of a feature, as a UCUM expression. `{intensity}` stands for the unit of the band's values."""

    NONE = "1"
    MM = "mm"
    MM2 = "mm2"
    MM3 = "mm3"
    PER_MM = "/mm"
    INTENSITY = "{intensity}"
    INTENSITY2 = "{intensity2}"
    INTENSITY2_MM3 = "{intensity2}.mm3"
    INTENSITY_MM3 = "{intensity}.mm3"
    INTENSITY_OR_BIN = "[arb'U]"


class Feature(NamedTuple):
    """The definition of one feature.

    Attributes:
        name: The last part of its column name. It contains no underscore.
        ibsi_code: IBSI's permanent identifier, if IBSI defines the feature.
        unit: Its unit.
        is_default: Whether it is computed when `featureClass` lists the family without feature names.
        ibsi_condition: If its formula depends on the settings, tells whether they make it IBSI's.
        percentage: The parameter that distinguishes features with the same IBSI code.
    """

    name: str
    ibsi_code: str | None = None
    unit: FeatureUnit = FeatureUnit.NONE
    is_default: bool = True
    ibsi_condition: SettingsPredicate | None = None
    percentage: int | None = None


def is_ibsi_mode(settings: "ImageSettings") -> bool:
    """The `ibsi_condition` of a feature for which pyradiomics and IBSI have different formulas."""
    return settings.ibsi


class RegionBatch(NamedTuple):
    """Up to `LANE_COUNT` regions with the same voxel spacing.

    Attributes:
        regions: Each region's masks and unfiltered image.
        spacing_mm: The (z, y, x) voxel spacing.
        settings: The `setting` section.
        selection: The requested feature names by family name. The values of other features are discarded.
    """

    regions: Sequence["MaskRegion"]
    spacing_mm: tuple[float, ...]
    settings: "ImageSettings"
    selection: Mapping[str, Collection[str]]


class IntensityBatch(NamedTuple):
    """The intensities of one band in up to `LANE_COUNT` masks. A mask with a non-finite value gets NaN.

    Attributes:
        values: The float64 intensities of the voxels that are in any mask, in ascending order.
        words: For each of `values`, an int64 whose bit m is set if mask m contains the voxel.
        mask_count: The number of masks.
        spacing_mm: The (z, y, x) voxel spacing.
        settings: The settings of the band's image type.
        selection: As in `RegionBatch`.
        is_unfiltered: Whether the band is the original image, to whose scale `resegmentRange` refers.
    """

    values: np.ndarray
    words: np.ndarray
    mask_count: int
    spacing_mm: tuple[float, ...]
    settings: "ImageSettings"
    selection: Mapping[str, Collection[str]]
    is_unfiltered: bool = False

    def map_masks(self, function: Callable[[np.ndarray], Sequence[float]], feature_count: int) -> np.ndarray:
        """Return a column for each mask: `function` of its ascending intensities, or NaN if any is not finite."""
        table = np.full((feature_count, self.mask_count), np.nan)
        for lane in range(self.mask_count):
            values = self.values if self.mask_count == 1 else self.values[self.words & np.int64(1) << lane != 0]
            if np.isfinite(values[[0, -1]]).all():
                table[:, lane] = function(values)
        return table


class GrayLevelBatch(NamedTuple):
    """Discretised bands, with the intermediate results that several families use. `kernels` defines the arrays.

    Each lane is one mask on one band. A lane may have no voxels in this stack, and its results are then discarded.

    Attributes:
        stack: The words, voxels and levels.
        grid: The steps between neighbours in the stack.
        lane_count: The number of lanes in use.
        base_levels: For each lane, the level that is its gray level 1.
        histogram: The voxel count of each level and lane, with shape (level_count, LANE_COUNT).
        adjacent_summary: The neighbour summary over `grid.adjacent_steps`.
        distance_summary: The neighbour summary over `grid.distance_steps`.
        distance_partition: The interior and the boundary voxels, by `distance_summary`.
        dependence_tolerance: The tolerance with which the summaries count dependent neighbours.
        settings: The settings of the bands' image types.
        selection: As in `RegionBatch`.
    """

    stack: "TileStack"
    grid: "TextureGrid"
    lane_count: int
    base_levels: np.ndarray
    histogram: np.ndarray
    adjacent_summary: np.ndarray
    distance_summary: np.ndarray
    distance_partition: tuple[np.ndarray, ...]
    dependence_tolerance: int
    settings: "ImageSettings"
    selection: Mapping[str, Collection[str]]

    @property
    def kernel_arguments(self) -> tuple[np.ndarray, ...]:
        """The first arguments of every texture kernel: words, voxels, levels and base levels."""
        return self.stack.words, self.stack.voxels, self.stack.levels, self.base_levels


class AggregatedBatch(NamedTuple):
    """The input of an `AggregatedCalculator`.

    Attributes:
        levels: The gray levels, with the grid and the settings of the aggregation. In 2D a lane is one slice of a mask.
        tiles: The tiles of `levels.stack`.
    """

    levels: GrayLevelBatch
    tiles: Sequence["Tile"]


class Extent(Enum):
    """The voxels that one texture matrix covers: IBSI's 2D, 2.5D and 3D."""

    SLICE = auto()
    MERGED_SLICES = auto()
    VOLUME = auto()


class Aggregation(NamedTuple):
    """One of IBSI's ways to combine texture matrices. Features are averaged over the matrices that are not merged."""

    extent: Extent
    merges_directions: bool
    ibsi_code: str
    description: str


class Calculator(Generic[BatchT]):
    """Features that one function computes together. Families use the subclasses.

    Args:
        compute: Maps a batch to an array of shape (len(features), mask_count).
        features: The features, in the order of that array's rows.
    """

    def __init__(self, compute: Callable[[BatchT], np.ndarray], features: Sequence[Feature]) -> None:
        self.compute = compute
        self.features = tuple(features)
        self.names = tuple(feature.name for feature in features)


class RegionCalculator(Calculator[RegionBatch]):
    """Computes features once per region, independently of the image types.

    Args:
        compute: See `Calculator`.
        features: See `Calculator`.
        is_defined: Selects the regions that are passed to `compute`. The others get NaN.
        margin_mm: The distance beyond the masks at which `compute` reads the image.
    """

    def __init__(
        self,
        compute: Callable[[RegionBatch], np.ndarray],
        features: Sequence[Feature],
        is_defined: Callable[["MaskRegion", "ImageSettings"], bool] = lambda region, settings: True,
        margin_mm: float = 0,
    ) -> None:
        super().__init__(compute, features)
        self.margin_mm = margin_mm
        self.is_defined = is_defined


class IntensityCalculator(Calculator[IntensityBatch]):
    """Computes features of each band from its intensities, without their positions."""


class GrayLevelCalculator(Calculator[GrayLevelBatch]):
    """Computes features of each band from its gray levels."""


class AggregatedCalculator(Calculator[AggregatedBatch]):
    """Computes texture features of each band with its own aggregation, for a batch of whole masks or of slices.

    Args:
        compute: See `Calculator`.
        features: See `Calculator`.
        aggregation: The aggregation, or None for 2.5D with `force2D` and 3D without.
        count_matrices: Returns each lane's weight in the mean over slices, if that is not 1.
    """

    def __init__(
        self,
        compute: Callable[[AggregatedBatch], np.ndarray],
        features: Sequence[Feature],
        aggregation: Aggregation | None,
        count_matrices: Callable[[GrayLevelBatch], np.ndarray] | None = None,
    ) -> None:
        super().__init__(compute, features)
        self.aggregation = aggregation
        self.count_matrices = count_matrices
        self.merges_directions = aggregation is not None and aggregation.merges_directions

    def get_extent(self, settings: TextureSettings) -> Extent:
        """Return the extent of a matrix under `settings`."""
        if self.aggregation:
            return self.aggregation.extent
        return Extent.MERGED_SLICES if settings.force2D else Extent.VOLUME


class FeatureFamily:
    """One entry of the catalog, which pyradiomics calls a feature class.

    Args:
        name: Its key under `featureClass`, and the middle part of its column names. It contains no underscore.
        calculators: Either all `RegionCalculator`s, or none.
        settings_type: Declares the family's own keys for the parameter file. Its functions may read these, the keys
            of `TextureSettings`, and `ibsi`.
        ibsi_condition: Tells whether the settings make the family's formulas IBSI's. It must hold for the defaults.
        requires_force_2d: Whether the family is skipped without `force2D`.
        in_pyradiomics: Whether pyradiomics has the family. Only those are enabled by an empty `featureClass`.

    Attributes:
        features: Every feature by name, in pyradiomics' order.
        default_feature_names: The names of the default features, in that order.
        is_per_band: Whether the family is computed on each band, instead of once per region.
        aggregation: The aggregation that the family's name states, if any.

    Raises:
        ValueError: If a name contains an underscore or is repeated, or `calculators` mixes the two kinds.
    """

    def __init__(
        self,
        name: str,
        *calculators: Calculator,
        settings_type: type[TextureSettings] = TextureSettings,
        ibsi_condition: SettingsPredicate | None = None,
        requires_force_2d: bool = False,
        in_pyradiomics: bool = False,
    ) -> None:
        self.name = name
        self.calculators = calculators
        self.settings_type = settings_type
        self.ibsi_condition = ibsi_condition
        self.requires_force_2d = requires_force_2d
        self.in_pyradiomics = in_pyradiomics

        features = [feature for calculator in calculators for feature in calculator.features]
        # pyradiomics sorts its methods `get<Name>FeatureValue`, which puts MeanAbsoluteDeviation before Mean.
        features.sort(key=lambda feature: f"{feature.name}FeatureValue")
        self.features = {feature.name: feature for feature in features}
        self.default_feature_names = tuple(feature.name for feature in features if feature.is_default)
        self.is_per_band = not any(isinstance(calculator, RegionCalculator) for calculator in calculators)
        self.aggregation = calculators[0].aggregation if isinstance(calculators[0], AggregatedCalculator) else None

        if len(self.features) < len(features) or any("_" in part for part in (name, *self.features)):
            raise ValueError(f"family {name!r}: names must be unique and contain no underscore")
        if not self.is_per_band and not all(isinstance(calculator, RegionCalculator) for calculator in calculators):
            raise ValueError(f"family {name!r}: calculators must be all per-region or all per-band")
