"""Training, validation and test splits: the user's own in any usual form, or one that is drawn."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.dataset import SPLITS
from glt.data.labels import UNLABELLED, Labels
from glt.data.tensors import plain, refuse_any
from glt.errors import GltError

TRAIN, VAL, TEST = range(3)
PARTS = {
    **dict.fromkeys(("train", "training", "trn"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VAL),
    **dict.fromkeys(("test", "testing", "tst"), TEST),
}
MASK_WORDS = {"mask", "masks", "is", "in", "flag"}
INDEX_WORDS = {"idx", "idxs", "index", "indexes", "indices", "ind", "inds", "id", "ids", "nid"}
WHOLE_WORDS = {"split", "splits", "fold", "folds", "partition", "mask", "masks"}
FILLERS = {"node", "nodes", "graph", "graphs", "set", "data", "dict", "list", "name", "cv"}
SPLIT_WORDS = MASK_WORDS | INDEX_WORDS | WHOLE_WORDS | FILLERS
# Longest first, so that `trainmask` and `validx` come apart.
WORD = re.compile("|".join(sorted({*PARTS, *SPLIT_WORDS}, key=len, reverse=True)) + r"|\d+")
NO_PART = ("", "none", "nan", "na", "unlabelled", "unlabeled", "unused")
CURE = "Give train_mask, val_mask and test_mask, or remove it to get a stratified split."
# The share of validation, and again of test.
HELD_OUT_NODES = 0.2
HELD_OUT_GRAPHS = 0.1
WORDS = ("training", "validation", "test")


class Name(NamedTuple):
    part: int | None  # None where one value holds all the parts
    form: str | None  # "mask" or "indices", if the name says which
    number: int  # of several splits, as in train_mask_3


def parse_name(name: str) -> Name | None:
    """What an attribute's name says of a split. None for `test_score` or `train_station`."""
    pieces = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = [word for piece in pieces for word in WORD.findall(piece)]
    parts = {PARTS[word] for word in words if word in PARTS}
    if "".join(words) != "".join(pieces) or not (parts or WHOLE_WORDS.intersection(words)):
        return None
    numbers = [int(word) for word in words if word.isdecimal()]
    if numbers and len(words) == 2 and parts:  # test1 and val2 are more often measurements
        return None
    form = "mask" if MASK_WORDS & {*words} else "indices" if INDEX_WORDS & {*words} else None
    return Name(parts.pop() if len(parts) == 1 else None, form, numbers[0] if numbers else 0)


def names_a_split(name: str) -> bool:
    return parse_name(name) is not None


def hints_at_a_split(name: str) -> bool:
    """A `Data` has no feature columns, so there any name with "train" in it is a reason to ask."""
    return bool(re.search(r"(?<![a-z])train(ing)?(?![a-z])", name.lower())) or names_a_split(name)


def holds_parts(texts: Iterable[str]) -> bool:
    """Do these texts name the training part and another? Then they are a split, under any name."""
    parts = {PARTS.get(text.strip().lower()) for text in texts} - {None}
    return TRAIN in parts and len(parts) > 1


Found = tuple[str, Name, Tensor]  # where it stood, what it is, and bool [items, splits]


def split_fields(data: Data) -> dict[str, Any]:
    """The attributes that are, or may be, part of a split."""
    return {
        key: value
        for key, value in data.to_dict().items()
        if (hints_at_a_split(key) or (_is_text(value) and holds_parts(set(value))))
        and not key.endswith("_edge_index")  # a split of links
    }


def given_splits(fields: Mapping[str, Any], items: int, origin: str) -> Tensor:
    """The split in `fields`, as bool `[3, items, splits]`."""
    if fields.keys() >= set(SPLITS):  # PyG's own names leave no doubt
        fields = {key: fields[key] for key in SPLITS}
    parts: list[dict[int, Found]] = [{}, {}, {}]
    for key, value in fields.items():
        for found in _unpack(key, parse_name(key), value, items, origin):
            where, name, mask = found
            other, _, other_mask = parts[name.part or 0].setdefault(name.number, found)
            if not torch.equal(mask, other_mask):
                raise GltError(f"{origin}: {other} and {where} give different splits. Keep one.")
    if missing := [key for key, part in zip(SPLITS, parts, strict=True) if not part]:
        raise GltError(
            f"{origin}: there is a split in {', '.join(fields)}, but no {' or '.join(missing)}. "
            "Give training, validation and test, or none of them to get a stratified split."
        )
    masks = [torch.cat([part[n][2] for n in sorted(part)], dim=1) for part in parts]
    counts = [mask.size(1) for mask in masks]
    if len(set(counts) - {1}) > 1:
        raise GltError(f"{origin}: the three masks hold different numbers of splits: {counts}.")
    stacked = torch.stack(torch.broadcast_tensors(*masks))
    if len(overlaps := (stacked.sum(dim=0) > 1).nonzero()):
        item, split = overlaps[0].tolist()
        both = [key for key, mask in zip(SPLITS, stacked, strict=True) if mask[item, split]]
        raise GltError(
            f"{origin}, row {item}, split {split}: {' and '.join(both)} overlap. "
            "Keep each row in one of them at most."
        )
    return stacked


def _unpack(key: str, name: Name | None, value: Any, items: int, origin: str) -> Iterator[Found]:
    if isinstance(value, Mapping):
        for inner, entry in value.items():
            if found := parse_name(str(inner)):
                found = found._replace(number=found.number or (name.number if name else 0))
            yield from _unpack(f"{key}[{inner!r}]", found, entry, items, origin)
    elif name and isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        for number, entry in enumerate(value):
            yield from _unpack(key, name._replace(number=number), entry, items, origin)
    elif _is_text(value) and len(value) == items:
        part_of = _parts_of(key, value, origin)
        for part in part_of[part_of >= 0].unique().tolist():
            yield key, Name(part, "mask", name.number if name else 0), (part_of == part)[:, None]
    elif name and name.part is not None:
        yield key, name, _mask(key, name, value, items, origin)
    else:
        raise GltError(
            f"{origin}: {key} looks like a split, but does not say which of the {items:,} rows are "
            f"for training, validation and test. {CURE}"
        )


def _is_text(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return listed and len(value) > 0 and all(isinstance(entry, str) for entry in value)


def _parts_of(key: str, texts: Any, origin: str) -> Tensor:
    part_of = PARTS | dict.fromkeys(NO_PART, -1)
    for row, text in enumerate(texts):
        if text.strip().lower() not in part_of:
            raise GltError(
                f"{origin}, {key}, row {row}: '{text}' is no split. Write train, val, test or "
                "nothing."
            )
    return torch.tensor([part_of[text.strip().lower()] for text in texts])


def _mask(key: str, name: Name, value: Any, items: int, origin: str) -> Tensor:
    try:
        values = torch.atleast_1d(plain(torch.as_tensor(value)))
    except (TypeError, ValueError, RuntimeError):
        raise GltError(f"{origin}: {key} is neither a mask nor indices. {CURE}") from None
    flags = (values == 0) | (values == 1)
    if name.form != "mask" and not (items in values.shape and flags.all()):
        problem = f"is not one of the rows 0 to {items - 1}."
        outside = (values < 0) | (values >= items) | (values != values.long())
        refuse_any(outside, values, origin, key, problem)
        if values.dtype != torch.bool and values.squeeze().dim() <= 1:
            mask = torch.zeros(items, 1, dtype=torch.bool)
            return mask.index_fill(0, values.flatten().long(), True)
    if values.dim() > 2 or items not in values.shape:
        raise GltError(
            f"{origin}: {key} must hold true or false for each of the {items:,} labels "
            f"(a mask, not a list of indices), but has shape {list(values.shape)}."
        )
    refuse_any(~flags, values, origin, key, "is neither true nor false.")
    return (values.reshape(items, -1) if len(values) == items else values.t()).bool()


def stratified_split(strata: Tensor, held_out: float, seed: int) -> Tensor:
    """Bool `[3, items, 1]`. A stratum of three or more items reaches all three parts."""
    order = torch.randperm(len(strata), generator=torch.Generator().manual_seed(seed))
    order = order[strata[order] != UNLABELLED]
    order = order[strata[order].argsort(stable=True)]
    masks = torch.zeros(3, len(strata), 1, dtype=torch.bool)
    for members in order.split(strata[order].unique(return_counts=True)[1].tolist()):
        count = max(1, round(len(members) * held_out)) if len(members) >= 3 else 0
        masks[1, members[:count]] = True
        masks[2, members[count : 2 * count]] = True
        masks[0, members[2 * count :]] = True
    return masks


def check_usable(masks: Tensor, labels: Labels, origin: str) -> None:
    for word, parts in zip(WORDS, masks, strict=True):
        for number, mask in enumerate(parts.t()):
            part = f"the {word} split" + (f" number {number}" if parts.size(1) > 1 else "")
            if not mask.any():
                raise GltError(
                    f"{origin}: {part} is empty: it holds nothing with a label. "
                    "Training, validation and test each need labelled rows."
                )
    if labels.target == "class" and len(labels.y[masks[0].any(dim=1)].unique()) < 2:
        raise GltError(
            f"{origin}: the training split holds one class only, and needs at least two. "
            "If -1 or the like is a class, and does not mean unlabelled, add --unlabelled none."
        )
