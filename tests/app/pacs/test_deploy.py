"""Checks that the deployment files agree with each other. deploy/check-image and deploy/check-map test the builds."""

import json
import re
import tomllib

import yaml

from reliomics import __version__
from reliomics.app.pacs.settings import ServiceSettings
from tests.support.pacs_harness import REPOSITORY_ROOT


def read_repository_file(relative_path):
    return (REPOSITORY_ROOT / relative_path).read_text()


def test_requirements_match_project_dependencies():
    requirements = [
        line for line in read_repository_file("app/requirements.txt").splitlines() if not line.startswith("#")
    ]
    assert requirements == tomllib.loads(read_repository_file("pyproject.toml"))["project"]["dependencies"]


def test_manifests_match_image():
    app, package = (
        json.loads(read_repository_file("deploy/app.json")),
        json.loads(read_repository_file("deploy/pkg.json")),
    )
    config = yaml.safe_load(read_repository_file("app.yaml"))
    assert app["version"] == package["version"] == config["application"]["version"] == __version__
    assert package["resources"] == config["resources"]
    assert f"monai-deploy-app-sdk=={app['sdkVersion']}\n" in read_repository_file("constraints.txt")
    variables = dict(re.findall(r"(HOLOSCAN_\w+)=(\S+)", read_repository_file("Dockerfile")))
    assert variables == {
        name: (value if value.startswith("/") else f"{app['workingDirectory']}/{value}").rstrip("/")
        for name, value in app["environment"].items()
    }


def test_compose_connects_the_two_services():
    settings, orthanc = (
        ServiceSettings.load(REPOSITORY_ROOT / "deploy/serve.yaml"),
        json.loads(read_repository_file("deploy/orthanc.json")),
    )
    services = yaml.safe_load(read_repository_file("compose.yaml"))["services"]
    assert settings.destination.parse_dimse_address() == (orthanc["DicomAet"], "orthanc", orthanc["DicomPort"])
    assert orthanc["DicomModalities"]["reliomics"] == [settings.ae_title, "reliomics", settings.port]
    assert f"spool:{settings.spool}" in services["reliomics"]["volumes"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", ()))
