format_version: 1
name: brain-mr
description: "Brain tumours on FLAIR, with the settings of M\xFCller-Franzes et al.\
  \ 2022; its range of -500 to 500 is taken as 5 SD either way"
modality: MR
anatomy: brain
preprocessing:
- {step: skull-strip, column: null, atlas: null, atlas_mask: null}
- {step: z-score, scale: 100.0}
- {step: clip, low: -500.0, high: 500.0}
- step: resample
  spacing_mm: [2.0, 2.0, 0.0]
  interpolator: bspline
  round: false
  slice_stride: 1
  grid_offset: 0.0
region: largest-slice
sampler: geometric
features:
  setting: {force2D: true, binWidth: 10, voxelArrayShift: 500}
  imageType:
    Original: {}
    Wavelet: {}
  featureClass:
    shape2D: null
    firstorder: null
    glcm: [Autocorrelation, JointAverage, ClusterProminence, ClusterShade, ClusterTendency,
      Contrast, Correlation, DifferenceAverage, DifferenceEntropy, DifferenceVariance,
      JointEnergy, JointEntropy, Imc1, Imc2, Idm, Idmn, Id, Idn, InverseVariance,
      MaximumProbability, SumEntropy, SumSquares]
    glrlm: null
    glszm: null
    gldm: null
subregions: {}
