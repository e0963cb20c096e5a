"""Reading of NIfTI, NRRD and MetaImage files: the header eagerly, and the slices on demand."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging import limits, nifti
from reliomics.imaging.geometry import VoxelGrid, format_spacing, require_orthogonal_axes
from reliomics.imaging.intensity import fill_padding, narrow_dtype
from reliomics.imaging.parse_errors import VOLUME_SUFFIXES, sanitise_text, translate_parse_errors
from reliomics.imaging.volume import Volume

_FORMATS = {".nii": "NIfTI", ".gz": "NIfTI", ".nrrd": "NRRD", ".nhdr": "NRRD", ".mha": "MetaImage", ".mhd": "MetaImage"}
_IMAGE_IO_NAMES = {"NIfTI": "NiftiImageIO", "NRRD": "NrrdImageIO", "MetaImage": "MetaImageIO"}
_NIFTI_FLOAT_DTYPES = {"16": "f4", "64": "f8"}


def get_file_format(path: Path) -> str | None:
    """Return "NIfTI", "NRRD" or "MetaImage" from the suffix, or None for a path to be scanned for DICOM."""
    return _FORMATS[path.suffix.lower()] if path.name.lower().endswith(VOLUME_SUFFIXES) and not path.is_dir() else None


@dataclass(frozen=True, eq=False)
class VolumeFile:
    """A volume file with a validated header.

    Attributes:
        path: The file.
        grids: Its grid, in its own axis order. A NIfTI file whose sform contradicts its qform or its pixdim has a
            grid for each.
        component_count: The number of values per voxel, such as the layers of a 3D Slicer segmentation.
        metadata: The header fields, as ITK reports them.
    """

    path: Path
    grids: tuple[VoxelGrid, ...]
    component_count: int
    metadata: dict[str, str]

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read and validate the header of `path`.

        Raises:
            InputError: If the file is missing, corrupt, over a limit, or not one real-valued volume on an orthogonal
                grid.
        """
        name = sanitise_text(path.name)
        if not path.is_file():
            raise InputError(f"{path} does not exist")
        with _open_reader(path) as (reader, _, grids):
            size, component_count = reader.GetSize(), reader.GetNumberOfComponents()
            limits.require_at_most(limits.MAX_MATRIX_SIZE, sorted(size)[-2], f"pixels along a side of {name}")
            limits.require_at_most(limits.MAX_SLICES, max(size), f"slices in {name}")
            limits.require_at_most(limits.MAX_VOXELS, math.prod(size) * component_count, f"voxels in {name}")
            if (volume_count := math.prod(size[3:])) > 1:
                raise InputError(
                    f"{name} contains {volume_count} volumes (phases or channels), expected 1: "
                    "save the one to measure as a separate file"
                )
            metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
            if get_file_format(path) == "NIfTI":
                _require_single_component(component_count, name)
            grid = grids[0]
            require_orthogonal_axes(grid.axes, name)
            if "complex" in (pixel_type := sitk.GetPixelIDValueAsString(reader.GetPixelID())):
                raise InputError(f"{name} has the pixel type {pixel_type!r}, expected real values")
            if not (np.abs(grid.origin) < limits.MAX_COORDINATE_MM).all():
                raise InputError(
                    f"{name} has the origin {grid.origin.tolist()}, "
                    f"expected coordinates within {limits.MAX_COORDINATE_MM:,.0f} mm of zero"
                )
            return cls(path, _drop_equivalent_grids(grids), component_count, metadata)

    @property
    def grid(self) -> VoxelGrid:
        """The first of `grids`, on which `read_volume` places the voxels."""
        return self.grids[0]

    @property
    def name(self) -> str:
        """The file name, for use in messages."""
        return sanitise_text(self.path.name)

    def read_volume(self, modality: str, slices: range | None = None, keep_stored_precision: bool = False) -> Volume:
        """Read the file as an image.

        Args:
            modality: The DICOM modality code, which determines how padding is detected and filled.
            slices: The indices along the file's third axis. By default, all.
            keep_stored_precision: Preserve the file's pixel type and unrounded spacing.

        Raises:
            InputError: If the file is truncated or corrupt, has several components per voxel, or states two spacings.
        """
        self._require_single_spacing()
        _require_single_component(self.component_count, self.name)
        slices = slices or range(self.grid.size[2])
        values, padding = fill_padding(self._read_slices(slices)[0][..., 0], modality)
        grid = self.grid.crop(np.array([0, 0, slices.start]), np.array([*self.grid.size[:2], slices.stop]))
        slice_padding = [None] * len(values) if padding is None else list(padding)
        values = values if keep_stored_precision else narrow_dtype(values)
        return Volume(values, grid, slice_padding, keep_stored_precision=keep_stored_precision)

    def read_stored_image(self) -> sitk.Image:
        """Read the file with its own axes, dimension and pixel type. The errors are those of `read_volume`."""
        self._require_single_spacing()
        _require_single_component(self.component_count, self.name)
        voxels, _ = self._read_slices(range(self.grid.size[2]))
        with _open_reader(self.path) as (reader, _, _):
            image = sitk.GetImageFromArray(voxels.reshape(reader.GetSize()[::-1]), isVector=False)
            image.SetOrigin(reader.GetOrigin())
            image.SetSpacing(reader.GetSpacing())
            image.SetDirection(reader.GetDirection())
        return image

    def read_nonzero_slices(self) -> tuple[np.ndarray, int]:
        """Read a contiguous range of slices outside which every voxel is 0.

        Returns:
            The voxels, of shape (z, y, x, components), and the index of the first slice.
        """
        has_zero_intercept = float(self.metadata.get("scl_inter", 0)) == 0
        return self._read_slices(range(self.grid.size[2]), trim_zeros=has_zero_intercept)

    def _require_single_spacing(self) -> None:
        for grid in self.grids:
            if not _has_same_spacing(grid, self.grid):
                raise InputError(
                    f"{self.name} has voxels of {format_spacing(self.grid.spacing_mm)} in its sform, "
                    f"but of {format_spacing(grid.spacing_mm)} in pixdim: correct one"
                )

    def _read_slices(self, slices: range, trim_zeros: bool = False) -> tuple[np.ndarray, int]:
        with _open_reader(self.path) as (reader, nifti_stream, _):
            non_finite_indices = None
            if nifti_stream:
                copy_path = Path(reader.GetFileName())
                nonzero_slices = self._copy_nifti_slices(nifti_stream, copy_path, slices)
                slices = nonzero_slices if trim_zeros else slices
                non_finite_indices = self._find_non_finite_indices(copy_path, slices)
            if len(slices) < self.grid.size[2]:
                extra_axis_count = reader.GetDimension() - 3
                reader.SetExtractIndex([0, 0, slices.start, *[0] * extra_axis_count])
                reader.SetExtractSize([*self.grid.size[:2].tolist(), len(slices), *[1] * extra_axis_count])
            shape = (len(slices), *self.grid.size[1::-1], self.component_count)
            voxels = sitk.GetArrayFromImage(reader.Execute()).reshape(shape)
            if non_finite_indices is not None:
                voxels.reshape(-1)[non_finite_indices] = np.nan
            return voxels, slices.start

    def _get_nifti_layout(self) -> tuple[int, int]:
        """Return the byte offset of the first slice, and the number of bytes per slice."""
        slice_bytes = int(self.grid.size[:2].prod()) * int(self.metadata["bitpix"]) // 8
        return int(float(self.metadata["vox_offset"])), slice_bytes

    def _copy_nifti_slices(self, source: BinaryIO, copy_path: Path, slices: range) -> range:
        """Write `slices` into the sparse file `copy_path`, and return the range that spans the non-zero ones."""
        offset, slice_bytes = self._get_nifti_layout()
        expected_bytes = offset + slice_bytes * int(self.grid.size[2])
        limits.require_at_most(limits.MAX_FILE_BYTES, expected_bytes, f"bytes in {self.name}")
        for position in range(nifti.HEADER_BYTES, offset, slice_bytes):  # skips the header extensions
            if not source.read(min(slice_bytes, offset - position)):
                break
        zero_slice, nonzero_indices = bytes(slice_bytes), []
        with copy_path.open("r+b") as target:
            target.truncate(offset)
            target.truncate(expected_bytes)  # extends the file with zeros that occupy no disk space
            for index in range(self.grid.size[2]):
                if len(data := source.read(slice_bytes)) < slice_bytes:
                    raise InputError(f"{self.name} is truncated: it ends in slice {index + 1} of {self.grid.size[2]}")
                if index in slices and data != zero_slice:
                    target.seek(offset + index * slice_bytes)
                    target.write(data)
                    nonzero_indices.append(index)
        source.read(1)  # reading to the end makes gzip verify its checksum
        return range(min(nonzero_indices, default=slices.start), max(nonzero_indices, default=slices.start) + 1)

    def _find_non_finite_indices(self, copy_path: Path, slices: range) -> np.ndarray | None:
        """Return the flat indices of NaN and infinite values within `slices`, or None for an integer type."""
        if not (dtype := _NIFTI_FLOAT_DTYPES.get(self.metadata["datatype"])):
            return None
        offset, slice_bytes = self._get_nifti_layout()
        byte_order = "<" if np.fromfile(copy_path, np.uint8, 1)[0] else ">"  # the first field is the int32 348
        voxel_count = int(self.grid.size[:2].prod()) * len(slices)
        values = np.fromfile(copy_path, byte_order + dtype, voxel_count, offset=offset + slices[0] * slice_bytes)
        return np.flatnonzero(~np.isfinite(values))


@contextmanager
def _open_reader(path: Path) -> Iterator[tuple[sitk.ImageFileReader, BinaryIO | None, list[VoxelGrid]]]:
    """Yield an ITK reader that has read the header, the stream of a NIfTI file after its header, and the grids.

    For NIfTI, the reader points to a temporary copy of the corrected header, and the caller copies slices into it from
    the stream. Given the original, ITK zero-fills a truncated file, reads scan.nii in place of scan.nii.gz, and
    converts NaN to 0. There is a grid for each of `list_header_variants`.
    """
    file_format = get_file_format(path) or ""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_IMAGE_IO_NAMES[file_format])
    with translate_parse_errors(path, f"is truncated or corrupt, or is not {file_format} on an orthogonal grid"):
        if file_format != "NIfTI":
            reader.SetFileName(str(path))
            reader.ReadImageInformation()
            yield reader, None, [_read_grid(reader)]
            return
        with tempfile.TemporaryDirectory(prefix="reliomics-") as directory, nifti.open_nifti(path) as source:
            copy_path, grids = Path(directory) / "volume.nii", []
            reader.SetFileName(str(copy_path))
            for header in nifti.list_header_variants(source.read(nifti.HEADER_BYTES), sanitise_text(path.name))[::-1]:
                copy_path.write_bytes(header)
                reader.ReadImageInformation()
                grids.append(_read_grid(reader))
            yield reader, source, grids[::-1]


def _drop_equivalent_grids(grids: list[VoxelGrid]) -> tuple[VoxelGrid, ...]:
    """Keep the first grid, and those whose spacing or whose voxel positions differ from its."""
    first_grid, *other_grids = grids
    corner_indices = first_grid.points_to_indices(first_grid.compute_corners(0))
    return first_grid, *(
        grid
        for grid in other_grids
        if not _has_same_spacing(grid, first_grid)
        or np.abs(first_grid.points_to_indices(grid.compute_corners(0)) - corner_indices).max() >= 0.5
    )


def _has_same_spacing(first: VoxelGrid, second: VoxelGrid) -> bool:
    return np.allclose(first.spacing_mm, second.spacing_mm, rtol=nifti.SPACING_TOLERANCE, atol=0)


def _read_grid(reader: sitk.ImageFileReader) -> VoxelGrid:
    """Return the grid of the first three axes. A 2D image gets a third axis with a spacing of 1 mm."""
    dimension = reader.GetDimension()
    axis_count, axes, origin = min(dimension, 3), np.eye(3), np.zeros(3)
    file_axes = np.reshape(reader.GetDirection(), (dimension, dimension)) * reader.GetSpacing()
    axes[:axis_count, :axis_count] = file_axes[:axis_count, :axis_count]
    origin[:axis_count] = reader.GetOrigin()[:axis_count]
    return VoxelGrid(origin, axes, np.array([*reader.GetSize(), 1][:3]))


def _require_single_component(component_count: int, file_name: str) -> None:
    if component_count > 1:
        raise InputError(
            f"{file_name} has {component_count} components per voxel, expected 1: "
            "save the one to measure as a separate file"
        )
