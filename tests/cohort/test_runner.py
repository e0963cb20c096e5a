from dataclasses import dataclass
from pathlib import Path

import pytest

from reliomics.cohort import runner
from reliomics.cohort.fingerprint import FileFingerprint, MethodFingerprint
from reliomics.cohort.manifest import CohortCase
from reliomics.cohort.runner import CaseBatch, run_batches
from reliomics.core.workers import run_tasks


@dataclass(frozen=True)
class ScalingMeasurer:
    """Multiplies the integer in a case's file by the integer in `factor_path`."""

    factor_path: Path

    def compute_fingerprint(self):
        file = FileFingerprint.from_path(self.factor_path)
        return MethodFingerprint(file.sha256, (file,))

    def measure_case(self, case):
        return int(case.image.read_text()) * int(self.factor_path.read_text())


class MemoryStore(dict):
    def reuse_result(self, key):
        return key in self

    def add_result(self, key, result):
        assert key not in self
        self[key] = result


@pytest.fixture
def batches(tmp_path):
    """The cases "2" and "3", with the factors 10 and 100."""
    for name in ("2", "3", "10", "100"):
        (tmp_path / name).write_text(name)
    cases = [CohortCase(name, name, tmp_path / name, ()) for name in ("2", "3")]
    return [CaseBatch(cases, ScalingMeasurer(tmp_path / name)) for name in ("10", "100")]


def test_second_run_measures_only_changed_inputs_and_methods(batches, tmp_path):
    store = MemoryStore()
    assert run_batches(batches, store, jobs=1) == [{}, {}]
    (tmp_path / "3").write_text("4")
    (tmp_path / "100").write_text("1000")
    run_batches(batches, store, jobs=1)
    assert list(store.values()) == [20, 30, 200, 300, 40, 2000, 4000]


def test_failures_are_reported_per_batch(batches, tmp_path):
    (tmp_path / "2").unlink()
    (tmp_path / "100").write_text("invalid")
    store = MemoryStore()
    first, second = run_batches(batches, store, jobs=1)
    unreadable_case, valid_case = batches[0].cases
    assert list(store.values()) == [30]
    assert list(first) == [unreadable_case] and "cannot read" in first[unreadable_case]
    assert "cannot read" in second[unreadable_case] and "unexpected ValueError" in second[valid_case]


@pytest.mark.parametrize(("scheduler", "reason"), [(None, "changed during the run"), ("mock", "the worker's code")])
def test_result_of_changed_method_is_not_stored(batches, tmp_path, monkeypatch, scheduler, reason):
    def change_method_and_run(function, tasks, *_):
        (tmp_path / "10").write_text("110")
        return run_tasks(function, tasks, jobs=1)

    monkeypatch.setattr(runner, "run_tasks", change_method_and_run)
    store = MemoryStore()
    failures, _ = run_batches(batches, store, scheduler=scheduler)
    assert list(store.values()) == [200, 300]
    assert [reason in message for message in failures.values()] == [True, True]
