"""The cohort commands as Python functions.

Each function runs its command, so the two always take the same options and write the same files. A keyword argument is
an option's long name with underscores: `time_unit="months"` is `--time-unit months`. A list repeats the option, a
dictionary gives NAME=VALUE pairs, and True sets a flag.
"""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import typer

from reliomics.app.cli import cli
from reliomics.app.console import EXIT_PARTIAL_FAILURE, console
from reliomics.cohort.roles import ROLE_HEADERS
from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.profiles.profile import Profile, load_profile
from reliomics.tables.reading import find_column

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class ModelResult:
    """The result of `train`, `classify` or `validate`. It can be passed wherever a path is expected.

    Attributes:
        directory: The output directory, which holds report.html and the files that the other attributes read.
    """

    directory: Path

    def __fspath__(self) -> str:
        return str(self.directory)

    def __repr__(self) -> str:
        scores = "".join(f", {name}={value:.3f}" for name in ("c_index", "auroc") if (value := self.metrics.get(name)))
        return f"ModelResult({str(self.directory)!r}{scores})"

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return dict(json.loads((self.directory / "metrics.json").read_bytes()))

    @property
    def verdict(self) -> str:
        """The report's conclusion."""
        return str(self.metrics["verdict"])

    @cached_property
    def profile(self) -> Profile | None:
        """The fitted profile, or None if the command wrote none."""
        return load_profile(self.directory) if (self.directory / "profile.yaml").is_file() else None

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """The content of predictions.csv, or None if the command wrote none."""
        path = self.directory / "predictions.csv"
        return pd.read_csv(path, dtype={"patient_id": str, "lesion_id": str}) if path.is_file() else None


def extract(cohort: PathLike | pd.DataFrame, output: PathLike, *, verbose: bool = False, **options: Any) -> Study:
    """Measure a cohort, as `reliomics extract` does.

    Args:
        cohort: A cohort table or its file, or a directory of DICOM studies. The paths in a data frame are relative to
            the current directory.
        output: The study's directory.
        verbose: Whether to print the command's progress and summary.
        **options: The command's options, such as `profile="generic-mr"`, `outlines=20` or `jobs=1`.

    Returns:
        The study. Its `failures` lists the lesions that could not be measured.

    Raises:
        InputError: An input or an option is invalid.

    Examples:
        >>> study = reliomics.extract("cohort.csv", "study", profile="lung-ct", outlines=5, jobs=1)
        >>> study.given.shape
        (40, 439)
    """
    _run_command("extract", [cohort], output, options, verbose)
    return Study.open(Path(output))


def import_features(
    table: PathLike | pd.DataFrame, output: PathLike, *, verbose: bool = False, **options: Any
) -> Study:
    """Create a study from a table of existing features, as `reliomics import` does.

    Args:
        table: A table with a row per lesion and a column per feature, or its file.
        output: The study's directory.
        verbose: Whether to print the command's progress and summary.
        **options: The command's options.

    Returns:
        The study.

    Raises:
        InputError: An input or an option is invalid.

    Examples:
        >>> table = study.lesions[["patient_id", "grade"]].join(study.given.reset_index(drop=True))
        >>> reliomics.import_features(table, "imported-study").given.shape
        (40, 439)
    """
    _run_command("import", [table], output, options, verbose)
    return Study.open(Path(output))


def train(
    study: PathLike | Sequence[PathLike], output: PathLike, *, verbose: bool = False, **options: Any
) -> ModelResult:
    """Fit and cross-validate a survival model, as `reliomics train` does.

    Args:
        study: A `Study` or its directory, or several to select among.
        output: The directory for the profile and its report.
        verbose: Whether to print the command's progress and summary.
        **options: The command's options, such as `covariate=["age", "sex"]` or `where="site=A"`.

    Returns:
        The cross-validated metrics, and the profile that was fitted on all patients.

    Raises:
        InputError: An input or an option is invalid.

    Examples:
        >>> model = reliomics.train("study", "my-model", where="scan_date<2022-01-01", rounds=1, permutations=2)
        >>> model.metrics["c_index"] > 0.5
        True
    """
    _run_command("train", [study] if isinstance(study, str | os.PathLike) else study, output, options, verbose)
    return ModelResult(Path(output))


def classify(study: PathLike, output: PathLike, *, target: str, verbose: bool = False, **options: Any) -> ModelResult:
    """Fit and cross-validate a classifier, as `reliomics classify` does.

    Args:
        study: A `Study` or its directory.
        output: The directory for the profile and its report.
        target: The column of the cohort table to predict.
        verbose: Whether to print the command's progress and summary.
        **options: The command's options, such as `model="svm"` or `hold_out="site=B"`.

    Returns:
        The cross-validated metrics, and the profile that was fitted on the training lesions.

    Raises:
        InputError: An input or an option is invalid.

    Examples:
        >>> result = reliomics.classify("study", "my-classifier", target="grade", rounds=1, permutations=2, jobs=1)
        >>> result.metrics["auroc"] > 0.5
        True
    """
    _run_command("classify", [study], output, options | {"target": target}, verbose)
    return ModelResult(Path(output))


def validate(
    profile: PathLike, cohort: PathLike | pd.DataFrame, output: PathLike, *, verbose: bool = False, **options: Any
) -> ModelResult:
    """Validate a frozen profile on new patients, as `reliomics validate` does.

    Args:
        profile: A profile's name or directory, or the result of `train` or `classify`.
        cohort: A `Study` or its directory, or a cohort as `extract` takes it.
        output: The directory for the report and the predictions.
        verbose: Whether to print the command's progress and summary.
        **options: The command's options, such as `recalibrate="new-profile"`.

    Returns:
        The metrics in the new cohort, and each patient's prediction.

    Raises:
        InputError: An input or an option is invalid.

    Examples:
        >>> result = reliomics.validate("my-model", "study", "validation", where="scan_date>=2022-01-01")
        >>> len(result.predictions)
        13
    """
    _run_command("validate", [profile, cohort], output, options, verbose)
    return ModelResult(Path(output))


def _run_command(
    name: str, arguments: Sequence[PathLike | pd.DataFrame], output: PathLike, options: Mapping[str, Any], verbose: bool
) -> None:
    command = typer.main.get_command(cli).commands[name]  # type: ignore[attr-defined]
    parameters = {
        flag[2:].replace("-", "_"): parameter
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--")
    }
    if unknown_names := [key for key in options if key not in parameters]:
        raise InputError(f"{name} has no option {unknown_names[0]!r}; it takes {', '.join(parameters)}")
    if invalid_types := [type(item) for item in arguments if not isinstance(item, str | os.PathLike | pd.DataFrame)]:
        raise InputError(f"{name} takes a path, a study or a data frame, got {invalid_types[0].__name__}")
    table_paths: list[str] = []
    with ExitStack() as cleanup:

        def format_value(value: Any) -> str:
            if isinstance(value, pd.DataFrame):
                table_paths.append(cleanup.enter_context(_write_temporary_table(value)))
                return table_paths[-1]
            return os.fspath(value) if isinstance(value, os.PathLike) else "" if value is None else str(value)

        argv = [f"--output={format_value(output)}"]
        for key, value in options.items():
            flag = f"--{key.replace('_', '-')}"
            if value is not None and parameters[key].is_flag:
                if not isinstance(value, bool | np.bool_):
                    raise InputError(f"{key} must be True or False, got {value!r}")
                argv += [flag] if value else parameters[key].secondary_opts[:1]
            elif len(items := _expand_values(value, format_value)) > 1 and not parameters[key].multiple:
                raise InputError(f"{key} takes one value, got {len(items)}")
            else:
                argv += [f"{flag}={item}" for item in items]
        cleanup.callback(setattr, console, "quiet", console.quiet)
        console.quiet = not verbose
        try:
            status = command.main([*argv, "--", *map(format_value, arguments)], name, standalone_mode=False)
        except typer.BadParameter as error:
            raise InputError(error.format_message()) from None
        except InputError as error:
            message = str(error)
            for path in table_paths:
                message = message.replace(path, "the data frame")
            raise InputError(message) from None
    if status == EXIT_PARTIAL_FAILURE:
        logger.warning("Some lesions could not be measured; the study's `failures` gives the reasons.")
    elif status:
        raise KeyboardInterrupt  # the only other status with which a cohort command returns


def _expand_values(value: Any, format_value: Callable[[Any], str]) -> list[str]:
    """Return the text of each occurrence of an option."""
    if isinstance(value, Mapping):
        return [f"{key}={format_value(item)}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str | pd.DataFrame):
        return list(map(format_value, value))
    return [] if value is None else [format_value(value)]


@contextmanager
def _write_temporary_table(table: pd.DataFrame) -> Iterator[str]:
    """Yield the path of a copy of `table`, in which relative paths of existing files are made absolute."""
    table = table.rename(columns=str)
    if len(duplicate_names := table.columns[table.columns.duplicated()]):
        raise InputError(f"the data frame has several columns named {duplicate_names[0]!r}")
    path_headers = {find_column(table, *ROLE_HEADERS[role]) for role in ("image", "mask")}
    id_headers = {find_column(table, *ROLE_HEADERS[role]) for role in ("patient_id", "lesion_id")}
    for header in table.select_dtypes(exclude=["number", "bool"]):
        if header not in id_headers:
            table[header] = table[header].map(partial(_resolve_path_cell, is_path_column=header in path_headers))
        table[header] = table[header].astype("string")
    with TemporaryDirectory() as directory:
        table.to_parquet(path := Path(directory, "table.parquet"))
        yield str(path)


def _resolve_path_cell(cell: Any, is_path_column: bool) -> Any:
    """Make `cell` absolute if it is a path. Outside a column of paths, a bare word is never taken for one."""
    if isinstance(cell, str) and cell != "." and (is_path_column or not {".", "/", "\\"}.isdisjoint(cell)):
        return str(Path(cell).absolute()) if os.path.exists(cell) else cell  # noqa: PTH110  (long text is no error)
    return str(Path(cell).absolute()) if isinstance(cell, os.PathLike) else cell
