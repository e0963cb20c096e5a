"""Times the PACS service.

    python -m benchmarks.service DATA_DIRECTORY [--only turnaround|load]

turnaround  The public case lung1_001 through a warm service, against a cold `reliomics run --pdf`, which writes the
            same files.
load        Four concurrent senders of small generated studies, and the memory of the service under that load.

The senders and the PACS run on the same machine, so their CPU use is included in the service's times.
"""

import argparse
import copy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from pydicom import Dataset, dcmread
from pydicom.uid import generate_uid
from pynetdicom import _config

from benchmarks.datasets import extract_chest_ct
from reliomics.phantom import lung_phantom, write_dicom
from tests.support.pacs_harness import MockPacs, ServiceProcess, open_association, send_datasets

SENDER_COUNT = 4
_UID_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "ReferencedSOPInstanceUID")


@contextmanager
def start_service(directory: Path, **settings: object) -> Iterator[tuple[ServiceProcess, MockPacs]]:
    """Run the service with `settings` and a mock PACS, and yield both once the service is healthy."""
    pacs = MockPacs().start()
    service = ServiceProcess(directory, use_real_engine=True, destination=pacs.address, quiet_seconds=20, **settings)
    try:
        yield service.start().wait_until_healthy(), pacs
    finally:
        service.kill()
        pacs.stop()


def copy_with_new_uids(datasets: list[Dataset]) -> list[Dataset]:
    """Return a copy of a study with new UIDs, which the service does not discard as a duplicate."""
    salt, copies = generate_uid(), copy.deepcopy(datasets)
    for dataset in copies:
        for element in dataset.iterall():
            if element.keyword in _UID_KEYWORDS:
                element.value = generate_uid(entropy_srcs=[salt, element.value])
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    return copies


def benchmark_turnaround(data_directory: Path, work_directory: Path, repeat_count: int) -> None:
    """Print the median latency of the service and of the cold command."""
    case = extract_chest_ct(data_directory, work_directory)
    originals = [dcmread(path) for path in sorted(case.rglob("*.dcm"))]
    command = [Path(sys.executable).with_name("reliomics"), "run", "--pdf", "-i", case, "-o", work_directory / "cold"]
    cold_times, total_times, response_times = [], [], []
    _config.STORE_SEND_CHUNKED_DATASET = True  # sends files without decoding them, to minimise the sender's CPU use
    arrival_times: dict[str, float] = {}
    with start_service(work_directory) as (service, pacs):
        pacs.on_store = lambda dataset: arrival_times.update({dataset.Modality: time.perf_counter()}) or 0
        for _ in range(repeat_count):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            cold_times.append(time.perf_counter() - start)

            datasets = copy_with_new_uids(originals)
            paths = [work_directory / f"{index}.dcm" for index in range(len(datasets))]
            for dataset, path in zip(datasets, paths, strict=True):
                dataset.save_as(path)
            start = time.perf_counter()
            association = open_association(service.port, datasets)
            assert all(association.send_c_store(path).Status == 0 for path in paths)
            association.release()
            sent_time = time.perf_counter()
            service.wait_until(lambda: "SR" in arrival_times)
            received_time = arrival_times.pop("SR")
            total_times.append(received_time - start)
            response_times.append(received_time - sent_time)
    print(f"lung1_001 ({len(originals)} objects), median of {repeat_count}")
    for title, times in (
        ("cold command", cold_times),
        ("service, last object sent to SR received", response_times),
        ("service, first object sent to SR received", total_times),
    ):
        seconds = statistics.median(times)
        print(f"  {title:42} {seconds:6.2f} s  {seconds / statistics.median(cold_times):.2f} of cold")


def send_until_stored(port: int, datasets: list[Dataset]) -> int:
    """Send a study until every object is acknowledged, as a PACS does, and return the number of retries."""
    for retry_count in range(5):
        if send_datasets(port, datasets, timeout_seconds=10) == [0] * len(datasets):
            return retry_count
    raise RuntimeError("the service did not acknowledge a study in 5 attempts")


def benchmark_load(work_directory: Path, study_count: int, outline_count: int) -> None:
    """Print the throughput and memory under concurrent senders, and check that each study gets exactly one SR."""
    rng, templates = np.random.default_rng(0), []
    for index in range(10):
        write_dicom(*lung_phantom(rng, rng.uniform(14, 30), spacing_mm=(2, 2, 4)), work_directory / f"template{index}")
        templates.append([dcmread(path) for path in (work_directory / f"template{index}").iterdir()])
    studies = [copy_with_new_uids(templates[index % len(templates)]) for index in range(study_count)]
    for datasets in studies:
        rng.shuffle(datasets)

    with (
        start_service(work_directory, outlines=outline_count) as (service, pacs),
        ThreadPoolExecutor(SENDER_COUNT) as senders,
    ):
        processes = [psutil.Process(service.process.pid), *service.workers]
        start = time.perf_counter()
        retry_counts = senders.map(lambda datasets: send_until_stored(service.port, datasets), studies)
        print(f"{study_count} studies from {SENDER_COUNT} senders, {outline_count} outlines each")
        print("  reports  seconds  listener MB  worker MB")
        for report_count in range(study_count // 10, study_count + 1, study_count // 10):
            service.wait_until(lambda expected_count=3 * report_count: len(pacs.received) >= expected_count)
            assert service.workers == processes[1:], "the worker was restarted, so its memory must have grown"
            listener_mb, worker_mb = (process.memory_info().rss / 1e6 for process in processes)
            seconds = time.perf_counter() - start
            print(f"  {report_count:7} {seconds:8.1f} {listener_mb:12.0f} {worker_mb:10.0f}", flush=True)
        print(f"  {sum(retry_counts)} transfers were repeated")
        service.wait_until(lambda: {entry.state for entry in service.list_entries()} <= {"done", "failed"})
        reported_once_count = sum(len(pacs.find_stored(datasets[0].StudyInstanceUID)) == 1 for datasets in studies)
        file_count = len(list(service.spool.rglob("*.dcm")))
        print(f"  {reported_once_count} of {study_count} have exactly one SR; {file_count} files left")
        assert reported_once_count == study_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=("turnaround", "load"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--outlines", type=int, default=100)
    options = parser.parse_args()
    if options.only != "load":
        with tempfile.TemporaryDirectory() as work_directory:
            benchmark_turnaround(options.data, Path(work_directory), options.repeats)
    if options.only != "turnaround":
        with tempfile.TemporaryDirectory() as work_directory:
            benchmark_load(Path(work_directory), options.studies, options.outlines)


if __name__ == "__main__":
    main()
