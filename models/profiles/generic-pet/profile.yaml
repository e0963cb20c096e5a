format_version: 1
name: generic-pet
description: Any region on PET in SUV, in 3D
modality: PT
anatomy: null
preprocessing:
- step: resample
  spacing_mm: [3.0, 3.0, 3.0]
  interpolator: linear
  round: false
  slice_stride: 1
  grid_offset: 0.0
region: volume
sampler: geometric
features:
  setting: {binWidth: 0.25}
  imageType:
    Original: {}
subregions: {}
