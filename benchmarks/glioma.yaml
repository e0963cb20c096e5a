name: glioma
description: The settings of brain-mr without skull stripping, which a single slice does not allow
modality: MR
anatomy: brain
preprocessing:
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
