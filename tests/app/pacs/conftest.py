import subprocess
import sys

import pytest

if sys.platform == "linux":
    from tests.support.pacs_harness import MockPacs, ServiceProcess
else:
    collect_ignore_glob = ["*"]


@pytest.fixture
def pacs_factory():
    """A function that creates an unstarted `MockPacs`, which is stopped after the test."""
    servers = []

    def create_pacs(**options):
        servers.append(MockPacs(**options))
        return servers[-1]

    yield create_pacs
    for pacs in servers:
        pacs.stop()


@pytest.fixture
def service_factory(tmp_path):
    """A function that creates an unstarted `ServiceProcess`, which is killed after the test."""
    services = []

    def create_service(**settings):
        services.append(ServiceProcess(tmp_path, **settings))
        return services[-1]

    yield create_service
    for service in services:
        service.kill()


@pytest.fixture
def small_disk(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", mount_point], capture_output=True).returncode:
        pytest.skip("mounting a tmpfs requires root")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)
