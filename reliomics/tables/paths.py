"""Resolve the file paths in a table's cells, which may have been written on Windows."""

import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PureWindowsPath


class TablePathResolver:
    """Resolves the paths in a table relative to the table's directory.

    An absolute Windows path that does not exist on this machine is searched for under that directory. Only the leading
    directories common to all such paths in the table may be dropped, so distinct paths never resolve to one file.

    Args:
        base_directory: The table's directory.
        cells: All cells of the table.
    """

    def __init__(self, base_directory: Path, cells: Iterable[str]) -> None:
        self._base_directory = base_directory.absolute()
        parents = [_parse_windows_path(cell).parts[:-1] for cell in cells if re.match(r'"?([A-Za-z]:[\\/]|\\\\)', cell)]
        common_prefix = takewhile(
            lambda names: len({name.casefold() for name in names}) == 1, zip(*parents, strict=False)
        )
        self._common_prefix_length = len(list(common_prefix))

    def resolve_path(self, cell: str) -> Path:
        """Return the file or directory that `cell` names, or the expected path if there is none."""
        literal_path = self._base_directory / cell
        if _path_exists(literal_path):
            return literal_path
        windows_path = _parse_windows_path(cell)
        if not windows_path.drive:
            path = self._base_directory / windows_path.as_posix()
            return _resolve_case_insensitive(Path(path.anchor), path.parts[1:]) or path
        candidates = (
            _resolve_case_insensitive(self._base_directory, windows_path.parts[dropped_count:])
            for dropped_count in range(1, self._common_prefix_length + 1)
        )
        return next(filter(None, candidates), Path(cell))


def _parse_windows_path(cell: str) -> PureWindowsPath:
    return PureWindowsPath(cell.strip('"'))  # Explorer's "Copy as path" adds quotation marks


def _path_exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a name that is too long, or a directory without search permission
        return False


def _resolve_case_insensitive(path: Path, parts: Iterable[str]) -> Path | None:
    """Append `parts` to `path`, ignoring letter case as Windows does. Return None unless each matches one entry."""
    for part in parts:
        if _path_exists(path / part):
            path /= part
        elif len(matches := [entry for entry in path.glob("*") if entry.name.casefold() == part.casefold()]) == 1:
            path = matches[0]
        else:
            return None
    return path
