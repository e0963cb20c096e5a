"""Times the samplers against feature extraction, and characterises them on tumours larger than any LIDC nodule.

python -m benchmarks.sampling DATA_DIRECTORY [--every N] [--figure FILE]
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.timing import measure_best_time
from reliomics.imaging.masks import count_voxels
from reliomics.sampler_training import scores
from reliomics.sampling import draw_outlines, sample_outlines
from reliomics.sampling.window import compute_diameter_mm

DIAMETER_BIN_EDGES_MM = (0, 20, 35, 50, 70, 150)
SOFT_TISSUE_HU = -100


def measure_cpu_time(function: Callable[[], object]) -> float:
    """Return the lower CPU seconds of two calls of `function`."""
    return measure_best_time(function, repeat_count=2)


def load_largest_slices(data_directory: Path, stride: int) -> list[tuple[float, sitk.Image, sitk.Image]]:
    """Return the diameter in mm, image and mask of the largest slice of every `stride`-th tumour, by diameter."""
    cases = []
    for row in pd.read_csv(data_directory / "nsclc" / "cohort.csv").iloc[::stride].itertuples():
        image, mask = (sitk.ReadImage(data_directory / "nsclc" / name) for name in (row.image, row.mask))
        if (voxels := sitk.GetArrayFromImage(mask) > 0).any():
            z = int(voxels.sum(axis=(1, 2)).argmax())
            clipped = sitk.Clamp(image[:, :, z : z + 1], lowerBound=-1024, upperBound=200)
            cases.append((compute_diameter_mm(voxels, mask.GetSpacing()[::-1]), clipped, mask[:, :, z : z + 1]))
    return sorted(cases, key=lambda case: case[0])


def measure_tumour(diameter_mm: float, image: sitk.Image, mask: sitk.Image, params: dict) -> dict[str, float]:
    """Return the agreement, spread and timings of 100 samples of one tumour."""
    from reliomics.features import extract_features

    draws = draw_outlines(image, mask, n=100, seed=0, sampler="learned", device="cpu")
    given_mask, masks = sitk.GetArrayFromImage(mask) > 0, draws.masks
    area_ratios = count_voxels(masks) / given_mask.sum()
    outside_mm = ndimage.distance_transform_edt(~given_mask, mask.GetSpacing()[::-1])
    in_tissue_mm = (masks * outside_mm * (sitk.GetArrayViewFromImage(image) > SOFT_TISSUE_HU)).max(axis=(1, 2, 3))
    return {
        "diameter_mm": diameter_mm,
        "dice": scores.compute_mean_dice(masks, given_mask),
        "area_p05": np.percentile(area_ratios, 5),
        "area_p95": np.percentile(area_ratios, 95),
        "tissue_p50_mm": np.median(in_tissue_mm),
        "tissue_p95_mm": np.percentile(in_tissue_mm, 95),
        "rejected": draws.rejected_count,
        "learned_ms": 1e3 * measure_cpu_time(partial(sample_outlines, image, mask, device="cpu")),
        "geometric_ms": 1e3 * measure_cpu_time(partial(sample_outlines, image, mask, sampler="geometric")),
        "features_ms": 1e3 * measure_cpu_time(partial(extract_features, image, masks, params, 1)),
    }


def benchmark_sphere(sampler: str, diameter_mm: float) -> dict[str, object]:
    """Time 100 samples of a sphere with 1 mm voxels. The peak memory is meaningful only in a new process."""
    squared_mm = np.arange(-diameter_mm / 2 - 12, diameter_mm / 2 + 12, dtype=np.float32) ** 2
    sphere = squared_mm[:, None, None] + squared_mm[:, None] + squared_mm <= (diameter_mm / 2) ** 2
    voxels = 20 * np.random.default_rng(0).standard_normal(sphere.shape, np.float32) - np.float32(850) * ~sphere
    image, mask = sitk.GetImageFromArray(voxels), sitk.GetImageFromArray(sphere.astype(np.uint8))
    sample_outlines(image[:, :, 20:21], mask[:, :, 20:21], sampler=sampler, device="cpu")
    start = time.process_time()
    masks = sample_outlines(image, mask, sampler=sampler, device="cpu")
    return {
        "sampler": sampler,
        "diameter_mm": diameter_mm,
        "seconds": time.process_time() - start,
        "result_mb": masks.nbytes / 1e6,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }


def draw_figure(cases: list[tuple[float, sitk.Image, sitk.Image]], path: Path) -> None:
    """Save a figure of 15 sampled outlines on each of 18 tumours from the largest two thirds."""
    from reliomics.reports.plots import style

    figure = style.create_figure(15, 8)
    indices = np.linspace(len(cases) // 3, len(cases) - 1, 18).astype(int)
    for axes, index in zip(figure.subplots(3, 6).flat, indices, strict=True):
        diameter_mm, image, mask = cases[index]
        axes.imshow(sitk.GetArrayViewFromImage(image)[0], cmap="gray", vmin=-1000, vmax=300)
        for sample in sample_outlines(image, mask, n=15):
            axes.contour(sample[0], [0.5], colors=style.ORANGE, linewidths=0.5)
        axes.contour(sitk.GetArrayViewFromImage(mask)[0], [0.5], colors=style.BLUE, linewidths=1.2)
        axes.set(title=f"{diameter_mm:.0f} mm", xticks=[], yticks=[])
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every N-th tumour")
    parser.add_argument("--figure", type=Path, help="draw 15 outlines on each of 18 large tumours")
    options = parser.parse_args()

    # These run first, while this process is small, because a child inherits its parent's peak memory.
    sphere_rows = []
    for sampler in ("learned", "geometric"):
        for diameter_mm in (30.0, 70.0, 150.0):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                sphere_rows.append(executor.submit(benchmark_sphere, sampler, diameter_mm).result())
    print(pd.DataFrame(sphere_rows).round(1).to_string(index=False), end="\n\n")

    from reliomics.profiles.profile import load_profile

    params = load_profile("lung-ct-paper").settings.features
    cases = load_largest_slices(options.data, options.every)
    table = pd.DataFrame([measure_tumour(*case, params) for case in cases])
    groups = table.groupby(pd.cut(table.pop("diameter_mm"), DIAMETER_BIN_EDGES_MM), observed=True)
    print(groups.median().assign(tumours=groups.size(), lowest_dice=groups["dice"].min()).round(2).to_string())
    ratio = table["learned_ms"] / table["features_ms"]
    print(f"\nlearned / features: median {ratio.median():.2f}, under 1 for {(ratio < 1).mean():.0%} of {len(ratio)}")
    print(f"rejected draws: {table['rejected'].sum()} for {100 * len(table)} kept")
    if options.figure:
        draw_figure(cases, options.figure)


if __name__ == "__main__":
    main()
