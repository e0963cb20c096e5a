name: generic-pet
description: Any region on PET in SUV, in 3D
modality: PT
preprocessing:
  - {step: resample, spacing_mm: [3, 3, 3]}
region: volume
sampler: geometric
features:
  setting: {binWidth: 0.25}
  imageType:
    Original: {}
