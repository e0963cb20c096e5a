"""Copies of headers that other libraries can read in full.

The loader parses only the elements that it needs, so it accepts files whose other elements are malformed.
"""

import math
from contextlib import suppress

from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_VM, dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag
from pydicom.valuerep import format_number_as_ds

from reliomics.imaging.dicom.tags import get_numbers
from reliomics.imaging.parse_errors import suppress_pydicom_output

_FUNCTIONAL_GROUPS_TAG_GROUP = 0x5200


def copy_valid_elements(dataset: Dataset) -> Dataset:
    """Return a decoded copy without functional groups, private elements, or elements that cannot be parsed and encoded.

    Decimal commas are replaced by points.
    """
    copy = Dataset()
    with suppress_pydicom_output():
        for tag in list(dataset.keys()):
            if not tag.is_private and tag.group != _FUNCTIONAL_GROUPS_TAG_GROUP:
                with suppress(Exception):  # pydicom raises many types for a malformed element
                    copy.add(_copy_element(dataset, tag))
    return copy


def _copy_element(dataset: Dataset, tag: BaseTag) -> DataElement:
    value_representation = dictionary_VR(tag)
    if value_representation in ("DS", "IS"):
        numbers = get_numbers(dataset, tag)
        multiplicity = dictionary_VM(tag)
        if not all(map(math.isfinite, numbers)) or (
            multiplicity.isdigit() and len(numbers) not in (0, int(multiplicity))
        ):
            raise ValueError(f"{tag} has a non-finite value or the wrong value multiplicity")
        values = list(map(format_number_as_ds if value_representation == "DS" else int, numbers))
        element = DataElement(tag, value_representation, values or None)
    elif value_representation == "SQ":
        return DataElement(tag, "SQ", [copy_valid_elements(item) for item in dataset[tag].value])
    else:
        source = dataset[tag]
        if source.VR not in value_representation:
            raise ValueError(f"{tag} has VR {source.VR}, expected {value_representation}")
        element = DataElement(
            tag, source.VR, str(source.value or "") if source.VR == "PN" and source.VM < 2 else source.value
        )
    stream = DicomBytesIO()
    stream.is_little_endian, stream.is_implicit_VR = True, False
    write_data_element(stream, element, "ISO_IR 192")
    return element
