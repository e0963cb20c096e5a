"""Recovery from killed processes: the command itself, and a worker of a Dask cluster on the loopback interface."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pytest

from reliomics.cohort.extraction import extract_cohort
from reliomics.cohort.manifest import read_manifest
from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.profiles.profile import load_profile
from tests.support.ct_cohorts import write_cohort

BIN_DIRECTORY = Path(sys.executable).parent
PATIENT_COUNT = 40
TIMEOUT_SECONDS = 180


def extract_study(directory, study_name, **options):
    cohort, settings = read_manifest(directory / "cohort.csv"), load_profile(directory / "settings.yaml").settings
    return extract_cohort(cohort, directory / study_name, settings, outlines=20, **options)


@contextmanager
def start_process(program, *arguments):
    """Run `program` in the background, and kill it on exit."""
    process = subprocess.Popen([BIN_DIRECTORY / program, *map(str, arguments)], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_killed_command_resumes_without_repeating_or_losing_cases(tmp_path):
    write_cohort(tmp_path, PATIENT_COUNT)
    pending_directory = tmp_path / "study" / ".pending"
    options = ("-o", tmp_path / "study", "--profile", tmp_path / "settings.yaml", "--outlines", 20, "--jobs", 2)
    with start_process("reliomics", "extract", tmp_path / "cohort.csv", *options) as process:
        wait_until(lambda: len(list(pending_directory.glob("*.parquet"))) >= 3)
        workers = psutil.Process(process.pid).children()
    stored_count = len(list(pending_directory.glob("*.parquet")))
    assert stored_count < PATIENT_COUNT
    with pytest.raises(InputError, match="no finished study"):
        Study.open(tmp_path / "study")

    totals = {}
    study = extract_study(tmp_path, "study", jobs=1, progress=lambda stage, _, total: totals.update({stage: total}))
    assert totals["Measuring"] == PATIENT_COUNT - stored_count
    pd.testing.assert_frame_equal(study.draws(), extract_study(tmp_path, "fresh", jobs=1).draws(), check_exact=True)
    assert len(workers) >= 2
    wait_until(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))


def test_dask_cluster_that_loses_worker_matches_local_result(tmp_path):
    write_cohort(tmp_path, PATIENT_COUNT)
    scheduler_file = tmp_path / "scheduler.json"
    loopback_options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:
        scheduler_options = (*loopback_options, "--port", 0, "--scheduler-file", scheduler_file)
        stack.enter_context(start_process("dask", "scheduler", *scheduler_options))
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        worker_options = (*loopback_options, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path)
        workers = [stack.enter_context(start_process("dask", "worker", address, *worker_options)) for _ in range(2)]

        import distributed

        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2)

            def kill_worker_halfway(stage, done_count, total):
                if (stage, done_count) == ("Measuring", PATIENT_COUNT // 2):
                    workers[0].kill()

            study = extract_study(tmp_path, "cluster", scheduler=address, progress=kill_worker_halfway)
            assert len(client.nthreads()) == 1
    assert study.failures.empty
    pd.testing.assert_frame_equal(study.draws(), extract_study(tmp_path, "local", jobs=1).draws(), check_exact=True)
