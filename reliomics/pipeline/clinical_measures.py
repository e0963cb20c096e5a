"""The measures that a radiologist expects of any lesion, from the given outline on the unprocessed image."""

from dataclasses import dataclass
from typing import Self

import SimpleITK as sitk

from reliomics.imaging.diameters import compute_longest_diameters_mm
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_bounding_box
from reliomics.imaging.peaks import PEAK_RADIUS_MM, compute_sphere_means
from reliomics.imaging.units import SUV_BODY_WEIGHT


@dataclass(frozen=True)
class ClinicalMeasures:
    """A lesion's diameters and, for a PET in SUV by body weight, its uptake. The names are columns of report.csv.

    Attributes:
        longest_diameter_mm: The longest diameter within any one axial slice.
        longest_diameter_3d_mm: The longest diameter in any direction.
        suv_max: The highest SUV in the outline.
        suv_mean: The mean SUV in the outline.
        suv_peak: The highest mean SUV of a 1 ml sphere that is centred on a voxel of the outline.
        metabolic_volume_ml: The volume of the outline. No threshold is applied.
        tlg_g: The total lesion glycolysis, which is `suv_mean` times `metabolic_volume_ml`.
    """

    longest_diameter_mm: float
    longest_diameter_3d_mm: float
    suv_max: float | None = None
    suv_mean: float | None = None
    suv_peak: float | None = None
    metabolic_volume_ml: float | None = None
    tlg_g: float | None = None

    @classmethod
    def from_lesion(cls, lesion: Lesion, *other_sequences: Lesion) -> Self:
        """Measure the diameters of `lesion`, and the uptake on it or, as with CT and PET, on the only PET besides."""
        diameters_mm = compute_longest_diameters_mm(lesion.mask)
        pet_lesions = [item for item in (lesion, *other_sequences) if item.intensity_unit == SUV_BODY_WEIGHT]
        if not pet_lesions or (pet_lesions[0] is not lesion and len(pet_lesions) > 1):
            return cls(*diameters_mm)
        lesion = pet_lesions[0]
        box = compute_bounding_box(lesion.mask, PEAK_RADIUS_MM)
        suv = sitk.GetArrayViewFromImage(lesion.image)[box].astype(float)
        mask = sitk.GetArrayViewFromImage(lesion.mask)[box] != 0
        suv_mean, volume_ml = float(suv[mask].mean()), lesion.volume_mm3 / 1000
        return cls(
            *diameters_mm,
            suv_max=float(suv[mask].max()),
            suv_mean=suv_mean,
            suv_peak=float(compute_sphere_means(suv, lesion.image.GetSpacing()[::-1])[mask].max()),
            metabolic_volume_ml=volume_ml,
            tlg_g=suv_mean * volume_ml,
        )
