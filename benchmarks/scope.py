"""How often the image check places a lesion in the lung: real lung tumours, and spheres in a real chest CT.

    python -m benchmarks.scope DATA [--seed N]

The spheres of seeds 0 to 2 were used to develop the rule.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.datasets import extract_chest_ct
from reliomics.imaging.files import load_files
from reliomics.imaging.inventory import find_outlines
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import make_image_like
from reliomics.pipeline.lung_contact import measure_lung_contact

RADII_MM = (6, 10, 15, 22, 30)
SPHERES_PER_RADIUS = 12
EMPTY_MASKS = ["P003", "P256", "P263", "P327", "P391"]


def load_tumours(data: Path) -> Iterator[tuple[str, Lesion]]:
    """Yield each lung tumour, with its site."""
    cohort = pd.read_csv(data / "nsclc/cohort.csv", index_col="patient_id").drop(EMPTY_MASKS)
    for name, row in cohort.iterrows():
        lesion = load_files(data / "nsclc" / row["image"], data / "nsclc" / row["mask"], lesion_id=str(name))
        yield f"real tumour, {row['site']}", lesion


def load_chest(data: Path) -> tuple[sitk.Image, np.ndarray]:
    """Return the CT of lung1_001 at half its in-plane resolution, and the union of its lung and tumour outlines."""
    with tempfile.TemporaryDirectory() as directory:
        inventory = find_outlines(extract_chest_ct(data, Path(directory)), ["Lung-Left", "Lung-Right", "GTV-1"])
        lesions = [reference.load() for reference in inventory.outlines]
    lungs = np.any([sitk.GetArrayFromImage(lesion.mask[::2, ::2]) for lesion in lesions], axis=0)
    return lesions[0].image[::2, ::2], lungs


def generate_spheres(image: sitk.Image, lungs: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, Lesion]]:
    """Yield spheres with their region. Those outside the lung lie within 4 mm of it, which is the hardest case."""
    hu, spacing = sitk.GetArrayFromImage(image), np.array(image.GetSpacing()[::-1])
    labels, _ = ndimage.label([ndimage.binary_fill_holes(plane > -400) for plane in hu])
    body = labels == np.bincount(labels[labels > 0]).argmax()
    outside_mm, inside_mm = (ndimage.distance_transform_edt(mask, spacing) for mask in (~lungs, lungs))
    z, y, x = np.ogrid[tuple(map(slice, hu.shape))]
    # The index ranges are those of this scan.
    is_below_lung = np.maximum.accumulate(lungs[::-1])[::-1] & (z < 45)
    is_central = ~is_below_lung & (abs(x - 128) < 28) & (y > 88) & (y < 175) & (z >= 40) & (z < 105)
    is_hilar = (abs(x - 128) < 34) & (abs(y - 130) < 16) & (abs(z - 72) < 12)
    is_wall = ~is_below_lung & ~is_central
    extrapulmonary_regions = {
        "liver dome": is_below_lung & (x < 128),
        "spleen and stomach": is_below_lung & (x >= 128),
        "mediastinum": is_central & (y < 145),
        "spine": is_central & (y >= 145),
        "breast and anterior wall": is_wall & (y < 110),
        "other chest wall": is_wall & (y >= 110),
    }
    for radius_mm in RADII_MM:
        is_tangent = body & (outside_mm >= radius_mm) & (outside_mm <= radius_mm + 4)
        is_attached = (inside_mm > 0.3 * radius_mm) & (inside_mm < radius_mm)
        centres_by_region = {f"outside: {name}": is_tangent & mask for name, mask in extrapulmonary_regions.items()} | {
            "outside: among bowel gas": (z > 8) & (z < 24) & (abs(x - 155) < 35) & (abs(y - 100) < 20),
            "inside: pleural-based": is_attached & ~is_hilar,
            "inside: hilar": is_attached & is_hilar,
            "inside: parenchymal": inside_mm > min(radius_mm, 20),
        }
        for region, is_centre in centres_by_region.items():
            centres = np.argwhere(is_centre)
            for centre in rng.choice(centres, min(SPHERES_PER_RADIUS, len(centres)), replace=False):
                start = max(centre[0] - 15, 0)
                slab = image[:, :, int(start) : int(centre[0]) + 16]
                offsets = zip((z[start : centre[0] + 16], y, x), centre, spacing, strict=True)
                mask = sum(((axis - index) * step) ** 2 for axis, index, step in offsets) <= radius_mm**2
                if region.startswith("inside"):
                    slab = make_image_like(np.where(mask, 30, sitk.GetArrayViewFromImage(slab)), slab)
                yield region, Lesion(slab, make_image_like(mask.astype(np.uint8), slab), f"{radius_mm} mm at {centre}")


def main() -> None:
    """Print, for each group of lesions, how many the check places in the lung."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=3, help="The seed of the spheres' positions.")
    parser.add_argument("--csv", type=Path, help="Write the measurements of each lesion to this file.")
    arguments = parser.parse_args()

    spheres = generate_spheres(*load_chest(arguments.data), np.random.default_rng(arguments.seed))
    table = pd.DataFrame(
        {"group": group, "lesion": lesion.lesion_id, **vars(contact), "in_lung": contact.is_in_lung}
        for source in (load_tumours(arguments.data), spheres)
        for group, lesion in source
        for contact in [measure_lung_contact(lesion)]
    )
    print(table.groupby("group")["in_lung"].agg(lesions="size", in_lung="sum"))
    if arguments.csv:
        table.to_csv(arguments.csv, index=False)


if __name__ == "__main__":
    main()
