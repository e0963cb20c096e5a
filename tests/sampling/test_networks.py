"""Device selection and placement, on a machine with or without a GPU."""

import numpy as np
import pytest
import torch

from reliomics.core.errors import InputError
from reliomics.sampling import find_sampler, learned, networks
from reliomics.sampling.network_input import NetworkInputBuilder
from tests.support.nodules import make_spherical_nodule


def simulate_gpus(monkeypatch, count):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


def test_auto_skips_a_gpu_without_kernels_and_naming_it_is_an_error(monkeypatch):
    create_ones = torch.ones

    def fail_on_first_gpu(*shape, device):
        if device == "cuda:0":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nHint")
        return create_ones(*shape)

    monkeypatch.setattr(torch, "ones", fail_on_first_gpu)
    simulate_gpus(monkeypatch, 1)
    assert networks.choose_device("auto") == torch.device("cpu")
    with pytest.raises(InputError, match=r"cannot run on device 'cuda'.*no kernel image"):
        networks.choose_device("cuda")
    simulate_gpus(monkeypatch, 2)
    assert networks.choose_device("auto") == torch.device("cuda:1")


def test_auto_selects_a_gpu_only_for_a_job_that_outlasts_its_startup(monkeypatch):
    simulate_gpus(monkeypatch, 1)
    monkeypatch.setattr(networks, "_find_gpu_error", lambda name: None)
    _, _, mask = make_spherical_nodule(50, (3, 1, 1))
    builder = NetworkInputBuilder(mask, mask, (3, 1, 1), (0.5, 1))
    usual_seconds, long_seconds = (learned.LearnedSliceSampler.estimate_cpu_seconds(builder, n) for n in (100, 10_000))
    assert networks.choose_device("auto", usual_seconds).type == "cpu"
    assert networks.choose_device("auto", long_seconds).type == "cuda"
    assert networks.choose_device("cuda", usual_seconds).type == "cuda"


def test_learned_draws_all_slices_in_one_batch_and_copies_no_field_from_the_device(monkeypatch):
    """The `meta` device has shapes but no data, and like a GPU it refuses most operations that mix devices."""
    monkeypatch.setitem(learned.MAX_BATCH_PIXELS, "meta", learned.MAX_BATCH_PIXELS["cuda"])
    copied_tensors, rng = [], np.random.default_rng(0)

    def record_copy(tensor):
        copied_tensors.append(tensor)
        return torch.zeros(tensor.shape, dtype=tensor.dtype)

    monkeypatch.setattr(torch.Tensor, "cpu", record_copy)
    monkeypatch.setattr(torch, "bincount", lambda values, minlength: values.new_zeros(minlength))  # no meta kernel
    _, _, mask = make_spherical_nodule(50, (3, 1, 1))
    network, batch_sizes = networks.build_network("learned", 4).to("meta"), []
    network.style.register_forward_hook(lambda module, inputs, output: batch_sizes.append(output.shape[:-1]))
    builder = NetworkInputBuilder(rng.random(mask.shape), mask, (3, 1, 1), (0.5, 1))
    sampler = learned.LearnedSliceSampler(network, builder, find_sampler("learned").settings, torch.device("meta"))
    slice_count = len(list(sampler.draw(rng, 100)))
    assert batch_sizes.count((slice_count, 100)) == 1
    assert all(tensor.is_meta for tensor in copied_tensors)
    assert [tensor.dtype for tensor in copied_tensors if tensor.ndim > 1] == [torch.bool] * slice_count
