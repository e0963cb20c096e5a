"""The preprocessing steps of a profile: clipping, resampling and MR normalisation."""
