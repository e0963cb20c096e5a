name: liver-ct
description: Liver tumours on CT, with the settings of Müller-Franzes et al. 2022
modality: CT
anatomy: liver
preprocessing:
  - {step: clip, low: -200, high: 400}
  - {step: resample, spacing_mm: [1, 1, 0], interpolator: bspline}
region: largest-slice
sampler: geometric
features:
  setting: {force2D: true, binWidth: 8, voxelArrayShift: 200}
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
