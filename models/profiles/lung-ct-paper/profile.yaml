format_version: 1
name: lung-ct-paper
description: "Lung tumours on CT, by the method of M\xFCller-Franzes et al. 2022"
modality: CT
anatomy: lung
preprocessing:
- step: resample
  spacing_mm: [1.0, 1.0, 1.0]
  interpolator: linear
  round: true
  slice_stride: 3
  grid_offset: 0.25
- {step: clip, low: -1024.0, high: 200.0}
region: largest-slice
sampler: learned
features:
  setting: {force2D: true, binWidth: 17, voxelArrayShift: 1024}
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
