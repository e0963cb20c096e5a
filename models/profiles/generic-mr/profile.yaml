format_version: 1
name: generic-mr
description: Any region on MR, in 3D
modality: MR
anatomy: null
preprocessing:
- step: resample
  spacing_mm: [1.5, 1.5, 1.5]
  interpolator: linear
  round: false
  slice_stride: 1
  grid_offset: 0.0
region: volume
sampler: geometric
features:
  setting: {normalize: true, normalizeScale: 100, binCount: 32, voxelArrayShift: 300}
  imageType:
    Original: {}
subregions: {}
keep_quantitative_values: true
