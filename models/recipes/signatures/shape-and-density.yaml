name: shape-and-density
description: ridge Cox model on log volume and the reliable 3D shape and first-order features
region: volume
features: [original_shape_*, original_firstorder_*]
# At a shift ICC of 0.98, two grids give values that differ by 0.2 SD of the cohort (root mean square).
cascade: {min_shift_icc: 0.98}
selection: all
