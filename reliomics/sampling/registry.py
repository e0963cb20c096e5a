"""Resolution of a sampler's name or directory to a `Sampler`."""

from pathlib import Path
from typing import get_args

from reliomics.core.errors import InputError
from reliomics.sampling.deterministic import ErodeDilateSampler, ReadersSampler
from reliomics.sampling.protocol import Sampler
from reliomics.sampling.settings import SETTINGS_FILE, SamplerKind
from reliomics.sampling.stored import SHIPPED_SAMPLERS_DIRECTORY, StoredSampler

_DETERMINISTIC_SAMPLERS: dict[str, Sampler] = {
    sampler.name: sampler for sampler in (ErodeDilateSampler(), ReadersSampler())
}
SAMPLER_NAMES: tuple[str, ...] = (*get_args(SamplerKind), *_DETERMINISTIC_SAMPLERS)
"""The built-in samplers."""


def find_sampler(sampler: str | Path | Sampler, models_directory: Path | None = None) -> Sampler:
    """Resolve a sampler's name or directory.

    Args:
        sampler: One of `SAMPLER_NAMES` (case-insensitive), the name of a sampler in `models_directory`, the directory
            of a trained sampler, or a `Sampler`, which is returned unchanged.
        models_directory: A site's own models. A trained sampler in it shadows a shipped one of the same name.

    Raises:
        InputError: If no sampler matches, or its settings file is invalid.
    """
    if isinstance(sampler, Sampler):
        return sampler
    name = normalise_sampler_name(sampler)
    if name in _DETERMINISTIC_SAMPLERS:
        return _DETERMINISTIC_SAMPLERS[name]
    candidates = (
        [] if models_directory is None else [models_directory / "samplers" / sampler, models_directory / sampler]
    )
    is_shipped = isinstance(sampler, str) and name in SAMPLER_NAMES
    candidates.append(SHIPPED_SAMPLERS_DIRECTORY / name if is_shipped else Path(sampler))
    for directory in candidates:
        if (directory / SETTINGS_FILE).is_file():
            return StoredSampler.from_directory(directory)
    raise InputError(
        f"no sampler {str(sampler)!r}: expected one of {', '.join(SAMPLER_NAMES)}, "
        f"or a directory that contains {SETTINGS_FILE}"
    )


def is_random_sampler(sampler: str | Path) -> bool:
    """Return whether a sampler's name or directory denotes random draws, and not real readers or fixed changes."""
    return normalise_sampler_name(sampler) not in _DETERMINISTIC_SAMPLERS


def normalise_sampler_name(sampler: str | Path) -> str:
    """Return the spelling under which a built-in sampler is listed in `SAMPLER_NAMES`."""
    return str(sampler).lower().replace("_", "-")


def list_sampler_files(sampler: str | Path, models_directory: Path | None = None) -> list[Path]:
    """List the files whose content determines a sampler's draws. The arguments are those of `find_sampler`."""
    return list(find_sampler(sampler, models_directory).files)
