"""The intensity units of images, as UCUM expressions, and their display names."""

HOUNSFIELD = "[hnsf'U]"
SUV_BODY_WEIGHT = "g/ml{SUVbw}"
ARBITRARY = "[arb'U]"

_DISPLAY_NAMES = {HOUNSFIELD: "HU", SUV_BODY_WEIGHT: "SUVbw", ARBITRARY: "arbitrary units"}


def format_unit(unit: str) -> str:
    """Return the display name of a UCUM expression, such as "HU" for "[hnsf'U]"."""
    return _DISPLAY_NAMES.get(unit) or unit.replace("{", " ").replace("}", "").replace("10*", "10^").strip()
