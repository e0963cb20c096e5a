format_version: 1
name: liver-ct
description: "Liver tumours on CT, with the settings of M\xFCller-Franzes et al. 2022"
modality: CT
anatomy: liver
preprocessing:
- {step: clip, low: -200.0, high: 400.0}
- step: resample
  spacing_mm: [1.0, 1.0, 0.0]
  interpolator: bspline
  round: false
  slice_stride: 1
  grid_offset: 0.0
region: largest-slice
sampler: geometric
features:
  setting: {force2D: true, binWidth: 8, voxelArrayShift: 200}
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
