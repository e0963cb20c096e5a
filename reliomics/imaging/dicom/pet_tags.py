"""Validated access to the PET attributes that SUV depends on, including the vendors' private ones."""

import re
from typing import NamedTuple

from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.tags import get_number, get_raw_string

GE_PATTERN = re.compile(r"\bGE\b|GEMS|GEHC|GENERAL ELECTRIC", re.IGNORECASE)
SIEMENS_PATTERN = re.compile(r"SIEMENS|\bCPS\b|\bCTI\b", re.IGNORECASE)
PHILIPS_PATTERN = re.compile("PHILIPS", re.IGNORECASE)


class SuvError(InputError):
    """A PET image lacks what its conversion to SUV requires."""


class PrivateTag(NamedTuple):
    """A vendor's private element.

    Attributes:
        vendor: Matches the Manufacturer of the images that may contain the element.
        group: The odd group number.
        creator: The private creator that reserves the element's block.
        offset: The element's offset in that block.
    """

    vendor: re.Pattern[str]
    group: int
    creator: str
    offset: int

    def get_string(self, header: Dataset) -> str:
        """Return the encoded value, or "". De-identification may remove the creator, which implies the first block."""
        if not is_made_by(header, self.vendor):
            return ""
        blocks = range(0x10, 0x20)
        block = next(
            (block for block in blocks if get_raw_string(header, self.group << 16 | block) == self.creator), 0x10
        )
        return get_raw_string(header, self.group << 16 | block << 8 | self.offset)


def is_made_by(header: Dataset, vendor: re.Pattern[str]) -> bool:
    """Return whether `vendor` matches the Manufacturer."""
    return bool(vendor.search(get_raw_string(header, "Manufacturer")))


def make_suv_error(reason: str) -> SuvError:
    """Create the error for a `reason` that names the attribute at fault."""
    return SuvError(f"the PET series cannot be converted to SUV: {reason}")


def get_required_number(dataset: Dataset, keyword: str) -> float:
    """Return a numeric attribute, and raise `SuvError` if it is absent or empty."""
    if (value := get_number(dataset, keyword)) is None:
        raise make_suv_error(f"{keyword} is missing")
    return value


def require_in_range(name: str, value: float, minimum: float, maximum: float, unit: str) -> float:
    """Return `value`, and raise `SuvError` if it is not between `minimum` and `maximum`."""
    if not minimum <= value <= maximum:
        raise make_suv_error(f"{name} is {value:g} {unit}, expected {minimum:g} to {maximum:g} {unit}")
    return value


def get_number_in_range(dataset: Dataset, keyword: str, minimum: float, maximum: float, unit: str) -> float:
    """Return a numeric attribute, and raise `SuvError` if it is absent or not between `minimum` and `maximum`."""
    return require_in_range(keyword, get_required_number(dataset, keyword), minimum, maximum, unit)
