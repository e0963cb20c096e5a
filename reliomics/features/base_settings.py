"""The field types and the base class for the settings of filters and feature families.

Keys follow pyradiomics' parameter files, which is why they are not in snake case.
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt

from reliomics.core.settings import Settings

MAX_GRAY_LEVELS = 4096
"""The maximum number of gray levels in one mask. A co-occurrence matrix grows with the square of that number."""


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {value}")
    return value


_NOT_BOOLEAN = BeforeValidator(_reject_boolean)
PositiveInteger = Annotated[PositiveInt, _NOT_BOOLEAN]
NonNegativeInteger = Annotated[int, Field(ge=0), _NOT_BOOLEAN]
PositiveReal = Annotated[PositiveFloat, _NOT_BOOLEAN]
Real = Annotated[float, _NOT_BOOLEAN]
PositiveNumber = Annotated[int | float, Field(gt=0), _NOT_BOOLEAN]
"""A positive number that is not coerced to float: sigma 2 and sigma 2.0 give different feature names."""


class TextureSettings(Settings):
    """The discretisation and neighbourhood settings that all families share.

    A filter or a family declares further keys in a subclass, and names that subclass as its `settings_type`.
    """

    # Most subclasses are only mixed into `BandSettings`, so building their validators would waste import time.
    model_config = ConfigDict(defer_build=True)

    binWidth: PositiveNumber = 25
    binCount: Annotated[PositiveInteger, Field(le=MAX_GRAY_LEVELS)] | None = None
    lowerBinEdge: Real | None = None
    force2D: bool = False
    force2Ddimension: Annotated[NonNegativeInteger, Field(le=2)] = 0
    distances: tuple[Annotated[PositiveInteger, Field(le=20)], ...] = Field((1,), min_length=1)
    weightingNorm: Literal["euclidean", "manhattan", "infinity", "no_weighting"] | None = None
    gldm_a: NonNegativeInteger = 0

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes of a (z, y, x) array along which voxels are neighbours."""
        return tuple(axis for axis in range(3) if not (self.force2D and axis == self.force2Ddimension))
