"""Loaders for the public data sets that several benchmarks share."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.imaging.masks import make_image_like
from reliomics.sampling import sample_outlines


def extract_chest_ct(data_directory: Path, output_directory: Path) -> Path:
    """Extract the DICOM case lung1_001 into `output_directory`, and return the case's directory."""
    with tarfile.open(data_directory / "dicom" / "lung1_001.tar.xz") as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory / "lung1_001"


def load_tumours(data_directory: Path) -> list[tuple[Path, np.ndarray]]:
    """Return the image path and the boolean mask of each non-empty NSCLC tumour, by increasing voxel count."""
    directory = data_directory / "nsclc"
    tumours = [
        (directory / row.image, sitk.GetArrayFromImage(sitk.ReadImage(directory / row.mask)) > 0)
        for row in pd.read_csv(directory / "cohort.csv").itertuples()
    ]
    return sorted(((path, mask) for path, mask in tumours if mask.any()), key=lambda tumour: tumour[1].sum())


def read_clipped_image(path: Path) -> sitk.Image:
    """Read a CT image, clipped to the intensity range of the lung profiles."""
    return sitk.Clamp(sitk.ReadImage(path), lowerBound=-1024, upperBound=200)


def extract_largest_slice(image: sitk.Image, mask: np.ndarray) -> tuple[sitk.Image, np.ndarray]:
    """Crop an image and its (z, y, x) mask to the slice with the largest mask area."""
    z = int(mask.sum(axis=(1, 2)).argmax())
    return image[:, :, z : z + 1], mask[z : z + 1]


def stack_with_samples(image: sitk.Image, mask: np.ndarray) -> np.ndarray:
    """Return `mask` followed by 100 samples of the learned sampler, with shape (101, z, y, x)."""
    samples = sample_outlines(image, make_image_like(mask.astype(np.uint8), image), n=100, seed=0)
    return np.concatenate([mask[None], samples])
