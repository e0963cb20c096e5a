format_version: 1
name: generic-ct
description: Any region on CT, in 3D
modality: CT
anatomy: null
preprocessing:
- step: resample
  spacing_mm: [1.0, 1.0, 1.0]
  interpolator: linear
  round: true
  slice_stride: 1
  grid_offset: 0.0
- {step: clip, low: -1024.0, high: 3071.0}
region: volume
sampler: geometric
features:
  setting: {binWidth: 25, voxelArrayShift: 1024}
  imageType:
    Original: {}
subregions: {}
