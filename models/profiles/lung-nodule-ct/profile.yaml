format_version: 1
name: lung-nodule-ct
description: "Lung nodules on CT, with the settings of M\xFCller-Franzes et al. 2022"
modality: CT
anatomy: lung
preprocessing:
- {step: clip, low: -500.0, high: 500.0}
- step: resample
  spacing_mm: [1.0, 1.0, 0.0]
  interpolator: bspline
  round: false
  slice_stride: 1
  grid_offset: 0.0
region: largest-slice
sampler: learned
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
