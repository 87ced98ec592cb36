"""An install that cannot be written, for a user who has no home to write in."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import glt

# numba looks for its cache on import, so nothing has to wait for the compiler.
COMMANDS = """
import glt.spectral.rewire, glt.api, glt.spectral.deep, glt.accel.fused.output
from glt.cli.main import main

assert "install" in glt.__file__
assert not main(["list"])
assert not main(["plot", "run", "--out", "run.png"])
"""


def test_commands_run_with_nowhere_to_cache(tmp_path):
    # Permissions do not stop root, but a file where a folder must go stops everyone.
    package = tmp_path / "install" / "glt"
    shutil.copytree(Path(glt.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    for source in package.rglob("__init__.py"):
        (source.parent / "__pycache__").touch()
    shutil.copytree(Path(__file__).parents[1] / "released/format-1/search", tmp_path / "run")
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    caches = ("XDG_", "NUMBA_CACHE", "MPLCONFIG")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(caches)}
    environment |= {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp"}
    environment |= {"PYTHONPATH": package.parent}

    done = subprocess.run(
        [sys.executable, "-c", COMMANDS], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert (tmp_path / "run.png").exists()


@pytest.mark.parametrize("writable", [True, False])
def test_with_no_home_kernels_are_cached_beside_their_source_or_not_at_all(
    writable, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os.path, "expanduser", os.fspath)  # as for a user that the system lacks
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    if not writable:
        (tmp_path / "__pycache__").touch()
    source = tmp_path / "kernels.py"
    source.write_text(
        "from glt.system.compiling import compiled\n@compiled()\ndef one(): return 1\n"
    )
    spec = importlib.util.spec_from_file_location("kernels", source)
    monkeypatch.setitem(sys.modules, "kernels", kernels := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(kernels)

    assert kernels.one() == 1
    assert [file.parent.name for file in tmp_path.rglob("*.nbi")] == ["__pycache__"] * writable
    assert not (tmp_path / "~").exists()
