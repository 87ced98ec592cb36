"""Making a narrower model, or one on fewer edges, give the reference's outputs."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, Module
from torch.nn.utils import parametrize
from torch.optim.lr_scheduler import LambdaLR
from torch_geometric import nn
from torch_geometric.data import Data

from glt.accel.optional import materialised
from glt.graphs.batch import Batch
from glt.graphs.features import as_csr, blocks, rows_of, to_scipy
from glt.graphs.operations import quick_dropout
from glt.models.features_only import FeaturesOnly
from glt.pruning.narrowing import Narrowing
from glt.system.randomness import derive_seed, seeded
from glt.tasks.samplers import LabelledBatch
from glt.training.bound_model import BoundModel, SparseFeatures
from glt.training.model_spec import ModelSpec
from glt.training.trial import Trial

RIDGE = 1e-3
STEP, WARM_UP = 0.05, 10  # as a share of a tensor's size; epochs
# Made-up nodes, which take some of their features from others, stand in for the new ones.
MIXED_SHARE, VIEWS, MOST_VIEW_VALUES = 0.3, 16, 200_000_000
DISTANCE = 0.1  # beside the labels, the weight of the distance to the reference's outputs
MOST_ROWS = 20_000
LINEAR = (Linear, nn.Linear)


class Recovery:
    def __init__(self, trial: Trial, reference: Module) -> None:
        self.trial, self.device = trial, trial.settings.device
        kind = trial.task.sampler_for(trial.settings)
        data = copy.copy(trial.data).to(kind.home(trial.settings))
        self.sampler = kind(data, trial.pairing, trial.dense.edges, trial.settings)
        self.features = SparseFeatures(data)
        self.teacher = self._bound(reference)
        key = trial.task.features_of_new_nodes
        self.views = min(VIEWS, 2 + MOST_VIEW_VALUES // data[key].numel()) if key else 1
        self._mixed: dict[int, dict[str, Tensor]] = {}
        self._answers: dict[int, Tensor] = {}

    def _bound(self, model: Module | ModelSpec) -> BoundModel:
        spec = model if isinstance(model, ModelSpec) else self.trial.spec.with_module(model)
        return spec.bind(self.sampler, features=self.features, device=self.device)

    @torch.no_grad()
    def refit(self, narrow: Module, narrowing: Narrowing, wide: Module) -> None:
        """Each linear layer that lost inputs makes up for them from the rest, by least squares."""
        # Blocks would skip the hooks.
        batch = replace(next(self.sampler.imitation_batches()).batch, blocks=None)
        wanted: dict[str, Tensor] = {}
        before, after = self._bound(wide), self._bound(narrow)
        lost_inputs = [
            name
            for name, layer in narrow.named_modules()
            if type(layer) in LINEAR and narrowing.kept.get(f"{name}.weight", [None] * 2)[1]
        ]

        def note(name: str, output: Tensor) -> None:
            kept = narrowing.kept[f"{name}.weight"][0]
            wanted.setdefault(name, _rows(output)[:, kept or slice(None)].clone())

        def solve(name: str, layer: Any, inputs: Tensor) -> None:
            if name in wanted:
                _least_squares(layer, _rows(inputs), wanted.pop(name))

        for name in lost_inputs:
            before.module.get_submodule(name).register_forward_hook(
                lambda _, __, out, n=name: note(n, out)
            )
            after.module.get_submodule(name).register_forward_pre_hook(
                lambda module, args, n=name: solve(n, module, args[0])
            )
        before(batch), after(batch)
        narrow.load_state_dict(after.module.state_dict())

    @torch.enable_grad()
    def imitate(self, student: ModelSpec, edges: Tensor, epochs: int, with_labels: bool) -> None:
        """Distil the reference into the student, on these edges. Validation takes no part."""
        net, lessons = self._bound(student), self._lessons(edges)
        objective, with_labels = self.trial.objective, with_labels and not net.call.reads_labels
        adam = torch.optim.Adam(
            map(_in_proportion, net.module.requires_grad_().parameters()), fused=True
        )
        rates = LambdaLR(adam, lambda epoch: min((epoch + 1) / WARM_UP, 1 - epoch / epochs))
        for epoch in range(epochs):
            for (batch, y, in_loss), wanted in lessons(epoch % self.views):
                adam.zero_grad()
                outputs = net(batch)
                loss = F.mse_loss(outputs, wanted) / wanted.var(correction=0).clamp(min=1e-12)
                if with_labels and in_loss.any():
                    soft = objective.soft_loss(outputs, wanted)
                    hard = in_loss.float().mean() * objective.loss(outputs, y, in_loss)
                    loss = DISTANCE * loss + soft + hard
                net.backward(loss)
                adam.step()
            rates.step()
        student.module.load_state_dict(net.module.state_dict())

    def _lessons(self, edges: Tensor) -> Callable[[int], Iterator[tuple[LabelledBatch, Tensor]]]:
        """From a view's number to an epoch: each batch for the student, and the answers to it."""
        dense = self.sampler
        pruned = type(dense)(dense.data, dense.pairing, edges, dense.settings)
        stays = torch.cat([edges, edges.new_ones(1)]).to(self.device)

        def epoch(number: int) -> Iterator[tuple[LabelledBatch, Tensor]]:
            # Two samples would differ by more than the two models do, so both get the same.
            for lesson in (pruned if dense.draws else dense).imitation_batches():
                view = self._view(batch := lesson.batch, number)
                wanted = self._wanted(batch, view, number)
                if not dense.draws:
                    is_whole = batch is dense.whole
                    batch = pruned.whole if is_whole else batch.keeping(stays[batch.edge_of_arc])
                yield lesson._replace(batch=_with(batch, view)), wanted

        return epoch

    @contextmanager
    def in_plain_units(self, mlp: FeaturesOnly) -> Iterator[None]:
        """Meanwhile a new MLP learns as if the features and any targets were of about size 1."""
        sizes = torch.stack([x.abs().amax(dim=0) for x in blocks(self.trial.data.x)]).amax(dim=0)
        scaled = {(mlp.first, "weight"): _Scaled(1 / sizes.where(sizes > 0, 1))}
        if self.trial.task.dataset.target == "regression":
            y = self.trial.objective.comparable(self.trial.task.labels("train_mask"))
            centre = y.nanmean(dim=0).nan_to_num()
            spread = (y - centre).abs().nanmean(dim=0).nan_to_num()
            scaled[mlp.last, "weight"] = _Scaled(spread[:, None])
            scaled[mlp.last, "bias"] = _Scaled(spread, centre)
        for place, scaling in scaled.items():
            parametrize.register_parametrization(*place, scaling)
        yield
        for place in scaled:
            parametrize.remove_parametrizations(*place)

    def _view(self, batch: Batch, number: int) -> dict[str, Tensor]:
        """The features of made-up nodes. View 0 has the real ones."""
        key = self.trial.task.features_of_new_nodes
        if number == 0 or key is None or not (x := batch.graph[key]).is_floating_point():
            return {}
        if batch is not self.sampler.whole:
            return {key: _mixed(x)}
        if number not in self._mixed:
            with seeded(derive_seed(self.trial.seed, number, "made-up nodes")):
                self._mixed[number] = {key: _mixed(x)}
            self.features.add(Data.from_dict(self._mixed[number]))
        return self._mixed[number]

    @torch.no_grad()
    def _wanted(self, batch: Batch, view: dict[str, Tensor], number: int) -> Tensor:
        if batch is not self.sampler.whole:
            return self.teacher(_with(batch, view))
        if number not in self._answers:
            self._answers[number] = self.teacher(_with(batch, view))
        return self._answers[number]


def _with(batch: Batch, view: dict[str, Tensor]) -> Batch:
    return replace(batch, graph=copy.copy(batch.graph).update(view)) if view else batch


def _mixed(x: Tensor) -> Tensor:
    others = rows_of(x, torch.randperm(len(x), device=x.device))
    if x.is_sparse_csr:
        kept, taken = (to_scipy(rows.cpu()).copy() for rows in (x, others))
        kept.data *= torch.rand(kept.nnz).numpy() >= MIXED_SHARE
        taken.data *= torch.rand(taken.nnz).numpy() < MIXED_SHARE
        return as_csr(kept + taken - taken.multiply(kept != 0)).to(x.device)
    return torch.where(quick_dropout(torch.ones_like(x), MIXED_SHARE) == 0, others, x)


def _in_proportion(weight: Tensor) -> dict[str, Any]:
    """The user's model may have any scale."""
    size = float(weight.detach().square().mean().sqrt().nan_to_num().clamp(min=0.01))
    return {"params": [weight], "lr": STEP * size}


def _rows(values: Tensor) -> Tensor:
    values = materialised(values)
    rows = values.reshape(-1, values.size(-1))
    return rows[:: -(-max(len(rows), 1) // MOST_ROWS)]


def _least_squares(layer: Any, inputs: Tensor, wanted: Tensor) -> None:
    """A ridge holds the weights where they are in directions that the inputs say little about."""
    errors = (wanted - F.linear(inputs, layer.weight, layer.bias)).double()
    inputs = (inputs if layer.bias is None else F.pad(inputs, (0, 1), value=1)).double()
    gram = inputs.T @ inputs
    gram.diagonal().mul_(1 + RIDGE).add_(1e-6 * gram.diagonal().mean() + 1e-12)
    change = torch.linalg.solve(gram, inputs.T @ errors).T.to(layer.weight)
    layer.weight += change[:, : layer.weight.size(1)]
    if layer.bias is not None:
        layer.bias += change[:, -1]


class _Scaled(Module):
    def __init__(self, scale: Tensor, shift: Tensor | float = 0.0) -> None:
        super().__init__()
        self.scale, self.shift = scale, torch.as_tensor(shift)

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.scale.to(weight) + self.shift.to(weight)
