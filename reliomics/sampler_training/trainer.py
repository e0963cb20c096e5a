"""The optimisation loop of both networks, with checkpoints from which it resumes exactly."""

import logging
import time
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from reliomics.core.errors import InputError
from reliomics.core.output import write_atomic
from reliomics.core.progress import ProgressCallback

LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.1
WARM_UP_STEPS = 50
DECAY_FRACTION = 0.7
"""The learning rate decays linearly to zero over this final fraction of the steps."""
CHECKPOINT_INTERVAL_SECONDS = 30

log = logging.getLogger(__name__)


class TrainingObjective(Protocol):
    """A training set together with its loss function."""

    def compute_loss(self, network: Any, rng: np.random.Generator, device: torch.device, bfloat16: bool) -> Tensor:
        """Compute the scalar loss of a batch sampled with `rng`. With `bfloat16`, the forward pass is autocast."""


class NetworkTrainer:
    """Optimises wide 3x3 convolutions with Muon, which needs fewer steps than Adam here, and the rest with AdamW."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.network, self._device = network.to(device).train(), device
        weights = list(network.parameters())
        self._muon_kernels = [(weight, _view_as_matrix(weight.detach())) for weight in weights if _is_wide(weight)]
        adam_weights = [weight for weight in weights if not _is_wide(weight)]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(adam_weights, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True)
        ]
        if matrices := [matrix for _, matrix in self._muon_kernels]:
            self._optimisers.append(
                torch.optim.Muon(matrices, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
            )

    def fit(
        self,
        objective: TrainingObjective,
        *,
        step_count: int,
        seed: int,
        bfloat16: bool,
        checkpoint_path: Path,
        run_digest: str,
        progress: ProgressCallback,
    ) -> None:
        """Train the network in place.

        Args:
            objective: The source of batches and their loss.
            step_count: The total number of steps, including those in the checkpoint.
            seed: Determines the batches.
            bfloat16: Whether to run the forward pass in bfloat16.
            checkpoint_path: Training resumes from this file if it exists, and writes it periodically.
            run_digest: A digest of the data and the settings, which must match the checkpoint's.
            progress: Called after each step.

        Raises:
            InputError: If the checkpoint is unreadable or from another run, or the loss is not finite.
        """
        first_step = self._load_checkpoint(checkpoint_path, run_digest) if checkpoint_path.exists() else 0
        last_save_time, losses = time.monotonic(), []
        for step in range(first_step, step_count):
            # Each step seeds its own generator, so a resumed run gets the same batches as an uninterrupted one.
            loss = objective.compute_loss(self.network, np.random.default_rng([seed, step]), self._device, bfloat16)
            if not loss.isfinite():
                raise InputError(
                    f"training diverged at step {step + 1} with loss {loss.item()}: try another seed, or float32"
                )
            schedule = min((step + 1) / WARM_UP_STEPS, 1, (step_count - step) / (DECAY_FRACTION * step_count))
            self._update_weights(loss, LEARNING_RATE * schedule)
            losses.append(loss.item())
            if time.monotonic() - last_save_time >= CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint(checkpoint_path, run_digest, step + 1)
                log.info("Checkpoint at step %d, mean loss %.4g", step + 1, np.mean(losses))
                last_save_time, losses = time.monotonic(), []
            progress("Training", step + 1, step_count)

    def export_weights(self) -> dict[str, Tensor]:
        """Return the network's state as contiguous CPU tensors, which safetensors requires."""
        return {name: value.cpu().contiguous() for name, value in self.network.state_dict().items()}

    def _update_weights(self, loss: Tensor, learning_rate: float) -> None:
        self.network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for weight, matrix in self._muon_kernels:
            assert weight.grad is not None
            matrix.grad = _view_as_matrix(weight.grad)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()

    def _save_checkpoint(self, path: Path, run_digest: str, step: int) -> None:
        """Save the weights, and the optimisers' state under keys of the form `optimiser/weight/name`."""
        tensors = self.export_weights()
        for optimiser_index, optimiser in enumerate(self._optimisers):
            for weight_index, state in optimiser.state_dict()["state"].items():
                for name, value in state.items():
                    tensors[f"{optimiser_index}/{weight_index}/{name}"] = value.cpu().contiguous()
        write_atomic(path, safetensors.torch.save(tensors, {"identity": run_digest, "step": str(step)}))

    def _load_checkpoint(self, path: Path, run_digest: str) -> int:
        """Restore the weights and the optimisers' state, and return the number of completed steps."""
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
            tensors = safetensors.torch.load(path.read_bytes())
        except (OSError, SafetensorError) as error:
            raise InputError(f"cannot read checkpoint {path} ({error}): delete it to restart training") from None
        if metadata.get("identity") != run_digest:
            raise InputError(
                f"checkpoint {path} was written with other data or settings: "
                "repeat the original command to resume, or delete the file to restart training"
            )
        self.network.load_state_dict({key: value for key, value in tensors.items() if "/" not in key})
        for optimiser_index, optimiser in enumerate(self._optimisers):
            state_dict, weights = optimiser.state_dict(), optimiser.param_groups[0]["params"]
            for key, value in tensors.items():
                if key.startswith(f"{optimiser_index}/"):
                    _, weight_index, name = key.split("/")
                    # A fused optimiser requires each moment to have the memory layout of its weight.
                    restored = torch.empty_like(weights[int(weight_index)]).copy_(value) if value.ndim else value
                    state_dict["state"].setdefault(int(weight_index), {})[name] = restored
            optimiser.load_state_dict(state_dict)
        log.info("Resuming from step %s", metadata["step"])
        return int(metadata["step"])


def _is_wide(weight: Tensor) -> bool:
    """Return whether `weight` is a 3x3 convolution kernel with at least 16 input channels."""
    return weight.ndim == 4 and weight.shape[2] == 3 and weight.shape[1] >= 16


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """View a channels-last convolution kernel as a matrix that shares its memory. Muon accepts only matrices."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
