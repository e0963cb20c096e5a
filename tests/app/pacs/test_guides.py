"""Runs the commands in docs/pacs.md and docs/container.md verbatim, except for hosts, ports and directories."""

import os
import re
import shlex
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydicom import dcmread

from reliomics.app.pacs.queries import list_entries
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.phantom import lung_phantom, write_dicom
from tests.support.documentation import find_code_blocks
from tests.support.pacs_harness import REPOSITORY_ROOT, find_free_port, open_association, send_datasets, wait_until

SCRIPTS_DIRECTORY = Path(sys.executable).parent


def read_code_blocks(page, language):
    return [
        textwrap.dedent(text)
        for block_language, text in find_code_blocks(REPOSITORY_ROOT / "docs" / page)
        if block_language == language
    ]


SERVE_SCRIPT, LIST_SCRIPT, TRIAL_SCRIPT, _COMPOSE, ADMINISTRATION_SCRIPT = read_code_blocks("pacs.md", "sh")
SETTINGS_YAML, TLS_YAML = read_code_blocks("pacs.md", "yaml")
_DOCKER, _PACKAGER = read_code_blocks("container.md", "sh")
MAP_COMMAND, LISTENER_COMMAND = (
    line for line in _DOCKER.replace("\\\n", " ").splitlines() if line.startswith("docker run")
)


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(SCRIPTS_DIRECTORY), prepend=os.pathsep)


@pytest.fixture
def phantom_datasets(tmp_path):
    write_dicom(*lung_phantom(np.random.default_rng(1), 20, spacing_mm=(2, 2, 4)), tmp_path / "case")
    return [dcmread(path) for path in sorted((tmp_path / "case").iterdir())]


@contextmanager
def start_shell(script):
    """Run `script` with `bash -e`, and kill its process group when the block exits."""
    with Path("shell.log").open("a") as log_file:
        shell = subprocess.Popen(["bash", "-ec", script], stdout=log_file, stderr=log_file, start_new_session=True)
    try:
        yield shell
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def read_shell_log():
    return Path("shell.log").read_text()


def run_script(script):
    with start_shell(script) as shell:
        assert shell.wait(400) == 0, read_shell_log()


def write_loopback_settings(settings, pacs):
    """Write serve.yaml with every address replaced by loopback, and return the service's port."""
    pacs.move_destination_port = port = find_free_port()
    settings = settings.replace(":104", f":{pacs.port}")
    Path("serve.yaml").write_text(re.sub(r"0\.0\.0\.0|192\.0\.2\.10", "127.0.0.1", settings) + f"port: {port}\n")
    return port


def send_c_echo(port):
    association = open_association(port)
    status = association.send_c_echo().Status
    association.release()
    return status


def test_quick_start_reports_outline_sent_without_images(pacs_factory, phantom_datasets):
    pacs = pacs_factory().start()
    *pacs.archive, outline = phantom_datasets
    port = write_loopback_settings(SETTINGS_YAML, pacs)
    with start_shell(SERVE_SCRIPT) as service:
        wait_until(lambda: "a worker is ready" in read_shell_log() or service.poll() is not None, 400, read_shell_log)
        assert (send_c_echo(port), send_datasets(port, [outline])) == (0, [0])
        wait_until(
            lambda: [entry.state for entry in list_entries(Path("spool"))] == ["done"], get_diagnostics=read_shell_log
        )
        run_script(LIST_SCRIPT + ADMINISTRATION_SCRIPT)
    assert [dataset.Modality for dataset in pacs.received] == ["SEG", "DOC", "SR"]
    assert re.search(rf"^done .* {outline.StudyInstanceUID} .*^healthy$", read_shell_log(), re.MULTILINE | re.DOTALL)
    assert list(pd.read_csv(next(Path("spool/reports").glob("*/*/report.csv"))).status) == ["ok"]


def test_trial_without_pacs_stores_three_results():
    ports = {"11112": find_free_port(), "11113": find_free_port()}
    run_script(re.sub("|".join(ports), lambda match: str(ports[match[0]]), TRIAL_SCRIPT))
    assert sorted(dcmread(path).Modality for path in Path("received").iterdir()) == ["DOC", "SEG", "SR"]
    assert "0 waiting, 0 sending, 1 done, 0 failed" in read_shell_log()


def test_tls_example_is_valid():
    for name in re.findall(r"[\w-]+\.(?:pem|key|txt)", TLS_YAML):
        Path(name).touch()
    Path("serve.yaml").write_text(TLS_YAML)
    settings = ServiceSettings.load(Path("serve.yaml"), spool=Path("spool"))
    assert {peer.tls.trusted.name for peer in (settings, settings.destination, settings.source)} == {"site-ca.pem"}


def translate_docker_command(line):
    """Translate a `docker run` command into a direct call of the entry point, with volumes mapped to host paths."""
    tokens = shlex.split(line.replace("$PWD", str(Path.cwd())))
    volumes = [tokens[index + 1].split(":") for index, token in enumerate(tokens) if token == "-v"]
    host_paths = {container_path: str(Path(host_path).absolute()) for host_path, container_path, *_ in volumes}
    host_paths |= {
        "/opt/holoscan/app": str(REPOSITORY_ROOT / "app"),
        "/opt/holoscan/models": str(REPOSITORY_ROOT / "models"),
    }
    image_variables = dict(
        re.findall(r"((?:HOLOSCAN|RELIOMICS)_\w+)=(/\S+)", (REPOSITORY_ROOT / "Dockerfile").read_text())
    )
    variables = [f"{name}={host_paths[path]}" for name, path in image_variables.items() if path in host_paths]
    # The entry point selects one of the image's precompiled kernel caches. The wrappers below undo that selection.
    variables += ["RELIOMICS_VARIANT=cpu", "NUMBA_CPU_NAME=", "NUMBA_CACHE_DIR=.", f"PATH=.:{os.environ['PATH']}"]
    for name in ("python", "reliomics"):
        Path(name).write_text(
            f'#!/bin/sh\nexec env -u NUMBA_CPU_NAME -u NUMBA_CACHE_DIR "{SCRIPTS_DIRECTORY / name}" "$@"\n'
        )
        Path(name).chmod(0o755)
    arguments = [host_paths.get(token, token) for token in tokens[tokens.index("reliomics") + 1 :]]
    return shlex.join(["env", *variables, str(REPOSITORY_ROOT / "deploy/entrypoint"), *arguments])


def test_image_runs_as_map(phantom_datasets):
    run_script(translate_docker_command(MAP_COMMAND))
    assert list(pd.read_csv("output/report.csv").study_uid) == [phantom_datasets[0].StudyInstanceUID]


def test_image_listens_with_spool_on_volume(pacs_factory, phantom_datasets):
    port = write_loopback_settings(re.sub(r"(?m)^spool:.*\n", "", SETTINGS_YAML), pacs_factory())
    with start_shell(translate_docker_command(LISTENER_COMMAND)) as service:
        wait_until(
            lambda: "listening" in read_shell_log() or service.poll() is not None, get_diagnostics=read_shell_log
        )
        assert send_datasets(port, phantom_datasets[:1]) == [0]
    assert [entry.study for entry in list_entries(Path("spool"))] == [phantom_datasets[0].StudyInstanceUID]
