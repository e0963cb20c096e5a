"""Measures the time and peak memory of 851 features for 101 outlines of a large tumour.

    python -m benchmarks.features_memory DATA_DIRECTORY [--voxels 400000] [--all-families]

With --all-families, every family in the catalog is computed on the unfiltered image instead.

The largest tumour in DATA_DIRECTORY/nsclc and its sampled outlines are resampled to that voxel count. The features are
computed in a new process, whose peak memory includes the interpreter, the image and the masks.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from reliomics.features import compile_kernels, extract_features
from reliomics.features.catalog import FAMILIES


def measure_extraction(case_path: Path, params: dict[str, object]) -> None:
    """Extract the features of the image and masks in an .npz file, and print the CPU time and peak memory."""
    compile_kernels()
    with np.load(case_path) as case:
        image, masks = sitk.GetImageFromArray(case["image"]), case["masks"]
    start = time.process_time()
    table = extract_features(image, masks, params)
    peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    print(
        f"{masks[0].sum():,} voxels, {len(table)} outlines, {table.notna().all().sum()} features: "
        f"{time.process_time() - start:.1f} s of CPU time, peak {peak_kb / 1e6:.2f} GB, "
        f"of which the masks are {masks.nbytes / 1e9:.2f} GB"
    )


def main() -> None:
    # Imported here so that they do not count towards the memory of the spawned process.
    from scipy import ndimage

    from benchmarks.datasets import load_tumours, read_clipped_image, stack_with_samples
    from benchmarks.features import PARAMETER_SETS

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--voxels", type=int, default=400_000)
    parser.add_argument("--all-families", action="store_true")
    arguments = parser.parse_args()
    params = PARAMETER_SETS["3D, 851"]
    if arguments.all_families:
        classes = {name: None for name, family in FAMILIES.items() if not family.requires_force_2d}
        params = {"setting": {"ibsi": True, "lowerBinEdge": -1024}, "featureClass": classes}
    path, mask = load_tumours(arguments.data)[-1]
    image = read_clipped_image(path)
    zoom = np.array([3, 1, 1]) * np.cbrt(arguments.voxels / (3 * mask.sum()))
    values = ndimage.zoom(sitk.GetArrayFromImage(image), zoom, order=1)
    z, y, x = (  # nearest-neighbour indices
        np.rint(np.linspace(0, old_size - 1, new_size)).astype(int)
        for old_size, new_size in zip(mask.shape, values.shape, strict=True)
    )
    with tempfile.TemporaryDirectory() as directory:
        case_path = Path(directory, "case.npz")
        np.savez(case_path, image=values, masks=stack_with_samples(image, mask).take(x, 3).take(y, 2).take(z, 1))
        process = multiprocessing.get_context("spawn").Process(target=measure_extraction, args=(case_path, params))
        process.start()
        process.join()
    raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
