import os
import signal

from reliomics.core.workers import TaskFailure, run_tasks


def test_worker_crash_fails_only_its_task():
    def compute_square(number):
        if number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    results = dict(run_tasks(compute_square, range(5), jobs=2))
    assert isinstance(results[2], TaskFailure)
    assert "died" in results.pop(2).reason
    assert results == {0: 0, 1: 1, 3: 9, 4: 16}
