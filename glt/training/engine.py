"""What an engine does. `torch` defines the answers; `sparse` gives the same ones faster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.errors import GltError
from glt.graphs.masks import Masks, Tensors
from glt.tasks.base import Task
from glt.tasks.objectives import Objective
from glt.training.distillation import Distillation
from glt.training.model_spec import ModelSpec
from glt.training.user_training import UserTraining

Loss = Callable[[Tensor], Tensor]  # from the model's whole output to one number


class ByRows(NamedTuple):
    """A `Loss` that is a sum over rows, so that a large graph's can be taken a batch at a time."""

    of_rows: Callable[..., Tensor]  # from some rows of the output, and their numbers

    def __call__(self, outputs: Tensor) -> Tensor:
        return self.of_rows(outputs, slice(None))


@dataclass
class TrainingStep:
    """What a pruner's hook gets after each step. It may change `weights` and `edges` in place."""

    epoch: int  # from 1
    weights: Tensors
    gradients: Tensors
    edges: Tensor | None  # a value for each surviving edge, which scales its messages
    edge_gradients: Tensor | None
    val_score: Callable[[], float]


@dataclass(frozen=True)
class Recipe:
    epochs: int
    lr: float
    weight_decay: float
    seed: int
    # [nodes, classes] to learn in place of the training labels. A row's sum is its weight.
    targets: Tensor | None = None
    # Or a loss of some rows of the output, and their numbers, to learn on every row.
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    distillation: Distillation | None = None  # beside the training labels
    validate: bool = True  # keep the best validation epoch; otherwise the last
    user: UserTraining = UserTraining()  # its optimizer and scheduler replace Adam, and its fit all
    val_data: Data | None = None  # the pruned graph to validate on, if it is not the one trained on
    on_step: Callable[[TrainingStep], bool | None] | None = None  # True ends the training
    soft_edges: bool = False  # for that hook
    # Gets each validated epoch's number, training loss and score. True ends the training.
    on_epoch: Callable[[int, float, float], bool | None] | None = None
    # Gets each validated epoch's loss and score. They may be tensors, so that no GPU is waited for.
    history: list[tuple[Tensor | float, Tensor | float]] | None = None

    @cached_property
    def targeted(self) -> Tensor | None:
        return None if self.targets is None else self.targets.any(dim=1).nonzero().flatten()


class Fitted(NamedTuple):
    state: Tensors
    val_score: float  # NaN without validation


class Engine(ABC):
    """Trains one architecture on one split. It is never given a test label."""

    @abstractmethod
    def __init__(self, spec: ModelSpec, task: Task, objective: Objective) -> None:
        """It may keep `task.visible`, and none of the task's other data."""

    #: Whether it runs the module itself, and so has a use for the shortcuts.
    runs_the_module = True

    @abstractmethod
    def fit(self, start: Tensors, masks: Masks, recipe: Recipe) -> Fitted:
        """Train `start` times the weight masks, on the graph without the masked edges."""

    @abstractmethod
    def learn_masks(
        self, start: Tensors, masks: Masks, recipe: Recipe, edge_l1: float | None, weight_l1: float
    ) -> tuple[Masks, float]:
        """Train the weights with a real-valued mask on each surviving edge and weight.

        The loss gains the masks' L1 norms, times these. With no `edge_l1` the edges stay fixed.
        Returns those of the best validation epoch, and its score.
        """

    @abstractmethod
    def predict(self, state: Tensors, edge_mask: Tensor) -> Tensor:
        """The model's whole output, without dropout."""

    @abstractmethod
    def gradients(self, state: Tensors, masks: Masks, loss: Loss) -> Masks:
        """∂loss/∂(each edge's mask) and ∂loss/∂(each weight), without dropout.

        The edge mask may be real-valued. Edges where it is 0 are really absent.
        """

    def edge_gradients(
        self, state: Tensors, masks: Masks, loss: Loss
    ) -> Callable[[Tensor], Tensor]:
        """The edges' part of `gradients`, as a function of their mask, for calling many times."""
        return lambda edges: self.gradients(state, masks._replace(edges=edges), loss).edges


def masks_near_one(masks: Masks, seed: int) -> Masks:
    """Where learned masks start: 1 ± 1e-5 where a mask is on, 0 where it is off."""
    generator = torch.Generator().manual_seed(seed)

    def near_one(mask: Tensor) -> Tensor:
        values = torch.empty(int(mask.count_nonzero()))
        values.uniform_(1 - 1e-5, 1 + 1e-5, generator=generator)
        return torch.zeros(mask.shape).masked_scatter_(mask, values)

    return Masks(near_one(masks.edges), {k: near_one(m) for k, m in masks.weights.items()})


def diverged(recipe: Recipe) -> GltError:
    return GltError(
        f"The loss turned NaN or infinite, so training stopped. Try a learning rate below "
        f"{recipe.lr:g} in another run folder, and check that "
        "features and edge weights are of moderate size."
    )
