"""Multi-reader data sets in NumPy archives: slices in the LIDC layout, or mask volumes without images."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from reliomics.core.errors import InputError
from reliomics.sampler_training.lesions import MultiReaderLesion, assign_split
from reliomics.tables.reading import find_column, read_table

ARCHIVE_READER_COUNT = 4
"""An archive in the LIDC layout stores the mask of reader j in bit j of its array `readers`."""
SPACING_SUFFIX = "_spacing_mm"


def read_archives(path: Path, split: str) -> list[MultiReaderLesion]:
    """Read the lesions of `split`, or of `all`, from one archive or from every archive in a directory."""
    archive_paths = sorted(path.glob("*.npz")) if path.is_dir() else [path]
    if not archive_paths:
        raise InputError(
            f"{path} contains no .npz archive: expected a cohort table, an archive or a directory of archives"
        )
    return [lesion for archive_path in archive_paths for lesion in _read_archive(archive_path, split)]


def _read_archive(path: Path, split: str) -> list[MultiReaderLesion]:
    try:
        with np.load(path) as archive:
            if any(name + SPACING_SUFFIX in archive for name in archive):
                return _read_mask_volumes(archive, path, split)
            arrays = dict(archive)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"cannot read {path} as a NumPy archive: {error}") from None
    return [lesion for lesion in _read_slices(arrays, path) if split in ("all", lesion.split)]


def _read_mask_volumes(archive: Mapping[str, np.ndarray], path: Path, split: str) -> list[MultiReaderLesion]:
    """Read an archive without images, in which the arrays KEY and KEY_spacing_mm describe the lesion KEY."""
    patient_ids, lesions = _read_patient_ids(path.parent), []
    for key in sorted(name for name in archive if not name.endswith(SPACING_SUFFIX)):
        patient_id = patient_ids.get(key, key)
        if split not in ("all", assign_split(patient_id)):
            continue
        readers, spacing_mm = archive[key], archive.get(key + SPACING_SUFFIX, np.empty(0))
        if readers.ndim != 3 or readers.dtype != np.uint8 or not readers.any():
            raise InputError(f"{path}: {key!r} must be a non-empty uint8 array of shape (z, y, x), a bit per reader")
        if spacing_mm.shape != (3,) or not (np.isfinite(spacing_mm) & (spacing_mm > 0)).all():
            raise InputError(f"{path}: '{key}{SPACING_SUFFIX}' must hold three positive voxel sizes, along (z, y, x)")
        masks = _unpack_readers(readers, int(readers.max()).bit_length())
        lesions.append(
            MultiReaderLesion.from_masks(masks, tuple(spacing_mm.tolist()), patient_id, assign_split(patient_id))
        )
    return lesions


def _read_patient_ids(directory: Path) -> dict[str, str]:
    """Map lesion keys to patient IDs, from the CSV files in `directory` that have the columns key and patient_id."""

    patient_ids: dict[str, str] = {}
    for table in map(read_table, sorted(directory.glob("*.csv"))):
        if (key_column := find_column(table, "key")) and (patient_column := find_column(table, "patient_id")):
            patient_ids.update(zip(table[key_column], table[patient_column], strict=True))
    return patient_ids


def _unpack_readers(readers: np.ndarray, reader_count: int) -> np.ndarray:
    """Convert bit j of `readers`, of shape (z, y, x), to index j of booleans of shape (readers, z, y, x)."""
    return readers & (1 << np.arange(reader_count, dtype=np.uint8)).reshape(-1, 1, 1, 1) > 0


def _read_slices(arrays: dict[str, np.ndarray], path: Path) -> list[MultiReaderLesion]:
    """Read an archive in the LIDC layout, in which every array has one row per slice."""
    has_image = "image" in arrays
    if not has_image and "readers" in arrays:
        arrays["image"] = np.zeros(arrays["readers"].shape, np.uint8)
    has_volumes = "nodule" in arrays
    required_names = ["image", "readers", "patient", "spacing_mm", "split"]
    if has_volumes:
        required_names += ["slice", "thickness_mm"]
    if missing_names := [name for name in required_names if name not in arrays]:
        raise InputError(f"{path} lacks the arrays {', '.join(missing_names)}")
    image, readers = arrays["image"], arrays["readers"]
    if image.ndim != 3 or readers.shape != image.shape:
        raise InputError(
            f"{path}: 'image' and 'readers' must have one shape (slices, y, x), got {image.shape} and {readers.shape}"
        )
    for name in required_names:
        if arrays[name].shape[:1] != image.shape[:1]:
            raise InputError(f"{path}: {name!r} must have {len(image)} values, one per slice, got {arrays[name].shape}")

    rows_by_lesion = defaultdict(list)
    for row in np.argsort(arrays["slice"], kind="stable") if has_volumes else range(len(image)):
        rows_by_lesion[arrays["patient"][row], arrays["nodule"][row] if has_volumes else row].append(row)
    lesions = []
    for (patient_id, _), rows in sorted(rows_by_lesion.items()):
        pixel_mm = float(arrays["spacing_mm"][rows[0]])
        thickness_mm = float(arrays["thickness_mm"][rows[0]]) if has_volumes else 1.0
        lesions.append(
            MultiReaderLesion(
                image=image[rows],
                masks=_unpack_readers(readers[rows], ARCHIVE_READER_COUNT),
                spacing_mm=(thickness_mm, pixel_mm, pixel_mm),
                patient_id=str(patient_id),
                split=str(arrays["split"][rows[0]]),
                has_units=image.dtype != np.uint8,
                has_image=has_image,
            )
        )
    return lesions
