name: lung-nodule-ct
description: Lung nodules on CT, with the settings of Müller-Franzes et al. 2022
modality: CT
anatomy: lung
preprocessing:
  - {step: clip, low: -500, high: 500}
  - {step: resample, spacing_mm: [1, 1, 0], interpolator: bspline}
region: largest-slice
sampler: learned
features:
  setting: {force2D: true, binWidth: 10, voxelArrayShift: 500}
  imageType:
    Original: {}
    Wavelet: {}
  featureClass:
    shape2D:
    firstorder:
    glcm: [Autocorrelation, JointAverage, ClusterProminence, ClusterShade, ClusterTendency, Contrast,
      Correlation, DifferenceAverage, DifferenceEntropy, DifferenceVariance, JointEnergy, JointEntropy, Imc1, Imc2,
      Idm, Idmn, Id, Idn, InverseVariance, MaximumProbability, SumEntropy, SumSquares]
    glrlm:
    glszm:
    gldm:
