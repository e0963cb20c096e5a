"""Conversion of command outputs to JSON snapshots, and comparison of snapshots within a tolerance."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pydicom
import yaml

TEXT_KEYS = {"warnings", "message", "reason", "flags", "note", "notes", "description", "method", "whitelist_source"}
"""Keys and columns that hold prose. A snapshot records only whether they are empty."""
VOLATILE_KEYS = {"created", "software", "code", "key"}
"""Keys and columns that hold timestamps, versions or code digests. A snapshot records only that they exist."""
SIGNIFICANT_DIGITS = 8


def normalise(value, ignored_keys=frozenset()):
    """Return `value` as JSON data, with floats rounded, NaN as None, and prose and ignored keys replaced by markers."""
    if isinstance(value, dict):
        return {str(key): _normalise_entry(key, item, ignored_keys) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [normalise(item, ignored_keys) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    return value


def _normalise_entry(key, value, ignored_keys):
    if key in VOLATILE_KEYS or key in ignored_keys:
        return "<ignored>"
    if key == "verdict" and isinstance(value, str):
        return value.partition(". ")[0]  # the conclusion, such as "Better than volume alone"
    if key in TEXT_KEYS:
        return _mask_text(normalise(value))
    return normalise(value, ignored_keys)


def _mask_text(value):
    if isinstance(value, list):
        return [_mask_text(item) for item in value]
    return "<text>" if value and isinstance(value, str) else value


def read_table(path: Path, ignored_keys=frozenset()):
    """Return a CSV or Parquet table as a snapshot. A constant column is stored as one value."""
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    return convert_table(table, ignored_keys)


def convert_table(table: pd.DataFrame, ignored_keys=frozenset()):
    """Return a data frame, without its index, as a snapshot."""
    columns = normalise(table.astype(object).where(table.notna(), None).to_dict("list"), ignored_keys)
    for name, values in columns.items():
        is_exact = isinstance(values, list) and not any(isinstance(value, float) for value in values)
        if is_exact and len(set(values)) == 1:
            columns[name] = values[0]
    return {"row_count": len(table), "column_order": " ".join(columns), "columns": columns}


def read_structured_report(path: Path):
    """Return the content tree of a DICOM SR as a mapping from each item's path of concept codes to its value."""
    return normalise(dict(_walk_content(pydicom.dcmread(path), "")))


def _walk_content(parent, parent_path):
    for index, item in enumerate(parent.get("ContentSequence", [])):
        concept = _format_code(item.ConceptNameCodeSequence[0]) if "ConceptNameCodeSequence" in item else ""
        path = f"{parent_path}{index}"
        yield f"{path} {item.ValueType} {concept}", _get_item_value(item)
        yield from _walk_content(item, f"{path}.")


def _get_item_value(item):
    if item.ValueType == "CODE":
        return _format_code(item.ConceptCodeSequence[0])
    if item.ValueType == "NUM":
        measurement = item.MeasuredValueSequence[0]
        return [float(measurement.NumericValue), measurement.MeasurementUnitsCodeSequence[0].CodeValue]
    return None


def _format_code(code):
    return f"{code.CodingSchemeDesignator}:{code.get('CodeValue') or code.LongCodeValue}"


def read_fractional_segmentation(path: Path):
    """Return the segment labels, frame count and summed occupancy in voxels of a fractional DICOM SEG."""
    dataset = pydicom.dcmread(path)
    return {
        "segments": [segment.SegmentLabel for segment in dataset.SegmentSequence],
        "frame_count": int(dataset.NumberOfFrames),
        "occupancy": normalise(float(dataset.pixel_array.sum() / dataset.MaximumFractionalValue)),
    }


def read_file(path: Path, ignored_keys=frozenset()):
    """Return the snapshot of one output file, or None for a format whose content is not pinned."""
    if path.name == ".reliomics-kind":
        return path.read_text()
    if path.suffix in (".csv", ".parquet"):
        return read_table(path, ignored_keys)
    if path.suffix == ".json" and not path.name.startswith("."):
        return normalise(json.loads(path.read_text()), ignored_keys)
    if path.suffix == ".yaml":
        return normalise(yaml.safe_load(path.read_text()), ignored_keys)
    if path.name == "sr.dcm":
        return read_structured_report(path)
    if path.name == "outlines.dcm":
        return read_fractional_segmentation(path)
    return None


def read_directory(directory: Path, pinned=("*",), ignored_keys=frozenset()):
    """Return a snapshot of the files under `directory`, by relative path with any DICOM UID replaced by `UID`.

    Args:
        directory: The output directory of a command.
        pinned: Glob patterns of the files whose content is recorded. The others are recorded by name only.
        ignored_keys: JSON keys and table columns whose values are not recorded.
    """
    return {
        re.sub(r"\d+(\.\d+){3,}", "UID", path.relative_to(directory).as_posix()): (
            read_file(path, ignored_keys) if any(map(path.match, pinned)) else None
        )
        for path in sorted(directory.rglob("*"))
        if path.is_file()
    }


def find_differences(actual, expected, tolerance: float, path="", *, allow_new_keys=False) -> Iterator[str]:
    """Yield a line for each difference between two snapshots.

    Args:
        actual: The snapshot of the current output.
        expected: The stored snapshot.
        tolerance: The relative tolerance of floats. A tenth of it is their absolute tolerance.
        path: The prefix of each line.
        allow_new_keys: Whether `actual` may have keys that `expected` lacks.
    """
    if isinstance(actual, dict) and isinstance(expected, dict):
        yield from (f"{path}/{key}: missing" for key in expected if key not in actual)
        if not allow_new_keys:
            yield from (f"{path}/{key}: unexpected" for key in actual if key not in expected)
        children = [(f"{path}/{key}", actual[key], expected[key]) for key in expected if key in actual]
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        children = [(f"{path}[{index}]", *pair) for index, pair in enumerate(zip(actual, expected, strict=True))]
    else:
        if not _is_close(actual, expected, tolerance):
            yield f"{path}: expected {expected!r:.200}, got {actual!r:.200}"
        return
    for child_path, actual_child, expected_child in children:
        yield from find_differences(actual_child, expected_child, tolerance, child_path, allow_new_keys=allow_new_keys)


def _is_close(actual, expected, tolerance):
    if {type(actual), type(expected)} in ({float}, {float, int}):
        return math.isclose(actual, expected, rel_tol=tolerance, abs_tol=tolerance / 10)
    return type(actual) is type(expected) and actual == expected


def assert_snapshots_match(actual, expected, tolerance: float = 1e-5, *, allow_new_keys=False) -> None:
    """Fail with the first differences that `find_differences` reports."""
    differences = list(find_differences(actual, expected, tolerance, allow_new_keys=allow_new_keys))
    if differences:
        raise AssertionError("\n".join([f"{len(differences)} differences, starting with:", *differences[:40]]))


def format_snapshot(snapshot, depth: int = 0) -> str:
    """Return JSON text with a line for each key of a large object, so that a diff names what changed."""
    compact = json.dumps(snapshot, separators=(",", ":"))
    if not isinstance(snapshot, dict) or len(compact) <= 100:
        return compact
    indent = " " * depth
    entries = [f"{indent} {json.dumps(key)}: {format_snapshot(value, depth + 1)}" for key, value in snapshot.items()]
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"
