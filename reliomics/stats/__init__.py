"""Statistical methods on plain arrays: reliability, survival analysis, harmonisation and resampling.

Nothing here knows about images, studies or profiles. Metrics accept a matrix of row weights, so that one call
evaluates every bootstrap resample.
"""
