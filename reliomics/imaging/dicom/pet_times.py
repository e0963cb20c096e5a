"""The decay of a PET tracer between its injection and the time that a frame's values refer to."""

import math
from contextlib import suppress
from datetime import datetime, timedelta

from pydicom import Dataset
from pydicom.valuerep import DA, DT, TM

from reliomics.imaging.dicom.pet_tags import (
    GE_PATTERN,
    SIEMENS_PATTERN,
    PrivateTag,
    get_number_in_range,
    is_made_by,
    make_suv_error,
)
from reliomics.imaging.dicom.tags import get_raw_string

_SCAN_START_TAGS = (
    PrivateTag(SIEMENS_PATTERN, 0x0071, "SIEMENS MED PT", 0x22),
    PrivateTag(GE_PATTERN, 0x0009, "GEMS_PETD_01", 0x0D),
)
_SECONDS_PER_DAY = 86_400
_MIN_UPTAKE_TIME_S = -3600
"""A dynamic scan may start before the injection."""
_MAX_DATED_HALF_LIVES = 5
"""If the dates imply a longer uptake time, de-identification has altered one of them."""
_MAX_UNDATED_HALF_LIFE_S = 41_400
"""A tracer with a longer half-life may be imaged days after its injection, so times of day are insufficient."""


def compute_remaining_fraction(header: Dataset, frame_content: Dataset, tracer: Dataset) -> float:
    """Return the fraction of the injected activity that remains at the time that a frame's values refer to.

    Args:
        header: The instance.
        frame_content: The frame's FrameContentSequence item, for Enhanced PET.
        tracer: The frame's RadiopharmaceuticalInformationSequence item.

    Raises:
        SuvError: If a required time is missing, invalid or implausible.
    """
    correction = get_raw_string(header, "DecayCorrection").upper()
    if correction == "ADMIN":
        return 1.0
    half_life_s = get_number_in_range(tracer, "RadionuclideHalfLife", 10, 1e9, "s")
    if correction == "START":
        reference_time = _find_scan_start(header, half_life_s)
    elif correction == "NONE":
        reference_time = _get_acquisition_time(header) + _compute_mean_activity_delay(
            header, "ActualFrameDuration", half_life_s
        )
    elif not correction and "DecayCorrected" in header:
        reference_time = _find_enhanced_reference_time(header, frame_content, half_life_s)
    else:
        raise make_suv_error(f"DecayCorrection is {correction[:16] or 'missing'}, expected START, ADMIN or NONE")
    return 2 ** (-_compute_uptake_time_s(header, tracer, reference_time, half_life_s) / half_life_s)


def _find_scan_start(header: Dataset, half_life_s: float) -> datetime:
    """Return the time to which DecayCorrection START refers. SeriesTime is often overwritten, so it is not trusted."""
    for tag in _SCAN_START_TAGS:
        with suppress(ValueError):
            if scan_start := _parse_datetime(tag.get_string(header)):
                return scan_start
    series_time = _combine_date_and_time(header, "Series")
    acquisition_time = _combine_date_and_time(header, "Acquisition")
    if series_time:
        delay_s = (acquisition_time - series_time).total_seconds() if acquisition_time else math.inf
        has_frame_times = any(get_raw_string(header, name) for name in ("FrameReferenceTime", "ActualFrameDuration"))
        if acquisition_time and abs(math.remainder(delay_s, _SECONDS_PER_DAY)) < 1:
            return acquisition_time
        if delay_s > 0 and not has_frame_times:
            return series_time
    frame_start = _get_acquisition_time(header)
    # GE measures FrameReferenceTime to the start of the frame, and other vendors to its time of mean activity.
    if not is_made_by(header, GE_PATTERN):
        frame_start += _compute_mean_activity_delay(header, "ActualFrameDuration", half_life_s)
    return frame_start - timedelta(milliseconds=get_number_in_range(header, "FrameReferenceTime", 0, 1e9, "ms"))


def _find_enhanced_reference_time(header: Dataset, frame_content: Dataset, half_life_s: float) -> datetime:
    is_corrected = get_raw_string(header, "DecayCorrected").upper()
    if is_corrected == "YES":
        if reference_time := _get_datetime(header, "DecayCorrectionDateTime"):
            return reference_time
        raise make_suv_error("DecayCorrectionDateTime is missing")
    if is_corrected != "NO":
        raise make_suv_error("DecayCorrected is invalid, expected YES or NO")
    if reference_time := _get_datetime(frame_content, "FrameReferenceDateTime"):
        return reference_time
    if frame_start := _get_datetime(frame_content, "FrameAcquisitionDateTime"):
        return frame_start + _compute_mean_activity_delay(frame_content, "FrameAcquisitionDuration", half_life_s)
    raise make_suv_error("FrameReferenceDateTime and FrameAcquisitionDateTime are missing")


def _compute_mean_activity_delay(dataset: Dataset, duration_keyword: str, half_life_s: float) -> timedelta:
    """Return the time from the start of a frame at which the activity equals its mean over the frame."""
    decay_constant = math.log(2) / half_life_s
    frame_decay = decay_constant * get_number_in_range(dataset, duration_keyword, 1, 1e8, "ms") / 1000
    return timedelta(seconds=math.log(frame_decay / -math.expm1(-frame_decay)) / decay_constant)


def _compute_uptake_time_s(header: Dataset, tracer: Dataset, reference_time: datetime, half_life_s: float) -> float:
    """Return the seconds from the injection to `reference_time`."""
    if injection := _get_datetime(tracer, "RadiopharmaceuticalStartDateTime"):
        uptake_time_s = _compute_interval_s(injection, reference_time, header)
        if _MIN_UPTAKE_TIME_S <= uptake_time_s < _MAX_DATED_HALF_LIVES * half_life_s:
            return uptake_time_s
    if half_life_s >= _MAX_UNDATED_HALF_LIFE_S:
        problem = f"is {uptake_time_s / _SECONDS_PER_DAY:.1f} days before the scan" if injection else "is missing"
        raise make_suv_error(
            f"RadiopharmaceuticalStartDateTime {problem}, and RadionuclideHalfLife {half_life_s:g} s requires the "
            "true date of the injection"
        )
    # De-identification shifts some dates and not others. A short-lived tracer needs only the time of day.
    if not injection:
        if not (start_time := _combine_date_and_time(tracer, "RadiopharmaceuticalStart")):
            raise make_suv_error("RadiopharmaceuticalStartTime is missing, and so is RadiopharmaceuticalStartDateTime")
        uptake_time_s = _compute_interval_s(start_time, reference_time, header)
    uptake_time_s = (uptake_time_s - _MIN_UPTAKE_TIME_S) % _SECONDS_PER_DAY + _MIN_UPTAKE_TIME_S
    if uptake_time_s > 10 * half_life_s:
        raise make_suv_error(
            f"the scan time is {uptake_time_s / 3600:.1f} hours after RadiopharmaceuticalStartTime, "
            f"expected -1 to {10 * half_life_s / 3600:.1f} (10 half-lives)"
        )
    return uptake_time_s


def _compute_interval_s(start: datetime, end: datetime, header: Dataset) -> float:
    """Return the seconds from `start` to `end`. A time without an offset is in the header's zone, else the other's."""
    zone = start.tzinfo or end.tzinfo
    with suppress(ValueError):
        zone = datetime.strptime(get_raw_string(header, "TimezoneOffsetFromUTC"), "%z").tzinfo
    return (end.replace(tzinfo=end.tzinfo or zone) - start.replace(tzinfo=start.tzinfo or zone)).total_seconds()


def _get_acquisition_time(header: Dataset) -> datetime:
    if time := _combine_date_and_time(header, "Acquisition") or _get_datetime(header, "AcquisitionDateTime"):
        return time
    raise make_suv_error("AcquisitionTime is missing")


def _combine_date_and_time(dataset: Dataset, prefix: str) -> datetime | None:
    """Combine `<prefix>Time` with the first valid date of the acquisition or series, or return None if it is absent."""
    try:
        time = TM(get_raw_string(dataset, f"{prefix}Time").replace(":", "").replace(",", "."))
    except ValueError:
        raise make_suv_error(f"{prefix}Time is invalid, expected HHMMSS") from None
    if time is None:
        return None
    date_keywords = ("AcquisitionDate", "SeriesDate") if prefix == "Acquisition" else ("SeriesDate", "AcquisitionDate")
    for keyword in date_keywords:
        with suppress(ValueError):
            if date := DA(get_raw_string(dataset, keyword)):
                return datetime.combine(date, time)
    return datetime.combine(datetime(1900, 1, 1), time)


def _get_datetime(dataset: Dataset, keyword: str) -> datetime | None:
    try:
        return _parse_datetime(get_raw_string(dataset, keyword))
    except ValueError:
        raise make_suv_error(f"{keyword} is invalid, expected YYYYMMDDHHMMSS") from None


def _parse_datetime(encoded: str) -> datetime | None:
    """Parse a DT value, or return None if it is less precise than a minute."""
    if len(encoded) < 12 or not encoded[:12].isdigit():
        return None
    value = DT(encoded.replace(",", "."))
    return datetime.combine(value.date(), value.timetz())
