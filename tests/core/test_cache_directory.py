import os
import subprocess
import sys
from pathlib import Path

import pytest

import reliomics
from reliomics.core.cache_directory import ensure_writable_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the redirection applies only to Linux")


def test_cached_kernels_load_from_a_read_only_installation_and_home(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a mount namespace requires root")
    (home := tmp_path / "home").mkdir()
    script = 'for path in "$1" "$HOME"; do mount --bind -o ro "$path" "$path"; done; cd /; exec "$0" -c "$2"'
    program = "import reliomics.stats.cox, reliomics.features.kernels.glcm, matplotlib.figure"
    process = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", script, sys.executable, Path(reliomics.__file__).parent, program],
        env={"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert (tmp_path / f"reliomics-cache-{os.getuid()}" / "numba").is_dir()


def test_a_directory_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    (shared_directory := tmp_path / f"reliomics-cache-{os.getuid()}").mkdir()
    shared_directory.chmod(0o777)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path))
    ensure_writable_cache()
    cache_directory = Path(os.environ["XDG_CACHE_HOME"])
    assert cache_directory.parent == tmp_path
    assert cache_directory != shared_directory
    assert cache_directory.stat().st_mode & 0o777 == 0o700
