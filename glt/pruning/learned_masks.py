"""UGS's joint training of the weights and a real-valued mask on each edge and weight."""

from dataclasses import dataclass, replace

from torch import Tensor

from glt.errors import GltError
from glt.graphs.masks import Masks, Tensors
from glt.models.messages import UnscorableEdges
from glt.settings import Penalties
from glt.system.randomness import derive_seed
from glt.training.trial import Trial


@dataclass(frozen=True)
class LearnedMasks:
    """The real-valued masks of UGS's joint training, at its best validation epoch."""

    weights: Tensors  #: a real value for each weight, zero where it is already pruned
    val_score: float
    _edges: Tensor | GltError

    @property
    def edges(self) -> Tensor:
        """A real value for each column of `state.edges`."""
        if isinstance(self._edges, GltError):
            raise self._edges
        return self._edges


def learn_masks(
    trial: Trial, masks: Masks, round_: int, penalties: Penalties, epochs: int | None
) -> LearnedMasks:
    recipe = trial.recipe(derive_seed(trial.seed, round_, "masks"), masks.edges)
    recipe = replace(recipe, epochs=epochs or recipe.epochs)

    def learned(edge_penalty: float | None) -> tuple[Masks, float]:
        return trial.engine.learn_masks(trial.initial, masks, recipe, edge_penalty, penalties.s2)

    problem = GltError("Edge masks cannot be learned for held-out graphs without their labels.")
    if not trial.task.holds_out_graphs:
        try:
            (edges, weights), val_score = learned(penalties.s1)
            return LearnedMasks(weights, val_score, edges[masks.edges])
        except UnscorableEdges as error:
            problem = error  # only a pruner that reads the edge masks needs to fail
    (_, weights), val_score = learned(None)
    return LearnedMasks(weights, val_score, problem)
