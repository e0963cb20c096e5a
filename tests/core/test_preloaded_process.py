"""Each scenario runs in a new interpreter, since forking pytest's process, which has threads, is unsafe."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the process is forked on Linux only")

PREAMBLE = """
import os, signal, sys, time
from reliomics.core.errors import InputError
from reliomics.core.preloaded_process import PreloadedProcess

def is_imported(name):
    return name in sys.modules

def refuse_input():
    raise InputError("mask is empty")

def kill_parent_and_sleep():
    print("killing the parent", flush=True)
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(90)

worker = PreloadedProcess(["no_such_module", "colorsys"])
worker_pid = worker.submit(os.getpid).result()
"""


def run_scenario(program):
    process = subprocess.run([sys.executable, "-c", PREAMBLE + program], capture_output=True, text=True, timeout=60)
    assert not process.stderr
    return process.stdout.splitlines()


def test_only_the_child_imports_the_modules():
    program = "print(worker.submit(is_imported, 'colorsys').result(), is_imported('colorsys')); worker.close()"
    assert run_scenario(program) == ["True False"]


def test_an_exception_or_a_signal_does_not_end_the_child():
    program = """
error = worker.submit(refuse_input).exception()
print(repr(error), "refuse_input" in error.__notes__[0])
os.kill(worker_pid, signal.SIGINT), os.kill(worker_pid, signal.SIGTERM)
print(worker.submit(len, bytes(5_000_000)).result(), worker.is_alive)
worker.close()
"""
    assert run_scenario(program) == ["InputError('mask is empty') True", "5000000 True"]


def test_a_crash_fails_the_call_with_the_exit_status():
    program = "print(repr(worker.submit(os._exit, 7).exception()), worker.is_alive); worker.close()"
    assert run_scenario(program) == ["ChildProcessError('the worker process exited with status 7') False"]


def test_close_ends_a_running_call():
    program = "future = worker.submit(time.sleep, 600); worker.close(); print(repr(future.exception()))"
    assert run_scenario(program) == ["KeyboardInterrupt()"]


def test_the_parent_exits_without_close():
    assert run_scenario("print(worker.is_alive)") == ["True"]


def test_a_busy_child_does_not_outlive_a_killed_parent():
    # `run_scenario` times out while any process holds its output pipe.
    assert run_scenario("worker.submit(kill_parent_and_sleep).result()") == ["killing the parent"]
