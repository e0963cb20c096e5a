"""NumPy arrays as fields of stored models. They are nested lists in JSON."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from reliomics.core.settings import Settings


def _parse_array(values: Any, dtype: type) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise ValueError("must be a rectangular array of numbers") from None
    if not np.isfinite(array).all():
        raise ValueError("must contain only finite numbers")
    return array.astype(dtype, copy=False)


_SERIALISER = PlainSerializer(np.ndarray.tolist, return_type=Any)
FloatArray = Annotated[np.ndarray, PlainValidator(partial(_parse_array, dtype=float)), _SERIALISER]
IndexArray = Annotated[np.ndarray, PlainValidator(partial(_parse_array, dtype=np.intp)), _SERIALISER]


class ArraySettings(Settings):
    """Settings with array fields, which compare by value."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.model_dump() == other.model_dump()

    def _require_shape(self, shape: tuple[int, ...], *field_names: str) -> None:
        for name in field_names:
            if (actual_shape := getattr(self, name).shape) != shape:
                raise ValueError(f"{name} must have shape {shape}, got {actual_shape}")
