"""Training, validation and test splits: made where there are none, checked where there are."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.dataset import SPLITS
from glt.data.labels import UNLABELLED, Labels
from glt.data.tensors import refuse_any, tensor_of
from glt.errors import GltError

# The share of validation, and again of test.
HELD_OUT_NODES = 0.2
HELD_OUT_GRAPHS = 0.1
WORDS = ("training", "validation", "test")


def names_a_split(key: str) -> bool:
    """A split under another name, such as `train_idx`, must not be silently replaced by ours."""
    return key in SPLITS or key.lower().startswith(("train_", "idx_train", "mask_train"))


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


def given_splits(data: Data, items: int, origin: str) -> Tensor:
    """The masks in `data`, as bool `[3, items, splits]`."""
    if missing := [key for key in SPLITS if key not in data]:
        raise GltError(
            f"{origin}: there is no {' or '.join(missing)}. Give all three masks, "
            "or none to get a stratified split."
        )
    masks = [_mask(data, key, items, origin) for key in SPLITS]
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


def _mask(data: Data, key: str, items: int, origin: str) -> Tensor:
    mask = tensor_of(data, key, origin)
    if mask.dim() not in (1, 2) or items not in mask.shape or mask.numel() == 0:
        raise GltError(
            f"{origin}: {key} must hold true or false for each of the {items:,} labels "
            f"(a mask, not a list of indices), but has shape {list(mask.shape)}."
        )
    refuse_any((mask != 0) & (mask != 1), mask, origin, key, "is neither true nor false.")
    return (mask.reshape(items, -1) if len(mask) == items else mask.t()).bool()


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
            "In a tensor, classes count from 0 and a negative label means unlabelled."
        )
