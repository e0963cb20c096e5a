"""Training of a sampler, from multi-reader lesions to a directory that `find_sampler` loads."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reliomics.core.errors import InputError
from reliomics.core.output import write_atomic
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.sampler_training.calibration import calibrate_geometric_sampler
from reliomics.sampler_training.datasets import read_lesions
from reliomics.sampler_training.lesions import MultiReaderLesion, require_images
from reliomics.sampling.settings import SETTINGS_FILE, WEIGHTS_FILE, NetworkSettings, SamplerKind, SamplerSettings

CHECKPOINT_FILE = "checkpoint.safetensors"
DEFAULT_STEP_COUNTS = {"learned": 10_000, "phiseg": 8_000, "geometric": 60}
DEFAULT_WIDTHS = {"learned": 32, "phiseg": 16}
DEFAULT_SPREADS = {"learned": 1.06, "phiseg": 1.0}
DEFAULT_SLICE_COHERENCES = {"learned": 0.3, "phiseg": 0.6}
LEARNED_CALIBRATION = {
    "pixel_exponent": -0.2,
    "coarse_noise_gain": 0.9,
    "slice_centring_mm": (16, 24),
    "volume_centring_mm": (4, 10),
}
"""The other fields of `NetworkSettings` for a new `learned` sampler, which were chosen for the shipped one."""


@dataclass(frozen=True, kw_only=True)
class SamplerTrainingConfig:
    """The options of `train_sampler`. None selects the default for `kind`."""

    kind: SamplerKind = "learned"
    step_count: int | None = None
    """The number of batches for a network, or of loss evaluations for `geometric`."""
    width: int | None = None
    """This and the next two are the fields of `NetworkSettings`."""
    slice_coherence: float | None = None
    spread: float | None = None
    seed: int = 0
    device: str = "auto"
    thread_count: int | None = None
    """The number of CPU threads. None keeps torch's current setting."""
    bfloat16: bool = False
    """Whether to run a network's forward pass in bfloat16."""


def train_sampler_on_dataset(
    data_path: Path,
    output_directory: Path,
    config: SamplerTrainingConfig,
    *,
    split: str,
    trained_on: str | None = None,
    replace: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> SamplerSettings:
    """Read a data set, and train a sampler on it with `train_sampler`.

    Args:
        data_path: A cohort table or archives, as for `read_lesions`.
        output_directory: The sampler's directory.
        config: The training options.
        split: The split to train on, or `all`.
        trained_on: The description of the data that reports show. The default names `data_path`.
        replace: Whether an existing sampler in `output_directory` may be overwritten.
        progress: Called after each lesion that is read, and after each step.

    Raises:
        InputError: If `output_directory` contains a sampler and `replace` is False, or reading or training fails.
    """
    if not replace and any((output_directory / name).exists() for name in (SETTINGS_FILE, WEIGHTS_FILE)):
        raise InputError(f"{output_directory} already contains a sampler: choose another directory, or add --replace")
    lesions = read_lesions(data_path, split, progress)
    trained_on = trained_on or f"the lesions of {data_path.resolve().name}"
    return train_sampler(lesions, output_directory, config, trained_on=trained_on, progress=progress)


def train_sampler(
    lesions: Sequence[MultiReaderLesion],
    output_directory: Path,
    config: SamplerTrainingConfig,
    *,
    trained_on: str,
    progress: ProgressCallback = ignore_progress,
) -> SamplerSettings:
    """Train a sampler and write it to a directory.

    Args:
        lesions: The training data. Lesions with only one reader are used by `phiseg` alone.
        output_directory: Created if necessary. Training resumes from a checkpoint in it.
        config: The training options.
        trained_on: The description of the data that reports show.
        progress: Called after each step.

    Returns:
        The settings written to `sampler.json`.

    Raises:
        InputError: If no lesion has a slice that two readers outlined, a network has no images, an option is out of
            range, `output_directory` cannot be created, its checkpoint is from another run, or training diverges.
    """
    if config.kind == "geometric" and (config.width, config.slice_coherence, config.spread) != (None, None, None):
        raise InputError("--width, --slice-coherence and --spread apply to a network, and 'geometric' has none")
    require_images(lesions, config.kind, "--kind")
    min_reader_count = 1 if config.kind == "phiseg" else 2
    lesions = [lesion for lesion in lesions if len(lesion.nonempty_masks) >= min_reader_count]
    if not any(lesion.extract_largest_slice() for lesion in lesions):
        raise InputError(
            "no training lesion has a slice that two readers outlined, so inter-reader variability cannot be learned"
        )
    step_count = config.step_count or DEFAULT_STEP_COUNTS[config.kind]
    diameters_mm = [lesion.diameter_mm for lesion in lesions]
    common_fields = {
        "format_version": SamplerSettings.LATEST_FORMAT,
        "kind": config.kind,
        "trained_on": trained_on,
        "lesions": len(lesions),
        "patients": len({lesion.patient_id for lesion in lesions}),
        "diameter_range_mm": (round(min(diameters_mm), 1), round(max(diameters_mm), 1)),
        "seed": config.seed,
    }
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {output_directory}: {error.strerror}") from None
    checkpoint_path = output_directory / CHECKPOINT_FILE
    if config.kind == "geometric":
        parameters = calibrate_geometric_sampler(lesions, step_count, config.seed, progress)
        settings = SamplerSettings.parse(common_fields | parameters._asdict(), "sampler")
    else:
        network = _build_network_settings(lesions, config, step_count)
        settings = SamplerSettings.parse(common_fields | {"network": network}, "sampler")
        weights = _train_network(lesions, settings, config, checkpoint_path, progress)
        write_atomic(output_directory / WEIGHTS_FILE, weights)
    write_atomic(output_directory / SETTINGS_FILE, settings.model_dump_json(indent=2, exclude_none=True) + "\n")
    checkpoint_path.unlink(missing_ok=True)
    return settings


def _build_network_settings(
    lesions: Sequence[MultiReaderLesion], config: SamplerTrainingConfig, step_count: int
) -> NetworkSettings:
    pixel_sizes_mm = [np.sqrt(lesion.spacing_mm[1] * lesion.spacing_mm[2]) for lesion in lesions]
    fields = {
        "width": DEFAULT_WIDTHS[config.kind] if config.width is None else config.width,
        # Augmentation downsamples some examples, so the range extends slightly beyond that of the data.
        "pixel_range_mm": (round(0.99 * min(pixel_sizes_mm), 3), round(1.1 * max(pixel_sizes_mm), 3)),
        "slice_coherence": DEFAULT_SLICE_COHERENCES[config.kind]
        if config.slice_coherence is None
        else config.slice_coherence,
        "spread": DEFAULT_SPREADS[config.kind] if config.spread is None else config.spread,
        "steps": step_count,
    }
    if config.kind == "learned":
        fields |= LEARNED_CALIBRATION
    return NetworkSettings.parse(fields, "sampler")


def _train_network(
    lesions: Sequence[MultiReaderLesion],
    settings: SamplerSettings,
    config: SamplerTrainingConfig,
    checkpoint_path: Path,
    progress: ProgressCallback,
) -> bytes:
    """Train the network that `settings` describes, and return its weights in safetensors format."""
    # Imported here so that calibrating `geometric` does not import torch.
    import safetensors.torch
    import torch

    from reliomics.sampling import networks

    device = networks.choose_device(config.device)  # fails on an invalid device before the slow import of MONAI

    from reliomics.sampler_training.elbo import ElboObjective
    from reliomics.sampler_training.energy_score import EnergyScoreObjective
    from reliomics.sampler_training.trainer import NetworkTrainer

    assert settings.network
    objective_class = EnergyScoreObjective if settings.kind == "learned" else ElboObjective
    objective = objective_class(lesions, settings.network.pixel_range_mm)
    with networks.limit_threads(config.thread_count or torch.get_num_threads()):
        trainer = NetworkTrainer(networks.build_network(settings.kind, settings.network.width, settings.seed), device)
        trainer.fit(
            objective,
            step_count=settings.network.steps,
            seed=settings.seed,
            bfloat16=config.bfloat16,
            checkpoint_path=checkpoint_path,
            run_digest=_compute_run_digest(lesions, settings),
            progress=progress,
        )
    return safetensors.torch.save(trainer.export_weights())


def _compute_run_digest(lesions: Sequence[MultiReaderLesion], settings: SamplerSettings) -> str:
    """Hash the data and the settings, except those that affect only inference."""
    inference_fields = set(NetworkSettings.model_fields) - {"width", "pixel_range_mm", "steps"}
    digest = hashlib.sha256(settings.model_dump_json(exclude={"network": inference_fields}).encode())
    for lesion in lesions:
        digest.update(lesion.image.tobytes() + lesion.masks.tobytes())
    return digest.hexdigest()
