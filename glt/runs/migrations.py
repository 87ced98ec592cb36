"""Older formats, brought up to date as they are read. The files themselves stay as they are."""

import copy
from dataclasses import replace
from pathlib import Path

import torch

from glt.data.dataset import Dataset, fingerprint_with_scaling
from glt.data.labels import UNLABELLED
from glt.runs.identity import Config
from glt.runs.record_file import SUFFIX, read_tensor
from glt.runs.records import DATA_KEY


def upgraded(config: Config, folder: Path) -> Config:
    if config["format_version"] == 1:
        config = _from_format_1(config, folder)
    if config["format_version"] <= 2 and config["kind"] == "search":
        config = {"confidence": 0.5} | config  # its winners were named with no regard to noise
    return config


def with_format_1_classes(dataset: Dataset, stored: Config) -> Dataset | None:
    """If the `stored` run is on this data, and kept classes such as 2, 4 and 6 as its outputs."""
    names = dataset.class_names or [""]
    if stored["format_version"] != 1 or not all(map(str.isdecimal, names)):
        return None
    y = torch.tensor([*map(int, names), UNLABELLED])[dataset.data.y]
    kept = replace(dataset, data=copy.copy(dataset.data).update({"y": y}), class_names=None)
    return kept if kept.fingerprint == stored["data_fingerprint"] else None


def _from_format_1(config: Config, folder: Path) -> Config:
    """Its fingerprint of the data left out the scaling."""
    data = folder / f"{DATA_KEY}{SUFFIX}"
    scaling = read_tensor(data, "scaling") if data.exists() else None
    return config | {
        "data_fingerprint": fingerprint_with_scaling(config["data_fingerprint"], scaling)
    }
