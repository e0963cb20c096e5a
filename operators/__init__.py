"""The operators of the MONAI Deploy graph. Each delegates to a plain function of the library.

A message is a `Batch`: the lesions of one image series.
"""
