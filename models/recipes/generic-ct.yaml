name: generic-ct
description: Any region on CT, in 3D
modality: CT
preprocessing:
  - {step: resample, spacing_mm: [1, 1, 1], round: true}
  - {step: clip, low: -1024, high: 3071}
region: volume
sampler: geometric
features:
  setting: {binWidth: 25, voxelArrayShift: 1024}
  imageType:
    Original: {}
