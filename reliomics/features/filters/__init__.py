"""The image filters, each of which turns the image into one or more named bands.

To add a filter, subclass `base.ImageFilter` in a module of this package and list an instance in `FILTERS`.
"""

from reliomics.features.filters import gradient, laplacian, lbp2d, lbp3d, pointwise, wavelet
from reliomics.features.filters.base import ImageFilter
from reliomics.features.filters.ibsi import fourier, gabor, separable

FILTERS: dict[str, ImageFilter] = {
    "Original": pointwise.IdentityFilter(),
    "Wavelet": wavelet.WaveletFilter(),
    "LoG": laplacian.LaplacianOfGaussianFilter(),
    "Square": pointwise.SQUARE,
    "SquareRoot": pointwise.SQUARE_ROOT,
    "Logarithm": pointwise.LOGARITHM,
    "Exponential": pointwise.EXPONENTIAL,
    "Gradient": gradient.GradientFilter(),
    "LBP2D": lbp2d.Lbp2dFilter(),
    "LBP3D": lbp3d.Lbp3dFilter(),
    "Mean": separable.MeanFilter(),
    "IbsiLoG": separable.TruncatedLaplacianFilter(),
    "Laws": separable.LawsFilter(),
    "Gabor": gabor.GaborFilter(),
    "SeparableWavelet": separable.SeparableWaveletFilter(),
    "Simoncelli": fourier.SimoncelliFilter(),
    "Riesz": fourier.RieszFilter(),
    "RieszLoG": fourier.RieszLaplacianFilter(),
    "RieszSimoncelli": fourier.RieszSimoncelliFilter(),
}
"""Every filter by its key under `imageType`."""
