import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.dicom_builders import make_seg, make_series, make_tumour, write_datasets

# Stalls while a lesion is loaded, for longer than Holoscan's own signal handler would wait.
STALLING_COMMAND = """
import time
from reliomics.app.cli import main
from reliomics.imaging.inventory import RoiReference

def stall_loading(*_, **__):
    print("loading", flush=True)
    time.sleep(600)

RoiReference.load = stall_loading
main()
"""

# Stalls in the worker process, whose result the graph awaits. Importing NumPy here would prevent the worker.
STALLING_WORKER_COMMAND = """
import time
from reliomics.app.cli import main
from reliomics.core import preloaded_process

def stall_call(*_):
    print("drawing", flush=True)
    time.sleep(600)

preloaded_process._execute_call = stall_call
main()
"""


@pytest.mark.parametrize(
    ("arguments", "signal_number", "expected_status"),
    [
        (["run", "-i"], signal.SIGINT, 130),
        (["run", "-i"], signal.SIGTERM, 143),
        (["extract", "--jobs", "1", "--profile", "generic-ct"], signal.SIGTERM, 143),
    ],
)
def test_a_signal_leaves_no_unpacked_files(tmp_path, arguments, signal_number, expected_status):
    image, mask = make_tumour()
    slices = make_series(image)
    directory = write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": mask}))
    archive = shutil.make_archive(str(directory), "zip", directory)
    (temporary_directory := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", STALLING_COMMAND, *arguments, archive, "-o", tmp_path / "out"],
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "loading\n"
            assert list(temporary_directory.rglob("*.dcm"))
            process.send_signal(signal_number)
            assert process.wait(60) == expected_status
        finally:
            process.kill()
    assert not list(temporary_directory.glob("reliomics-*"))
    assert not list(tmp_path.glob("out/.reliomics.*"))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a single core gets no worker")
def test_ctrl_c_ends_the_worker_and_prints_nothing(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", STALLING_WORKER_COMMAND, "demo", "-o", tmp_path / "out"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            assert process.stdout.readline() == "drawing\n"
            (worker,) = psutil.Process(process.pid).children()
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert not worker.is_running()
    assert not (tmp_path / "out").exists()
