"""`reliomics maps`: voxel-wise feature maps."""

from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.console import EXIT_PARTIAL_FAILURE, console, show_progress
from reliomics.app.options import PhaseOption, RoisOption


def maps(
    input: Annotated[
        Path,
        typer.Option("--input", "-i", help="A directory or zip of DICOM images and outlines, or with --mask an image."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the maps.")],
    params: Annotated[Path, typer.Option(metavar="FILE", help="A pyradiomics parameter file, with its voxelSetting.")],
    mask: Annotated[Path | None, typer.Option(metavar="FILE", help="A NIfTI, NRRD or MetaImage mask.")] = None,
    roi: RoisOption = None,
    series: Annotated[list[str] | None, typer.Option(metavar="UID", help="Use only this image series.")] = None,
    phase: PhaseOption = None,
    threads: Annotated[int | None, typer.Option(min=1, help="The most threads to use. Default: one per core.")] = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace other lesions' maps, and edited files, in the output directory."),
    ] = False,
) -> None:
    """Compute each feature around every voxel of a tumour, and write NIfTI files and DICOM Parametric Maps."""
    from reliomics.reports.workflows.maps import write_feature_maps

    with show_progress() as progress:
        results = write_feature_maps(
            input,
            output,
            params,
            mask_path=mask,
            rois=roi or (),
            series_uids=series or (),
            phase=phase,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    for lesion_id, map_count, failure in results:
        console.print(
            f"{lesion_id}: failed: {failure}" if failure else f"Wrote {map_count} maps to {output / lesion_id}"
        )
    if any(result.failure for result in results):
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
