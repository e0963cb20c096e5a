name: ridge
description: ridge Cox model on log volume and every reliable feature that is not redundant
# At a shift ICC of 0.98, two grids give values that differ by 0.2 SD of the cohort (root mean square).
cascade: {min_shift_icc: 0.98}
selection: all
