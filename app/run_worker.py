"""The second process of `reliomics run`, which imports torch and matplotlib while the first reads the images."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from importlib import import_module

from reliomics.core.deferred_imports import defer_import
from reliomics.core.garbage_collection import allocate_permanently
from reliomics.core.preloaded_process import PreloadedProcess

_WORKER_MODULES = (
    "reliomics.sampling.learned",
    "reliomics.pipeline.worker_sampler",
    "reliomics.reports.case.figures",
)


@contextmanager
def start_run_worker() -> Iterator[PreloadedProcess | None]:
    """Fork the worker of one `RunJob`, import the application meanwhile, and kill the worker after the block.

    Yields:
        The worker. It is None on a single core, and if NumPy is already imported: the program that calls `main` may
        then have native threads, with which forking is unsafe.
    """
    if sys.platform != "linux" or "numpy" in sys.modules:
        yield None
        return
    has_second_core = len(os.sched_getaffinity(0)) > 1
    with closing(PreloadedProcess(_WORKER_MODULES)) if has_second_core else nullcontext() as worker:
        with allocate_permanently():
            with defer_import("requests"):  # pydicom imports it only to download its own test files
                import_module("pydicom")
            import_module("reliomics.app.application")
        yield worker
