"""`reliomics demo`: the main job on a generated phantom."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.commands.run import run_and_summarise
from reliomics.app.console import console, show_progress
from reliomics.core.errors import InputError

_PATIENT_ID = "PHANTOM"


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the results.")] = Path(
        "demo-output"
    ),
    case: Annotated[
        bool, typer.Option("--case", help="Only write the phantom's DICOM files, to try `run` on.")
    ] = False,
    cohort: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10_000, help="Only write a cohort of N phantoms, to try `extract` on."),
    ] = None,
    brain: Annotated[
        bool, typer.Option("--brain", help="With --cohort: MR of gliomas, to try `compare-preprocessing` on.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other phantoms.")] = 0,
) -> None:
    """Run the main job on a generated lung tumour, or generate data to try the other commands on."""
    if brain and not cohort:
        raise InputError("--brain chooses the kind of cohort: add --cohort N")
    if case and cohort:
        raise InputError("give --case or --cohort, not both")
    if case or cohort:
        _write_phantoms(output, cohort, brain, seed)
    else:
        _run_on_phantom(output, seed)


def _write_phantoms(output: Path, cohort: int | None, brain: bool, seed: int) -> None:
    import numpy as np

    from reliomics import phantom
    from reliomics.core.output import stage_output_directory

    rng = np.random.default_rng(seed)
    if cohort:
        with stage_output_directory(output, "a generated cohort") as staging_directory, show_progress() as progress:
            (phantom.write_brain_cohort if brain else phantom.write_lung_cohort)(
                rng, cohort, staging_directory, progress
            )
        console.print(f"Wrote {cohort} generated patients: {output / 'cohort.csv'}")
    else:
        with stage_output_directory(output, "a generated case") as staging_directory:
            phantom.write_dicom(*phantom.lung_phantom(rng), staging_directory)
        console.print(f"Wrote a generated CT and its SEG to {output}")


def _run_on_phantom(output: Path, seed: int) -> None:
    from reliomics.app.run_worker import start_run_worker

    console.print("The input is a generated phantom, not a patient.")
    with start_run_worker() as worker, tempfile.TemporaryDirectory() as directory:
        import numpy as np

        from reliomics import phantom
        from reliomics.app.application import RunJob

        phantom.write_dicom(*phantom.lung_phantom(np.random.default_rng(seed)), Path(directory), _PATIENT_ID)
        run_and_summarise(RunJob(Path(directory), output, disposable_patient_id=_PATIENT_ID, worker=worker))
