name: lung-ct-3d
description: Lung tumours on CT, in 3D
modality: CT
anatomy: lung
preprocessing:
  - {step: resample, spacing_mm: [1, 1, 1], round: true, slice_stride: 3, grid_offset: 0.25}
  - {step: clip, low: -1024, high: 200}
region: volume
sampler: learned
features:
  setting: {binWidth: 25, voxelArrayShift: 1024}
  imageType:
    Original: {}
  featureClass:
    shape:
    firstorder:
    glcm: [Autocorrelation, JointAverage, ClusterProminence, ClusterShade, ClusterTendency, Contrast,
      Correlation, DifferenceAverage, DifferenceEntropy, DifferenceVariance, JointEnergy, JointEntropy, Imc1, Imc2,
      Idm, Idmn, Id, Idn, InverseVariance, MaximumProbability, SumEntropy, SumSquares]
    glrlm:
    glszm:
    gldm:
    ngtdm:
