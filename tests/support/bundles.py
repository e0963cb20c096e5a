"""MONAI bundles in the layout of MONAI's model zoo, and the phantoms that the segmenter is trained on."""

import json
from functools import cache

import numpy as np
import SimpleITK as sitk
import torch

from reliomics.core.cuda_runtime import preload_cuda_runtime
from reliomics.phantom import write_dicom

preload_cuda_runtime()

from monai.bundle import ConfigParser  # noqa: E402

UNET = {"_target_": "UNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 2, "channels": [4, 8], "strides": [2]}
UNET |= {"norm": "batch", "num_res_units": 1}
HU_RANGE = {"a_min": -1000, "a_max": 200, "b_min": 0, "b_max": 1, "clip": True}
SPHERES = (((14, 20, 24), 10), ((40, 38, 34), 7))
"""The centre (x, y, z) and radius of each lesion, in mm. No flip or transposition maps them onto themselves."""


def make_phantom(spheres=SPHERES, spacing_mm=(1.0, 1.25, 3.0), seed=0):
    """Return a CT of spheres in lung, and a (z, y, x) mask of each sphere."""
    z, y, x = np.meshgrid(*(np.arange(0, 56, step) for step in spacing_mm[::-1]), indexing="ij")
    masks = [np.linalg.norm([x - cx, y - cy, z - cz], axis=0) < radius for (cx, cy, cz), radius in spheres]
    hu = np.where(sum(masks, np.zeros(x.shape)), 30, -850) + np.random.default_rng(seed).normal(0, 25, x.shape)
    image = sitk.GetImageFromArray(hu.astype(np.int16))
    image.SetSpacing(spacing_mm)
    return image, masks


def write_series(directory, spheres=SPHERES, patient_id="P1", *, with_outline=False):
    """Write a phantom as DICOM, and return the masks of its spheres. A reader's outline is of the first of SPHERES."""
    image, masks = make_phantom(spheres)
    outline = sitk.GetImageFromArray(make_phantom()[1][0].astype(np.uint8))
    outline.CopyInformation(image)
    write_dicom(image, outline, directory, patient_id)
    if not with_outline:
        (directory / "seg.dcm").unlink()
    return masks


@cache
def train_unet():
    """Return the weights of UNET after about a second of training."""
    rng, inputs, labels = np.random.default_rng(0), [], []
    for seed in range(8):
        image, (mask,) = make_phantom([(rng.uniform(16, 32, 3), rng.uniform(8, 16))], (2, 2, 2), seed)
        inputs.append(np.clip((sitk.GetArrayFromImage(image)[None, :24, :24, :24] + 1000) / 1200, 0, 1))
        labels.append(mask[:24, :24, :24])
    inputs, labels = torch.tensor(np.array(inputs)).float(), torch.tensor(np.array(labels)).long()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = ConfigParser({"network": UNET}).get_parsed_content("network")
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    for step in range(80):
        network.train(step < 60)  # the last steps adapt the weights to the running statistics
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs[step % 4 :: 4]), labels[step % 4 :: 4]).backward()
        optimiser.step()
    return network.state_dict()


def write_bundle(directory, *, modality="CT", network=UNET, weights=None, axes="RAS", omitted_steps=()):
    """Write a bundle, by default the trained segmenter, without the transforms named in `omitted_steps`."""

    def compose(key, steps):
        transforms = [{"_target_": name, "keys": key} | steps[name] for name in steps if name not in omitted_steps]
        return {"_target_": "Compose", "transforms": transforms}

    preprocessing = {
        "LoadImaged": {},
        "EnsureChannelFirstd": {},
        "Orientationd": {"axcodes": axes, "labels": None},
        "Spacingd": {"pixdim": [2, 2, 2], "mode": "bilinear"},
        "ScaleIntensityRanged": HU_RANGE,
    }
    postprocessing = {
        "Activationsd": {"softmax": True},
        "Invertd": {"transform": "@preprocessing", "orig_keys": "image", "nearest_interp": False},
        "AsDiscreted": {"argmax": True},
        "SaveImaged": {"output_dir": "@output_dir"},
    }
    inference = {
        "imports": ["$import glob"],
        "bundle_root": ".",
        "output_dir": "$@bundle_root + '/eval'",
        "datalist": "$sorted(glob.glob(@bundle_root + '/images/*.nii.gz'))",
        "device": "$torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')",
        "network_def": network,
        "network": "$@network_def.to(@device)",
        "preprocessing": compose("image", preprocessing),
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [24, 24, 24], "sw_batch_size": 4, "overlap": 0.5},
        "postprocessing": compose("pred", postprocessing),
        "evaluator": {"_target_": "SupervisedEvaluator", "device": "@device", "network": "@network"},
        "run": ["$@evaluator.run()"],
    }
    image = {"type": "image", "modality": modality, "num_channels": 1, "channel_def": {"0": "image"}}
    prediction = {"format": "segmentation", "num_channels": 2, "channel_def": {"0": "background", "1": "tumor"}}
    metadata = {
        "version": "0.1.0",
        "network_data_format": {"inputs": {"image": image}, "outputs": {"pred": prediction}},
    }
    for name in ("configs", "models"):
        (directory / name).mkdir(parents=True)
    (directory / "configs/inference.json").write_text(json.dumps(inference))
    (directory / "configs/metadata.json").write_text(json.dumps(metadata))
    torch.save(train_unet() if weights is None else weights, directory / "models/model.pt")
    return directory
