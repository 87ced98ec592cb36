"""Feature scaling that is measured without the nodes that are absent from a training."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from glt.data.dataset import Dataset
from glt.data.scaling import find_scaling, scaled_in_its_form
from glt.graphs.features import as_float
from glt.graphs.typed import scaling_key, schema_of, type_key


def as_scaled(dataset: Dataset, config: Mapping[str, Any], seed: int) -> Dataset:
    """As this seed of a run trains on it."""
    if not config.get("scaled_without_held_out"):
        return dataset
    split, data = dataset.split(seed), copy.copy(dataset.data)
    present = ~(split.val_mask | split.test_mask)
    if schema := schema_of(data):
        number = list(schema.counts).index(str(schema.target))
        x = data[type_key(number, "x")]
        data[scaling_key(number)] = find_scaling(x.reshape(len(x), -1), present)
        return replace(dataset, data=data)
    own_x = data.x if dataset.own_x is None else dataset.own_x
    scaling = find_scaling(own_x, present[data.batch] if dataset.level == "graph" else present)
    data.x = as_float(own_x) if scaling is None else scaled_in_its_form(own_x, scaling)
    return replace(dataset, data=data, own_x=None if scaling is None else own_x, scaling=scaling)
