name: paper
description: unpenalised Cox model on three of the paper's 77 features by forward selection (Müller-Franzes et al. 2022)
# At a shift ICC of 0.98, two grids give values that differ by 0.2 SD of the cohort (root mean square).
cascade: {icc_form: paper, min_icc: 0.99, min_shift_icc: 0.98, max_correlation: null}
volume: false
log_skewed: false
selection: forward
count: 3
penalties: [0]
