"""Times the loading of a lesion, against reading only the DICOM headers and against SimpleITK's readers.

python -m benchmarks.loading DATA_DIRECTORY
"""

import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import generate_uid

from benchmarks.datasets import extract_chest_ct
from benchmarks.timing import measure_best_time
from reliomics.imaging.files import load_files
from reliomics.imaging.inventory import find_outlines
from reliomics.pipeline.measurement import SLAB_MARGIN_MM
from reliomics.preprocessing.resampling import Resample
from tests.support.dicom_builders import make_rtstruct, write_datasets

SLICE_SPACING_MM = 0.625


def write_long_series(template: Path, directory: Path, slice_count: int, side_px: int) -> Path:
    """Write copies of the slice `template` as a series, with an RTSTRUCT of a 10 mm lesion at its centre."""
    directory.mkdir()
    dataset = pydicom.dcmread(template)
    dataset.PixelData = dataset.pixel_array[:side_px, :side_px].tobytes()
    dataset.Rows = dataset.Columns = side_px
    for index in range(slice_count):
        dataset.SOPInstanceUID = generate_uid()
        dataset.InstanceNumber = index
        dataset.ImagePositionPatient = [0, 0, index * SLICE_SPACING_MM]
        dataset.save_as(directory / f"{index}.dcm")
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    circle = np.column_stack([30 + 5 * np.cos(angles), 30 + 5 * np.sin(angles), np.zeros(40)])
    contours = [circle + np.array([0, 0, (slice_count // 2 + index) * SLICE_SPACING_MM]) for index in range(16)]
    return write_datasets(directory, make_rtstruct([dataset], {"GTV": contours}))


def load_lesions(directory: Path) -> None:
    """Index `directory` and load every lesion in it, as `run` does."""
    with find_outlines(directory) as inventory:
        for outline in inventory.outlines:
            outline.load(SLAB_MARGIN_MM)


def read_headers(directory: Path) -> None:
    """Parse the header of every DICOM file under `directory`."""
    for path in directory.rglob("*.dcm"):
        pydicom.dcmread(path, stop_before_pixels=True)


def read_with_simpleitk(directory: Path) -> None:
    """Read the image series alone, without an outline."""
    series_directory = directory / "ct" if (directory / "ct").is_dir() else directory
    sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series_directory)))


def time_reader(read: Callable[[Path], object], directory: Path, repeat_count: int = 3) -> float:
    """Return the best CPU seconds of `read(directory)`, with the files in the page cache."""
    return measure_best_time(lambda: read(directory), repeat_count=repeat_count)


def measure_peak_heap_mb(directory: Path) -> float:
    """Return the peak traced allocation of `load_lesions`."""
    tracemalloc.start()
    load_lesions(directory)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def report_dicom(name: str, directory: Path, repeat_count: int = 3) -> None:
    """Print the table row for the DICOM case in `directory`."""
    seconds = time_reader(load_lesions, directory, repeat_count)
    header_seconds = time_reader(read_headers, directory, repeat_count)
    simpleitk_seconds = time_reader(read_with_simpleitk, directory, repeat_count=1)
    cells = " | ".join(
        f"{value:.2f}" for value in (seconds, header_seconds, seconds / header_seconds, simpleitk_seconds)
    )
    print(f"| {name} | {cells} | {measure_peak_heap_mb(directory):.0f} |", flush=True)


def report_nifti(directory: Path) -> None:
    """Print the table row for the DICOM case in `directory`, converted to NIfTI with 1 mm slices."""
    with find_outlines(directory) as inventory:
        lesion = inventory.outlines[0].load()
    paths = directory / "ct.nii.gz", directory / "mask.nii.gz"
    images = Resample(spacing_mm=(0, 0, 1), round=True).apply(lesion.image, lesion.mask)
    for image, path in zip(images, paths, strict=True):
        sitk.WriteImage(sitk.Cast(image, sitk.sitkInt16), path, useCompression=True)
    seconds = time_reader(
        lambda _: load_files(*paths, lesion_id="a", modality="CT", margin_mm=SLAB_MARGIN_MM), directory
    )
    simpleitk_seconds = time_reader(lambda _: [sitk.ReadImage(path) for path in paths], directory)
    name = "the same as .nii.gz, 402 slices, with its mask"
    print(f"| {name} | {seconds:.2f} | | | {simpleitk_seconds:.2f} | |", flush=True)


def main(data_directory: Path) -> None:
    print("| input | Reliomics (s) | pydicom, headers only (s) | ratio | SimpleITK, image only (s) | peak heap (MB) |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        case_directory = extract_chest_ct(data_directory, root)
        template = min((case_directory / "ct").iterdir())
        report_dicom("lung1_001: 134 slices, SEG and RTSTRUCT", case_directory)
        report_nifti(case_directory)
        report_dicom("2,000 slices of 512 x 512", write_long_series(template, root / "long", 2_000, 512))
        report_dicom(
            "20,000 slices of 64 x 64", write_long_series(template, root / "longest", 20_000, 64), repeat_count=1
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
