import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_root():
    root = os.environ.get("GLT_DATA")
    if not root or not (Path(root) / "Cora" / "raw").is_dir():
        pytest.skip("needs the real graphs: set GLT_DATA to a folder that holds them")
    return Path(root)
