"""Imports MONAI Deploy's core classes quickly, quietly, and without a CUDA installation."""

import os
import sys

from reliomics.core.cuda_runtime import preload_cuda_runtime
from reliomics.core.deferred_imports import defer_import, defer_package_init
from reliomics.core.errors import InputError

__all__ = ["Application", "CountCondition", "Operator", "OperatorSpec"]

if sys.platform != "linux":
    raise InputError(
        "this command needs MONAI Deploy, which runs on Linux only: use the container, or reliomics.assess"
    )

os.environ.setdefault("HOLOSCAN_LOG_LEVEL", "CRITICAL")  # its errors also arrive as exceptions
preload_cuda_runtime()
# MONAI Deploy is a subpackage of MONAI, whose `__init__` spends seconds on modules that the graph does not need.
# The SDK itself imports torch and Triton's client for its model classes, which the graph does not use either.
with (
    defer_package_init("monai"),
    defer_package_init("tritonclient.grpc"),
    defer_import("tritonclient.http"),
    defer_import("torch"),
):
    from monai.deploy.conditions import CountCondition
    from monai.deploy.core import Application, Operator, OperatorSpec
