"""`reliomics sampler train` and `reliomics sampler evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from reliomics.app.console import console, show_progress
from reliomics.app.options import DeviceOption, ModelsOption, SeedOption

DataArgument = Annotated[
    Path,
    typer.Argument(
        help="A cohort table with a row per lesion and reader, or .npz archives. geometric needs no images.",
        show_default=False,
    ),
]
SplitOption = Annotated[
    Literal["train", "validation", "test", "all"],
    typer.Option(case_sensitive=False, help="The split of the patients to use."),
]


def train(
    data: DataArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The sampler's directory.", show_default=False)],
    kind: Annotated[
        Literal["learned", "phiseg", "geometric"], typer.Option(case_sensitive=False, help="The sampler to train.")
    ] = "learned",
    split: SplitOption = "train",
    steps: Annotated[
        int | None, typer.Option(min=1, help="The number of batches, or of loss evaluations for geometric.")
    ] = None,
    width: Annotated[int | None, typer.Option(help="The number of channels at a network's finest level.")] = None,
    slice_coherence: Annotated[
        float | None, typer.Option(help="The fraction of a draw's latent variance that is constant across slices.")
    ] = None,
    spread: Annotated[float | None, typer.Option(help="A scale factor on the spread of a network's draws.")] = None,
    trained_on: Annotated[str | None, typer.Option(help="The description of the training data in reports.")] = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="The number of CPU threads.", show_default="all")] = None,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Train in bfloat16, which is faster on hardware that supports it.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a sampler in the output directory.")] = False,
) -> None:
    """Train a sampler on lesions that several readers outlined. Repeat the command to resume after an interruption."""
    from reliomics.sampler_training.training import SamplerTrainingConfig, train_sampler_on_dataset

    config = SamplerTrainingConfig(
        kind=kind,
        step_count=steps,
        width=width,
        slice_coherence=slice_coherence,
        spread=spread,
        seed=seed,
        device=device,
        thread_count=threads,
        bfloat16=bfloat16,
    )
    with show_progress() as progress:
        settings = train_sampler_on_dataset(
            data, output, config, split=split, trained_on=trained_on, replace=replace, progress=progress
        )
    console.print(f"Trained {kind} on {settings.lesions} lesions of {settings.patients} patients: {output}")
    console.print("Check it on other patients with `reliomics sampler evaluate` before you rely on it.")


def evaluate(
    data: DataArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The report's directory.", show_default=False)],
    sampler: Annotated[str, typer.Option(help="learned, phiseg, geometric, erode-dilate or a directory.")] = "learned",
    split: SplitOption = "validation",
    profile: Annotated[str, typer.Option(help="The profile whose features are compared.")] = "lung-nodule-ct",
    preprocess: Annotated[
        bool, typer.Option("--preprocess", help="Apply the profile's preprocessing first, as `run` does.")
    ] = False,
    volumes: Annotated[bool, typer.Option(help="Also score whole volumes, which takes most of the time.")] = True,
    outlines: Annotated[int, typer.Option(min=2, max=1000, help="The number of draws per reader's outline.")] = 100,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    models: ModelsOption = None,
) -> None:
    """Score a sampler against real readers: each reader in turn is the input, and the others are the target."""
    from reliomics.core.output import check_output_directory
    from reliomics.reports.page import REPORT_FILE
    from reliomics.reports.sampler import OUTPUT_KIND, format_sampler_summary, write_sampler_report
    from reliomics.sampler_training.evaluation import SamplerEvaluationConfig, evaluate_sampler_on_dataset

    check_output_directory(output, OUTPUT_KIND)
    config = SamplerEvaluationConfig(outline_count=outlines, include_volumes=volumes, seed=seed, device=device)
    with show_progress() as progress:
        evaluation = evaluate_sampler_on_dataset(
            data,
            sampler,
            config,
            split=split,
            profile=profile,
            preprocess=preprocess,
            models_directory=models,
            progress=progress,
        )
    write_sampler_report(evaluation, output)
    console.print(format_sampler_summary(evaluation.to_metrics()))
    console.print(f"Report: {output / REPORT_FILE}")


group = typer.Typer(no_args_is_help=True, help="Train outline samplers, and score them against real readers.")
group.command()(train)
group.command()(evaluate)
