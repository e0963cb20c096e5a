"""The on-disk cache of per-image feature tables, which lets an interrupted comparison resume."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from reliomics.core.output import write_atomic

_CACHE_DIRECTORY = ".reliomics-measured"


class FeatureTableCache:
    """The `ResultStore` of `compare-preprocessing`: a Parquet file per key, inside the output directory.

    Attributes:
        tables: The tables that were reused or added in the current run, by key.
    """

    def __init__(self, output_directory: Path) -> None:
        self._directory = output_directory / _CACHE_DIRECTORY
        self.tables: dict[str, pd.DataFrame] = {}

    def reuse_result(self, key: str) -> bool:
        """Load the table stored under `key` into `tables`. Return False if it is missing or corrupt."""
        try:
            self.tables[key] = pd.read_parquet(self._directory / f"{key}.parquet", page_checksum_verification=True)
        except (OSError, pa.ArrowInvalid):
            return False
        return True

    def add_result(self, key: str, result: pd.DataFrame) -> None:
        """Store a table, with its `attrs`, under `key`."""
        self._directory.mkdir(parents=True, exist_ok=True)
        write_atomic(self._directory / f"{key}.parquet", result.to_parquet(write_page_checksum=True))
        self.tables[key] = result

    def delete_unused_files(self) -> None:
        """Delete the cached files that are not in `tables`."""
        for path in list(self._directory.glob("*.parquet")):
            if path.stem not in self.tables:
                path.unlink()
