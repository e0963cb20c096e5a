"""Training of outline samplers, and their evaluation, on lesions that several readers outlined.

Inference is in `reliomics.sampling`, which does not depend on this package.
"""
