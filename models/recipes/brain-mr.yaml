name: brain-mr
description: Brain tumours on FLAIR, with the settings of Müller-Franzes et al. 2022; its range of -500 to 500 is taken as 5 SD either way
modality: MR
anatomy: brain
preprocessing:
  - {step: skull-strip}
  - {step: z-score, scale: 100}
  - {step: clip, low: -500, high: 500}
  - {step: resample, spacing_mm: [2, 2, 0], interpolator: bspline}
region: largest-slice
sampler: geometric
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
