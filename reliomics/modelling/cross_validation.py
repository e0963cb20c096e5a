"""The cross-validation engine, for any scikit-learn estimator and any kind of outcome.

For every fold the engine clones the estimator, fits it on the training rows and predicts the test rows. It adds three
things to `sklearn.model_selection.cross_val_predict`: repeated rounds, one preprocessor fit per fold for all the
estimators that share it, and a random state per fold. No result depends on the number of workers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import count, islice
from threading import Lock
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import joblib
import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.protocols import Estimator, RowIndexable
from reliomics.stats.resampling import assign_folds, split_folds

ModelT = TypeVar("ModelT")


class Fold(NamedTuple):
    """One division into training and test rows."""

    round_index: int
    training_rows: np.ndarray
    test_rows: np.ndarray
    test_positions: np.ndarray
    """Indices of `test_rows` in `RepeatedFolds.rows`."""


@dataclass(frozen=True, eq=False)
class RepeatedFolds:
    """Rounds of folds, each of which tests every row of `rows` once. Iteration is by round, then by fold."""

    rows: np.ndarray
    """Row indices into the data set."""
    fold_indices: np.ndarray
    """The fold that tests each row, shape (rounds, rows)."""
    _: KW_ONLY
    training_rows: np.ndarray | None = None
    """If set, every fold trains on these rows instead of on the other folds, as in a hold-out test."""

    def __iter__(self) -> Iterator[Fold]:
        return iter(self._folds)

    def __len__(self) -> int:
        return len(self._folds)

    @cached_property
    def _folds(self) -> list[Fold]:
        return [
            Fold(index, self.rows[rest] if self.training_rows is None else self.training_rows, self.rows[test], test)
            for index, fold_indices in enumerate(self.fold_indices)
            for rest, test in split_folds(fold_indices)
        ]

    def assemble_scores(self, fold_scores: Sequence[np.ndarray]) -> np.ndarray:
        """Combine one array (test rows, ...) per fold into an array (rounds, rows, ...)."""
        scores = np.empty((*self.fold_indices.shape, *fold_scores[0].shape[1:]))
        for fold, test_scores in zip(self, fold_scores, strict=True):
            scores[fold.round_index, fold.test_positions] = test_scores
        return scores


@dataclass(frozen=True, eq=False)
class Experiment:
    """An estimator with the data and the folds to cross-validate it on."""

    estimator: Estimator
    x: RowIndexable
    y: RowIndexable
    folds: RepeatedFolds
    _: KW_ONLY
    preprocessor: Any = None
    """A scikit-learn transformer that is fitted without `y`. It is fitted once per fold for all experiments that hold
    the same `preprocessor`, `x` and `folds` objects."""
    method: str = "predict"
    """The estimator's method that scores test rows."""
    random_state: Sequence[int] | np.random.Generator | None = None
    """The estimator's `random_state`: a seed per fold, or one generator that the folds consume in order. None keeps the
    estimator's own."""
    extract_model: Callable[[Any], Any] | None = None
    """Reduces a fitted estimator to what the caller needs, which saves memory and pickling. None keeps it whole."""


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions(Generic[ModelT]):
    """The result of an `Experiment`."""

    folds: RepeatedFolds
    scores: np.ndarray
    """Each row's score from the fold that tests it, shape (rounds, rows, ...)."""
    models: Sequence[ModelT]
    """The fitted estimator of each fold, or what `Experiment.extract_model` returned for it."""


def draw_fold_indices(labels: np.ndarray, fold_count: int, round_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `RepeatedFolds.fold_indices`, shape (rounds, rows), stratified by `labels` (rows,)."""
    return np.array([assign_folds(labels, fold_count, rng) for _ in range(round_count)])


def set_random_state(estimator: Estimator, create_state: Callable[[], int | np.random.Generator]) -> None:
    """Set every `random_state` parameter, nested ones too, to `create_state()`, which is called once for each."""
    names = [name for name in estimator.get_params() if name.rpartition("__")[2] == "random_state"]
    estimator.set_params(**{name: create_state() for name in names})


def cross_validate(experiment: Experiment) -> OutOfFoldPredictions[Any]:
    """Run one experiment in the calling thread. Use it for a cross-validation nested in an estimator's `fit`."""
    return _collect_results([experiment], map(_run_fold, _prepare_folds([experiment])))[0]


def cross_validate_all(
    experiments: Sequence[Experiment],
    *,
    backend: Literal["threads", "processes"],
    worker_count: int,
    stage: str = "Cross-validation",
    progress: ProgressCallback = ignore_progress,
) -> list[OutOfFoldPredictions[Any]]:
    """Run experiments in parallel, with one BLAS thread per worker.

    Args:
        experiments: What to run. Those that share a preprocessor form a batch; any other is a batch of its own.
        backend: "threads" runs batches in parallel and the folds of each in order. It copies no data, and suits
            estimators that release the GIL. "processes" runs folds in parallel. It preprocesses in this process, so
            workers receive only the preprocessor's output.
        worker_count: Number of threads or processes.
        stage: The stage name passed to `progress`.
        progress: Called once per fold of each batch.

    Returns:
        The predictions of each experiment, in the order of `experiments`.

    Raises:
        ValueError: If `backend` is "processes" and a `random_state` is a generator, which processes cannot share.
    """
    if backend == "processes" and any(isinstance(item.random_state, np.random.Generator) for item in experiments):
        raise ValueError("backend='processes' requires random_state to be one seed per fold, got a Generator")
    batches = _group_by_preprocessor(experiments)
    fold_count, counter, lock = sum(len(batch[0].folds) for batch in batches), count(1), Lock()

    def track_progress(outputs: Iterable[list[_FitOutput]]) -> Iterator[list[_FitOutput]]:
        for output in outputs:
            with lock:
                progress(stage, next(counter), fold_count)
            yield output

    def run_batch(batch: list[Experiment]) -> list[OutOfFoldPredictions[Any]]:
        return _collect_results(batch, track_progress(map(_run_fold, _prepare_folds(batch))))

    progress(stage, 0, fold_count)
    with threadpool_limits(1):
        if backend == "threads":
            results = joblib.Parallel(worker_count, require="sharedmem")(map(joblib.delayed(run_batch), batches))
        else:
            tasks = (joblib.delayed(_run_fold)(task) for batch in batches for task in _prepare_folds(batch))
            with joblib.parallel_config("loky", inner_max_num_threads=1):
                parallel = joblib.Parallel(worker_count, return_as="generator", max_nbytes=None)
                outputs = iter(list(track_progress(parallel(tasks))))
            results = [_collect_results(batch, islice(outputs, len(batch[0].folds))) for batch in batches]
    by_experiment = {
        experiment: predictions
        for batch, batch_results in zip(batches, results, strict=True)
        for experiment, predictions in zip(batch, batch_results, strict=True)
    }
    return [by_experiment[experiment] for experiment in experiments]


class _FitInput(NamedTuple):
    estimator: Estimator
    """An unfitted clone."""
    training_y: Any
    method: str
    extract_model: Callable[[Any], Any] | None


class _FitOutput(NamedTuple):
    scores: np.ndarray
    model: Any


class _FoldTask(NamedTuple):
    """Everything that a worker needs for one fold of one batch."""

    training_x: Any
    test_x: Any
    fits: list[_FitInput]


def _group_by_preprocessor(experiments: Sequence[Experiment]) -> list[list[Experiment]]:
    batches: dict[object, list[Experiment]] = {}
    for experiment in experiments:
        shared_inputs = id(experiment.preprocessor), id(experiment.x), id(experiment.folds)
        batches.setdefault(experiment if experiment.preprocessor is None else shared_inputs, []).append(experiment)
    return list(batches.values())


def _prepare_folds(batch: Sequence[Experiment]) -> Iterator[_FoldTask]:
    """Yield tasks lazily, so that only the folds in progress are in memory."""
    x, folds, preprocessor = batch[0].x, batch[0].folds, batch[0].preprocessor
    for index, fold in enumerate(folds):
        training_x, test_x = x[fold.training_rows], x[fold.test_rows]
        if preprocessor is not None:
            transformer = clone(preprocessor)
            training_x, test_x = transformer.fit_transform(training_x), transformer.transform(test_x)
        fits = [
            _FitInput(_clone_for_fold(item, index), item.y[fold.training_rows], item.method, item.extract_model)
            for item in batch
        ]
        yield _FoldTask(training_x, test_x, fits)


def _clone_for_fold(experiment: Experiment, fold_index: int) -> Estimator:
    estimator: Estimator = clone(experiment.estimator)
    if (states := experiment.random_state) is not None:
        # Set after `clone`, which would copy a generator and so give every fold the same draws.
        state = states if isinstance(states, np.random.Generator) else states[fold_index]
        set_random_state(estimator, lambda: state)
    return estimator


def _run_fold(task: _FoldTask) -> list[_FitOutput]:
    outputs = []
    for estimator, training_y, method, extract_model in task.fits:
        estimator.fit(task.training_x, training_y)
        scores = np.asarray(getattr(estimator, method)(task.test_x))
        outputs.append(_FitOutput(scores, estimator if extract_model is None else extract_model(estimator)))
    return outputs


def _collect_results(
    batch: Sequence[Experiment], fold_outputs: Iterable[list[_FitOutput]]
) -> list[OutOfFoldPredictions[Any]]:
    """Transpose outputs by fold and experiment into predictions by experiment."""
    folds = batch[0].folds
    return [
        OutOfFoldPredictions(
            folds, folds.assemble_scores([output.scores for output in outputs]), [output.model for output in outputs]
        )
        for outputs in zip(*fold_outputs, strict=True)
    ]
