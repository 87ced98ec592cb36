"""What a model is asked to do with one seed's split of a dataset."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from glt.data.dataset import SPLITS, Dataset
from glt.errors import GltError
from glt.graphs.attributes import GIVEN_Y
from glt.graphs.batch import Batch
from glt.graphs.edges import pairing_of
from glt.graphs.subgraph import keep_items
from glt.graphs.typed import as_pyg
from glt.models.builtin import MODELS, Builder
from glt.models.recipes import NODES, Recipe
from glt.settings import Training
from glt.tasks.objectives import OBJECTIVES, Objective
from glt.tasks.samplers import Sampler


class Task(ABC):
    """What is hidden, how it is batched, what surrounds a built-in model, and what is scored.

    Nothing outside the tasks asks which kind it has. It asks for what it needs.
    """

    sampler: ClassVar[type[Sampler]]
    neighbour_sampler: ClassVar[type[Sampler] | None] = None  # for a fan-out
    #: Validation and test items are in graphs of their own, which no training loss reaches.
    holds_out_graphs = False
    #: To go with `default_pruner`, in place of that pruner's own choice.
    default_weight_pruner: str | None = None
    recipes: ClassVar[list[Recipe]] = NODES  # for `auto`

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.dataset, self.seed = dataset, seed
        self.data = dataset.split(seed)  # with the test items, so only for scoring and storing

    @cached_property
    def visible(self) -> Data:
        """What an engine gets: y is -1 outside the training and validation items."""
        data = self.dataset.split(self.seed)
        data.y = data.y.clone()
        data.y[~(data.train_mask | data.val_mask)] = -1
        return data

    @property
    def split_number(self) -> int:
        """The first seed that has this split."""
        return self.seed % self.dataset.data.train_mask.size(1)

    def sampler_for(self, settings: Training) -> type[Sampler]:
        if not (chosen := self.neighbour_sampler if settings.fanout else self.sampler):
            raise GltError(
                f"fanout samples within one large graph, and {self.dataset.name} has many. Leave "
                "it out, and set how many graphs a step takes with batch_size."
            )
        return chosen

    def on(self, part: Data) -> "Task":
        """The same task on a part of what is `visible`."""
        task = copy.copy(self)
        task.data = task.visible = part
        return task

    def without(self, *splits: str) -> tuple["Task", Tensor]:
        """The task on the subgraph without these splits, and which of the arcs that has."""
        items = ~torch.stack([self.data[split] for split in splits]).any(dim=0)
        part, arcs = keep_items(self.visible, items, of_graphs=self.dataset.level == "graph")
        return self.on(part), arcs

    def for_pruners(self, data: Data) -> Data:
        """The part of the `visible` data that a pruner or the user's `fit` may see."""
        return data

    def for_users(self, data: Data) -> Data | HeteroData:
        """The data under the attribute names that PyG code expects."""
        return as_pyg(data)

    def for_fit(self, data: Data) -> Any:
        """The `visible` data, with its labels in the form that the user gave them."""
        return self.for_users(copy.copy(data).update({"y": labels_as_given(data.y, data)}))

    @property
    def as_given(self) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Turns some items' outputs and labels into what the user's loss or metric expects."""
        form = Data.from_dict({GIVEN_Y: self.data.get(GIVEN_Y)})

        def turn(outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            column = GIVEN_Y not in form and outputs.dim() == 1
            return outputs, y.flatten() if column else labels_as_given(y, form)

        return turn

    @property
    def features_of_new_nodes(self) -> str | None:
        """Their key, if nodes are to come whose features are like those at hand."""
        return None if self.dataset.featureless else "x"

    @property
    def output_key(self) -> Any:
        """The key of the output, if a model returns a dict by type."""
        return None

    @property
    def in_channels(self) -> int:
        return self.data.x.size(1)

    @property
    def objective(self) -> type[Objective]:
        return OBJECTIVES[self.dataset.target]

    @property
    def items(self) -> str:
        """What is scored, in a word."""
        return f"{self.dataset.level}s"

    @property
    def width(self) -> int:
        return self.dataset.num_outputs

    def out_channels(self, settings: Training) -> int:
        return self.width

    @property
    def classifies_nodes(self) -> bool:
        """Are the outputs one graph's nodes' classes? Then they can be smoothed, and be targets."""
        return False

    @property
    def published_name(self) -> str | None:
        """The name under which settings may have been published for this very task."""
        return None

    @property
    @abstractmethod
    def default_pruner(self) -> str: ...

    def training_defaults(self, built_in: str | None) -> dict[str, Any]:
        """The default settings for the built-in model of that name, or for the user's model."""
        return MODELS[built_in].defaults if built_in else {}

    def build(self, body: Builder, settings: Training) -> Module:
        return body(self.in_channels, self.out_channels(settings), settings)

    def check_outputs(self, model: Module, batch: Batch, outputs: object) -> None:
        shape, rows = list(outputs.shape) if isinstance(outputs, Tensor) else [], len(batch.items)
        if len(shape) != 2 or shape[0] != rows or not self.objective.takes(shape[1], self.width):
            raise GltError(
                f"{type(model).__name__} returned {shape or type(outputs).__name__}, but "
                f"{self.dataset.name} needs a tensor of [{rows}, {self.width}]: a row per "
                f"{self.dataset.level} and a column per class or target."
            )

    def scores_logits(self, of_pairs: bool) -> bool:
        """Is each output a logit of its own?"""
        return self.dataset.target == "multilabel" and (of_pairs or self.dataset.level != "link")

    def takes_one_logit(self) -> bool:
        return self.dataset.target == "class" and self.width == 2

    def read_out(self, model: Callable[[], Module], outputs: Tensor, split: str) -> Tensor:
        """The predictions for a split's items, from the whole output of the trained `model()`."""
        return outputs[self.data[split]]

    def labels(self, split: str) -> Tensor:
        return self.data.y[self.data[split]]

    @property
    def num_edges(self) -> int:
        """Of the whole graph, with any that are held out."""
        return pairing_of(self.data).num_edges

    def describe_split(self) -> str:
        dataset, items = self.dataset, self.items
        sizes = " / ".join(f"{int(self.data[key].sum()):,}" for key in SPLITS)
        count = dataset.data.train_mask.size(1)
        owner = "the dataset's own" if dataset.published else "your"
        given = f"{owner} split" if count == 1 else f"{owner} {count} splits, one a seed"
        whose = given if dataset.own_split else "a split drawn by glt"
        return f"{dataset.unlabelled:,} unlabelled {items}; {whose}: {sizes} {items}"

    def describe_graph(self) -> str:
        return f"{self.data.num_nodes:,} nodes"

    def describe_features(self) -> str:
        if self.dataset.featureless:
            return "no features"
        names = [name[:20] for name in self.dataset.feature_names or ()]
        about = [", ".join(names if len(names) <= 6 else [*names[:4], "..."])] * bool(names)
        about += ["rescaled"] * (self.dataset.scaling is not None)
        count = f"{self.in_channels:,} feature{'s' * (self.in_channels > 1)}"
        return count + f" ({'; '.join(about)})" * bool(about)


def labels_as_given(y: Tensor, data: Data) -> Tensor:
    """Labels in the user's type and shape, so that a loss does not broadcast [n] with [n, 1]."""
    if (form := data.get(GIVEN_Y)) is None:
        return y
    if y.dim() == 1 and form.shape[1:].numel() > 1:  # one-hot rows
        y = y[:, None] == torch.arange(form.size(1), device=y.device)
    lossless = form.is_floating_point() or form.dtype == torch.long and not y.isnan().any()
    return y.view(-1, *form.shape[1:]).to(form.dtype if lossless else y.dtype)
