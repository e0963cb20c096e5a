name: generic-mr
description: Any region on MR, in 3D
modality: MR
preprocessing:
  - {step: resample, spacing_mm: [1.5, 1.5, 1.5]}
region: volume
sampler: geometric
keep_quantitative_values: true
features:
  setting: {normalize: true, normalizeScale: 100, binCount: 32, voxelArrayShift: 300}
  imageType:
    Original: {}
