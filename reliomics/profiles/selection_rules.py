"""The rule by which a profile finds one of its sequences in a DICOM study."""

import re

from pydantic import Field, field_validator
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.multival import MultiValue

from reliomics.core.settings import Settings


class SelectionRule(Settings):
    """Case-insensitive regular expressions by DICOM keyword, which are searched for in a series' attributes.

    Attributes:
        require: Every one of these must be found.
        reject: None of these may be found.
        shares_outline: Whether a series without its own outline takes that of another sequence in the same frame of
            reference. It is true if the sequences shared one mask in training.
    """

    require: dict[str, str]
    reject: dict[str, str] = Field(default_factory=dict)
    shares_outline: bool = False

    @field_validator("require", "reject")
    @classmethod
    def _validate_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        for keyword, pattern in patterns.items():
            if tag_for_keyword(keyword) is None:
                raise ValueError(f"{keyword!r} is not a DICOM keyword, such as SeriesDescription")
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{keyword}: {pattern!r} is not a regular expression ({error})") from None
        return patterns

    def matches(self, header: Dataset) -> bool:
        """Return whether the series of `header` satisfies the rule. Multiple values are joined by backslashes."""

        def is_found(keyword: str, pattern: str) -> bool:
            value = header.get(keyword)
            text = "\\".join(map(str, value)) if isinstance(value, MultiValue) else "" if value is None else str(value)
            return re.search(pattern, text, re.IGNORECASE) is not None

        return all(is_found(*item) for item in self.require.items()) and not any(
            is_found(*item) for item in self.reject.items()
        )
