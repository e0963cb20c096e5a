"""The digest of the source code and libraries that compute a stored result. Any change to them invalidates it."""

from functools import cache
from importlib import metadata
from pathlib import Path

from reliomics import __version__
from reliomics.cohort.fingerprint import compute_json_digest
from reliomics.core.errors import InputError
from reliomics.core.output import compute_file_digest

COMPUTING_PACKAGES = (
    "cohort",
    "pipeline",
    "profiles",
    "predictors",
    "segmentation",
    "sampling",
    "features",
    "preprocessing",
    "imaging",
    "stats",
    "tables",
    "core",
)
"""`cohort` and every package that it imports, directly or not. tests/cohort/test_code_digest.py checks the list."""

_COMPUTING_LIBRARIES = (
    *("numpy", "scipy", "pandas", "numba", "simpleitk", "pywavelets", "scikit-image", "torch", "monai", "nibabel"),
    *("pydicom", "pillow", "pyjpegls", "pylibjpeg", "pylibjpeg-libjpeg", "pylibjpeg-openjpeg"),
)
"""The libraries that read images or compute values. The second row decodes DICOM pixel data."""
_SOURCE_ROOT = Path(__file__).parents[1]


@cache
def compute_code_digest(engine: str = "reliomics", extra_packages: tuple[str, ...] = ()) -> str:
    """Identify the code that computes features in this installation.

    Args:
        engine: The feature engine. With "pyradiomics", that library's version is included.
        extra_packages: Directories to hash in addition to `COMPUTING_PACKAGES`, relative to `reliomics/`.

    Returns:
        The release and a digest of the source files and library versions, such as "0.1.0+3fa4c1d09b27".

    Raises:
        FileNotFoundError: A listed package has no source file, so edits to its code would go unnoticed.
        InputError: A required library is not installed.
    """
    source_digest = compute_source_digest(_SOURCE_ROOT, (*COMPUTING_PACKAGES, *extra_packages))
    libraries = [*_COMPUTING_LIBRARIES, *(["pyradiomics"] if engine == "pyradiomics" else [])]
    try:
        # Without the local version label ("+cpu"), so that CPU and GPU workers can share a study.
        versions = [metadata.version(name).split("+")[0] for name in libraries]
    except metadata.PackageNotFoundError as error:
        raise InputError(f"{error.name} is not installed: pip install 'reliomics[pyradiomics]'") from None
    return f"{__version__}+{compute_json_digest([source_digest, versions])[:12]}"


def compute_source_digest(root: Path, packages: tuple[str, ...]) -> str:
    """Hash the relative path and content of the modules directly in `root`, and of every module under `packages`.

    Raises:
        FileNotFoundError: One of `packages` has no source file.
    """
    paths = list(root.glob("*.py"))
    for package in packages:
        if not (package_paths := list((root / package).rglob("*.py"))):
            raise FileNotFoundError(f"cannot compute the code digest: package {package!r} has no .py file in {root}")
        paths += package_paths
    return compute_json_digest(sorted((path.relative_to(root).as_posix(), compute_file_digest(path)) for path in paths))
