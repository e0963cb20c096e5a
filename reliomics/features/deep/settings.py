"""The key `deep_features` of a profile."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, PrivateAttr, model_validator

from reliomics.core.settings import Settings

CT_WINDOW_HU = (-1000.0, 400.0)


class DeepFeatureSettings(Settings):
    """An encoder and its input. Settings that differ only in where the encoder is stored are equal.

    Attributes:
        model: A Hugging Face name, or the absolute path of a transformers model or of a MONAI bundle.
        revision: For a Hugging Face name, the commit.
        sha256: The digest of the encoder's weights and configuration.
        feature_count: The number of channels of its feature map.
        window: For a 2D encoder, the intensities that become black and white. None uses the crop's percentiles.
        input_size: For a 2D encoder, the width of its input in pixels. None uses the model's own.
        max_slices: For a 2D encoder, the largest number of slices of a lesion to encode.
    """

    model: str = Field(min_length=1)
    revision: str | None = None
    sha256: str
    feature_count: PositiveInt
    window: tuple[float, float] | None = None
    input_size: int | None = Field(None, ge=16, le=2048)
    max_slices: PositiveInt = 8
    _allows_code: bool = PrivateAttr(False)  # private, so that no file can set it

    @property
    def allows_code(self) -> bool:
        """Whether the user named `model` in this process, which a MONAI bundle needs before its code is run."""
        return self._allows_code

    def with_code_allowed(self) -> Self:
        """Return a copy for which `allows_code` is true."""
        settings = self.model_copy()
        settings._allows_code = True
        return settings

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError(f"window must be [low, high] with low < high, got {list(self.window)}")
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeepFeatureSettings) and self._get_identity() == other._get_identity()

    def __hash__(self) -> int:
        return hash(self._get_identity())

    def _get_identity(self) -> tuple[object, ...]:
        return self.sha256, self.window, self.input_size, self.max_slices

    def list_feature_names(self) -> list[str]:
        """Return the column names, such as `original_deep_0007`."""
        return [f"original_deep_{index:04}" for index in range(self.feature_count)]


def locate_model(model: str) -> str:
    """Return a command line's MODEL as a profile stores it: a directory's absolute path, or else the name."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def complete_settings(values: Any, is_hounsfield: bool, *, allow_code: bool = False) -> Any:
    """Add the digest, feature count and window to a model's name, or to settings that have no digest yet.

    This loads the encoder, and downloads it if it is not cached. Complete settings are returned unchanged.
    `allow_code` is as in `load_encoder`.
    """
    values = {"model": values} if isinstance(values, str) else values
    if not isinstance(values, dict) or "sha256" in values or not isinstance(values.get("model"), str):
        return values
    from reliomics.features.deep.extraction import load_encoder

    encoder = load_encoder(values["model"], values.get("revision"), "cpu", allow_code)
    identity = {"revision": encoder.revision, "sha256": encoder.sha256, "feature_count": encoder.feature_count}
    return {"window": CT_WINDOW_HU if is_hounsfield else None} | values | identity
