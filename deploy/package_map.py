"""Package Reliomics with MONAI Deploy's packager. Run this with the Python in which Reliomics is installed.

python deploy/package_map.py --tag reliomics:local    builds the image, with Docker
python deploy/package_map.py --context DIRECTORY      writes the manifests and the build context, without Docker
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PACKAGER_REQUIREMENT = "holoscan-cli==4.2.0"
"""The last release that has `package`. The SDK installs a later one, so this is installed in a separate directory."""
PIP_REQUIREMENT = "pip==25.3"
"""On its first start, Holoscan imports either the base image's pip or the user's, nondeterministically. The packager
triggers that start through the user's `pip` script, and the script of pip 26.3 fails with the base image's pip."""
PLACEHOLDER_BASE_IMAGE = "holoscan-base-image"


def install_with_pip(target: Path, *arguments: str) -> None:
    """Run `pip install` with `arguments`, installing into the directory `target`."""
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", target, *arguments], check=True)


def read_requirements(path: Path) -> dict[str, Requirement]:
    """Return the requirements in the file `path` by their canonical names."""
    requirements = [Requirement(line) for line in path.read_text().splitlines() if line and not line.startswith("#")]
    return {canonicalize_name(requirement.name): requirement for requirement in requirements}


def build_pinned_requirements() -> str:
    """Return the application's requirements pinned to constraints.txt, since the packager takes no constraints file."""
    requirements, pins = (read_requirements(ROOT / name) for name in ("app/requirements.txt", "constraints.txt"))
    for name in requirements.keys() & pins.keys():
        requirements[name].specifier = pins[name].specifier
    return "".join(f"{requirement}\n" for requirement in (*requirements.values(), PIP_REQUIREMENT))


def stage_application(work_directory: Path) -> tuple[Path, Path]:
    """Build the application directory and the model directory under `work_directory`, and return both.

    The packager copies only these two, and installs the requirements before it does. The package is therefore installed
    beside `__main__.py`, which is first on the import path.
    """
    source, app, models = work_directory / "source", work_directory / "app", work_directory / "models"
    shutil.copytree(ROOT / "reliomics", source / "reliomics", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install_with_pip(app, "--no-deps", "--no-compile", str(source))
    shutil.rmtree(app / "bin")
    shutil.copy(ROOT / "app/__main__.py", app)
    (app / "requirements.txt").write_text(build_pinned_requirements())
    for kind in ("profiles", "samplers"):
        shutil.copytree(app / "reliomics/models" / kind, models / kind)
    return app, models


def write_offline_source(path: Path) -> None:
    """Write a local substitute for the manifest of NVIDIA's images that the packager would download."""
    release = version("holoscan-cu13")
    images = {"base-images": {"dgpu": PLACEHOLDER_BASE_IMAGE}, "build-images": {"igpu": {}, "dgpu": {}, "cpu": {}}}
    path.write_text(json.dumps({release: {"holoscan": {"wheel-version": release, "debian-version": release} | images}}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tag", default="reliomics")
    parser.add_argument("--context", type=Path, help="a new directory for the build context")
    options, packager_arguments = parser.parse_known_args()
    if options.context and options.context.exists():
        parser.error(f"--context must be a new directory, but {options.context} exists")

    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        app, models = stage_application(work_directory)
        install_with_pip(work_directory / "packager", "--no-deps", PACKAGER_REQUIREMENT, "python-on-whales")
        sys.path.insert(0, str(work_directory / "packager"))
        from holoscan_cli.__main__ import main as run_packager
        from holoscan_cli.packager.container_builder import BuilderBase
        from holoscan_cli.packager.parameters import PlatformBuildResults

        command = ["monai-deploy", "package", str(app), "-c", str(ROOT / "app.yaml"), "-m", str(models)]
        command += ["-t", options.tag, "--platform", "x86_64", "--sdk", "monai-deploy", *packager_arguments]
        if not options.context:
            run_packager(command)
            return

        def copy_context(builder: Any, dockerfile: str, platform: Any) -> Any:
            """Copy the build context, in place of the packager's step that passes it to Docker and deletes it."""
            shutil.copytree(Path(dockerfile).parent, options.context)
            results = PlatformBuildResults(platform)
            results.succeeded = True
            return results

        write_offline_source(work_directory / "source.json")
        with patch.object(BuilderBase, "_build_internal", copy_context):
            run_packager([*command, "--source", str(work_directory / "source.json")])
        print(f"Wrote the build context to {options.context}. No image was built.")


if __name__ == "__main__":
    main()
