"""Older formats, brought up to date as they are read. The files themselves stay as they are."""

from pathlib import Path

from glt.data.dataset import fingerprint_with_scaling
from glt.runs.identity import Config
from glt.runs.record_file import SUFFIX, read_tensor
from glt.runs.records import DATA_KEY


def upgraded(config: Config, folder: Path) -> Config:
    if config["format_version"] == 1:
        config = _from_format_1(config, folder)
    if config["format_version"] <= 2 and config["kind"] == "search":
        config = {"confidence": 0.5} | config  # its winners were named with no regard to noise
    return config


def _from_format_1(config: Config, folder: Path) -> Config:
    """Its fingerprint of the data left out the scaling."""
    data = folder / f"{DATA_KEY}{SUFFIX}"
    scaling = read_tensor(data, "scaling") if data.exists() else None
    return config | {
        "data_fingerprint": fingerprint_with_scaling(config["data_fingerprint"], scaling)
    }
