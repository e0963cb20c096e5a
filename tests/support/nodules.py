"""Synthetic spherical lung nodules, for the tests of samplers."""

import numpy as np
import SimpleITK as sitk


def array_to_image(voxels, spacing_mm):
    """Convert (z, y, x) intensities or booleans to an image. `spacing_mm` is ordered (z, y, x) too."""
    image = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
    image.SetSpacing(tuple(map(float, spacing_mm[::-1])))
    return image


def compute_radii(diameter_mm, spacing_mm, single_slice, margin_mm=14):
    """Compute each voxel's distance in mm from the centre of a grid that contains the nodule and `margin_mm`."""
    half_sizes = (int((diameter_mm / 2 + margin_mm) / spacing) for spacing in spacing_mm)
    z, y, x = (np.arange(-size, size + 1) * spacing for size, spacing in zip(half_sizes, spacing_mm, strict=True))
    return np.sqrt((0 if single_slice else z[:, None, None] ** 2) + y[None, :, None] ** 2 + x**2)


def simulate_hounsfield_units(radii_mm, diameter_mm, seed=0):
    """Simulate a solid nodule in lung, with a blurred edge and Gaussian noise."""
    solid_fraction = (1 + np.tanh((diameter_mm / 2 - 0.4 - radii_mm) / 0.8)) / 2
    return (-850 + 880 * solid_fraction + np.random.default_rng(seed).normal(0, 25, radii_mm.shape)).astype(np.int16)


def make_spherical_nodule(diameter_mm=16, spacing_mm=(2, 0.7, 0.7), single_slice=False):
    """Return the image, the mask, and the mask as a boolean array. `single_slice` keeps only the central slice."""
    radii_mm = compute_radii(diameter_mm, spacing_mm, single_slice)
    mask_array = radii_mm <= diameter_mm / 2
    image = array_to_image(simulate_hounsfield_units(radii_mm, diameter_mm), spacing_mm)
    return image, array_to_image(mask_array, spacing_mm), mask_array


def write_multi_reader_cohort(directory, patient_count=8, reader_sd_mm=0.6, split=None):
    """Write NIfTI nodules with three readers' masks, whose radii have the SD `reader_sd_mm`; return the table's path.

    `split` maps a patient's index to the value of an optional column `Split`.
    """
    rng, spacing_mm = np.random.default_rng(0), (2.5, 0.8, 0.8)
    lines = ["patient_id,reader,image,mask" + ",Split" * bool(split)]
    for index in range(patient_count):
        diameter_mm = 8 + index % 8
        radii_mm = compute_radii(diameter_mm, spacing_mm, single_slice=False, margin_mm=8)
        image = array_to_image(simulate_hounsfield_units(radii_mm, diameter_mm, seed=index), spacing_mm)
        sitk.WriteImage(image, directory / f"p{index}.nii")
        for reader in "abc":
            mask = radii_mm <= diameter_mm / 2 + rng.normal(0, reader_sd_mm)
            sitk.WriteImage(array_to_image(mask, spacing_mm), directory / f"p{index}{reader}.nii")
            row = f"p{index},{reader},p{index}.nii,p{index}{reader}.nii"
            lines.append(f"{row},{split(index)}" if split else row)
    (directory / "cohort.csv").write_text("\n".join(lines))
    return directory / "cohort.csv"
