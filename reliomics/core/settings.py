"""Base classes and readers for settings files. Settings are validated once, and unknown keys are refused."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from reliomics.core.errors import InputError


class Settings(BaseModel):
    """Immutable, validated settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, source: object) -> Self:
        """Validate plain data.

        Args:
            values: The data, usually from `read_yaml` or `read_json`.
            source: Where the data came from, for error messages.

        Raises:
            InputError: Naming `source` and each invalid key.
        """
        if values is None:
            raise InputError(f"{source} is empty")
        try:
            return cls.model_validate(values, context={"source": source})
        except ValidationError as error:
            raise InputError(f"{source}: {'; '.join(map(_format_validation_error, error.errors()))}") from None


class VersionedSettings(Settings):
    """The content of a stored file. Later releases open it, and earlier releases refuse it by its `format_version`."""

    LATEST_FORMAT: ClassVar[int] = 1
    format_version: int = Field(1, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _check_format_version(cls, values: Any) -> Any:
        """Run before the other validators, which would report a later format's new keys as unknown."""
        version = str(values.get("format_version")) if isinstance(values, dict) else ""
        if version.isdecimal() and int(version) > cls.LATEST_FORMAT:
            raise ValueError(
                f"format_version {version} is newer than the latest supported version, {cls.LATEST_FORMAT}: "
                "upgrade Reliomics"
            )
        return values


def _format_validation_error(details: Any) -> str:
    key = ".".join(map(str, details["loc"]))
    reason = "unknown key" if details["type"] == "extra_forbidden" else details["msg"].removeprefix("Value error, ")
    return f"{key}: {reason}" if key else reason


class _UniqueKeyLoader(yaml.SafeLoader):
    """Refuses duplicate keys, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is a duplicate key", problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """Read a YAML file as plain data.

    Raises:
        InputError: If the file is unreadable or invalid, or has a duplicate key.
    """
    try:
        with path.open("rb") as file:
            return yaml.load(file, _UniqueKeyLoader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:  # an invalid date raises ValueError
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def read_json(path: Path) -> Any:
    """Read a JSON file as plain data.

    Raises:
        InputError: If the file is unreadable or invalid.
    """
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
