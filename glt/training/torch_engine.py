"""The engine for any module on any device, and the oracle for the fused one."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

from glt.accel.optional import INSIDE_FIT
from glt.graphs.attributes import GIVEN_X
from glt.graphs.batch import Batch
from glt.graphs.edges import Pairing, pairing_of
from glt.graphs.features import for_user_code
from glt.graphs.masks import Masks, Tensors
from glt.models.norms import measure_norms
from glt.system.memory import make_room
from glt.system.randomness import seeded, undisturbed
from glt.tasks.base import Task
from glt.tasks.objectives import Objective
from glt.tasks.samplers import LabelledBatch, Sampler, with_half_the_labels_shown
from glt.training.bound_model import BoundModel, SparseFeatures
from glt.training.engine import ByRows, Engine, Fitted, Loss, Recipe, diverged, masks_near_one
from glt.training.learners import Hooked, SoftMasks, Weights
from glt.training.model_spec import ModelSpec
from glt.training.user_fit import run_user_fit

NAN_CHECK_EPOCHS = 50  # reading the loss waits for a GPU, so it is not done every epoch


class TorchEngine(Engine):
    def __init__(self, spec: ModelSpec, task: Task, objective: Objective) -> None:
        self.spec, self.objective, self.settings = spec, objective, objective.settings
        self.for_fit, self.quick_fit = task.for_fit, INSIDE_FIT in spec.shortcuts
        self.sampler = task.sampler_for(self.settings)
        self.pairing = pairing_of(task.visible)
        self.device = torch.device(self.settings.device)
        if self.device.type == "cuda":
            torch.cuda.init()  # so that `seeded` covers the GPU's generator
        self.home = self.sampler.home(self.settings)
        self.data = copy.copy(task.visible).to(self.home)
        self.features = SparseFeatures(self.data)

    def fit(self, start: Tensors, masks: Masks, recipe: Recipe) -> Fitted:
        if recipe.user.fit:
            return self._user_fit(start, masks, recipe.user.fit, recipe)
        net = self._bind(start, masks)
        if not recipe.on_step:
            return Fitted(*self._train(net, Weights(net, masks.weights, recipe), recipe))
        on = self._validating(net, recipe)
        learner = Hooked(net, masks, recipe, lambda: float(self._validate(net, on)[0]))
        return Fitted(*self._train(net, learner, recipe))

    def learn_masks(
        self, start: Tensors, masks: Masks, recipe: Recipe, edge_l1: float | None, weight_l1: float
    ) -> tuple[Masks, float]:
        net, near_one = self._bind(start, masks), masks_near_one(masks, recipe.seed)
        learned, score = self._train(
            net, SoftMasks(net, near_one, recipe, edge_l1, weight_l1), recipe
        )
        return Masks(learned.pop(""), learned), score

    @torch.no_grad()
    def predict(self, state: Tensors, edge_mask: Tensor) -> Tensor:
        net = self._bind(state, Masks(edge_mask, {}))
        net.module.to(self.home)
        with seeded(0):
            return self._as_given(net.all_outputs())

    def _as_given(self, outputs: Tensor) -> Tensor:
        return self.objective.in_units(outputs).cpu()

    def gradients(self, state: Tensors, masks: Masks, loss: Loss) -> Masks:
        net = self._bind(state, masks._replace(edges=masks.edges.bool()))
        net.module.requires_grad_()
        self._differentiate(net, masks.edges, loss)
        weights = {}
        for name, mask in masks.weights.items():
            gradient = net.module.get_parameter(name).grad
            weights[name] = mask * (0.0 if gradient is None else gradient.to_dense().cpu())
        return Masks(net.edge_gradient().cpu(), weights)

    def edge_gradients(
        self, state: Tensors, masks: Masks, loss: Loss
    ) -> Callable[[Tensor], Tensor]:
        net: BoundModel | None = None

        def at(edges: Tensor) -> Tensor:
            nonlocal net
            if net is None or not net.sampler.edge_mask.equal(edges.bool()):
                net = self._bind(state, masks._replace(edges=edges.bool()))
                # A user's checkpointed layer has no gradient at all unless its input has one.
                net.module.requires_grad_(not self.spec.built_in)
            self._differentiate(net, edges, loss)
            gradient = net.edge_gradient().cpu()
            if self.sampler.draws:  # a large graph's prepared forms are not worth their memory
                net = None
                make_room(self.data.num_edges)
            return gradient

        return at

    @torch.enable_grad()
    def _differentiate(self, net: BoundModel, edges: Tensor, loss: Loss) -> None:
        net.soften(edges.to(self.home, torch.float).detach().requires_grad_())
        _backward(net, loss, self._as_given)

    def _bind(self, state: Tensors, masks: Masks, as_written: bool = False) -> BoundModel:
        sampler = self.sampler(self.data, self.pairing, masks.edges, self.settings)
        spec = self.spec.with_shortcuts(()) if as_written else self.spec
        return spec.bind(sampler, state, masks.weights, self.features, self.settings.device)

    @torch.enable_grad()
    def _user_fit(
        self, start: Tensors, masks: Masks, fit: Callable[..., object], recipe: Recipe
    ) -> Fitted:
        def trained(is_quick: bool) -> Tensors:
            net = self._bind(start, masks, as_written=True)
            if is_quick:
                from glt.accel.inside_fit import quicken

                quicken(net.module, self.spec.shortcuts)
            graph = net.sampler.whole.graph.to_dict()
            data = copy.copy(self.data).update(graph | {"y": self.data.y})
            if self.spec.call.x_as_given:
                data.x = data[GIVEN_X]
            data = data.to(self.device)  # beside the model, even where glt would send only batches
            with seeded(recipe.seed), self.spec.call.eagerly():
                given = self.for_fit(for_user_code(data))
                return run_user_fit(fit, net.module.train(), masks.weights, given)

        try:
            state = trained(self.quick_fit)
        except (RuntimeError, TypeError) as error:
            if not self.quick_fit:
                raise
            self.quick_fit, state = False, trained(False)  # a second derivative, say, has none
            warnings.warn(
                f"fit runs without the shortcuts, since it failed with them: {error}", stacklevel=1
            )
        net = self._bind(state, masks)
        with seeded(0):
            return Fitted(state, float(self._validate(net, self._validating(net, recipe))[0]))

    @torch.enable_grad()
    def _train(
        self, net: BoundModel, learner: Weights | SoftMasks, recipe: Recipe
    ) -> tuple[Tensors, float]:
        """What the learner watches, as it was at the chosen epoch, and its validation score."""
        best = BestEpoch(learner.watched, self.objective.sign, self.device)
        finite, patience = torch.tensor(True, device=self.device), self.settings.patience
        validating = self._validating(net, recipe)
        sample = partial(net.sampler.covering, net.sampler.train_items, shuffle=True)
        with seeded(recipe.seed):
            for epoch in range(1, recipe.epochs + 1):
                net.module.train()
                losses = []
                for loss in self._losses(net, recipe):
                    losses.append(learner.step(loss).to(self.device))
                    if learner.is_done:
                        break
                mean_loss = torch.stack(losses).mean()
                finite &= mean_loss.isfinite()
                learner.end_steps()
                measure_norms(net.module, net, sample)
                if epoch % NAN_CHECK_EPOCHS == 0 and not finite:
                    break
                if recipe.validate:
                    score, val_loss = self._validate(net, validating)
                    best.offer(score)
                    learner.end_epoch(val_loss, self.objective.sign * score)
                    if recipe.history is not None:
                        recipe.history.append((mean_loss.detach(), score))
                    if recipe.on_epoch:
                        with undisturbed():  # a user's callback may draw numbers
                            if recipe.on_epoch(epoch, float(mean_loss), float(score)):
                                break
                    if patience and best.epochs_since >= patience:
                        break
                if learner.is_done:
                    break
        if not finite:
            raise diverged(recipe)
        chosen = best.tensors if recipe.validate else learner.watched()
        return {name: tensor.detach().cpu() for name, tensor in chosen.items()}, float(best.score)

    def _losses(self, net: BoundModel, recipe: Recipe) -> Iterator[Callable[[], Tensor]]:
        """Each step's loss, as a closure, since an optimiser may evaluate it more than once."""

        def of_every_row(loss: Callable[[Tensor, Tensor], Tensor], batch: Batch) -> Tensor:
            return loss(self._as_given(net(batch)), batch.items.cpu())

        def of_labels(labelled: LabelledBatch) -> Tensor:
            if net.call.reads_labels:
                labelled = with_half_the_labels_shown(labelled)
            outputs = net(batch := labelled.batch)
            if recipe.targets is not None:
                targets = recipe.targets.to(self.home)[batch.items.to(self.home)].to(self.device)
                return -(targets * outputs.log_softmax(dim=1)).sum() / targets.sum()
            loss = self.objective.loss(outputs, labelled.y, labelled.in_loss)
            if not recipe.distillation:
                return loss
            if (other := net.sampler.distilled_beside(batch, net.call.scores_pairs)) is not batch:
                outputs = net(other)
            imitation = recipe.distillation.loss(self._as_given(outputs), other.items.cpu())
            return loss + imitation.to(loss.device)

        if recipe.loss:
            batches = net.sampler.some_rows(net.call.scores_pairs)
            return (partial(of_every_row, recipe.loss, batch) for batch in batches)
        return (partial(of_labels, batch) for batch in net.sampler.train_batches(recipe.targeted))

    def _validating(self, net: BoundModel, recipe: Recipe) -> Sampler:
        if recipe.val_data is None:
            return net.sampler
        data = copy.copy(recipe.val_data).to(self.home)
        self.features.add(recipe.val_data)
        no_edges = Pairing(torch.empty(2, 0), torch.full((data.num_edges,), -1))  # so none is soft
        return self.sampler(data, no_edges, torch.empty(0, dtype=torch.bool), self.settings)

    @torch.no_grad()
    def _validate(self, net: BoundModel, on: Sampler) -> tuple[Tensor, Callable[[], Tensor]]:
        """The score, and the loss on demand."""
        items = on.val_items
        with seeded(0) if on.draws else nullcontext():  # so that epochs meet the same draws
            outputs, y = net.outputs_for(items, on), on.data.y[items].to(self.device)
        loss = partial(self.objective.loss, outputs, y, (items >= 0).to(self.device))
        return self.objective.score(self.objective.in_units(outputs), y), loss


class BestEpoch:
    """Copies of the watched tensors at the first best score, without waiting for a GPU."""

    def __init__(self, watched: Callable[[], Tensors], sign: int, device: torch.device) -> None:
        self.watched, self.sign = watched, sign
        self.tensors = {name: tensor.detach().clone() for name, tensor in watched().items()}
        self.score = torch.tensor(torch.nan, dtype=torch.float64, device=device)
        self.epochs_since = torch.tensor(0, device=device)

    @torch.no_grad()
    def offer(self, score: Tensor) -> None:
        better = self.score.isnan() | (self.sign * (score - self.score) > 0)
        self.score = torch.where(better, score, self.score)
        self.epochs_since = torch.where(better, 0, self.epochs_since + 1)
        if better.is_cpu and not better:
            return
        for name, tensor in self.watched().items():
            torch.where(
                better.to(tensor.device), tensor, self.tensors[name], out=self.tensors[name]
            )


def _backward(net: BoundModel, loss: Loss, as_given: Callable[[Tensor], Tensor]) -> None:
    """Backpropagate a loss of the whole output, holding one batch's activations at a time."""
    batches = partial(net.sampler.everything, of_pairs=net.call.scores_pairs)
    if net.sampler.draws and isinstance(loss, ByRows):
        for batch in batches():
            net.backward(loss.of_rows(as_given(net(batch)), batch.items.cpu()))
    elif not net.sampler.draws and len((batch := next(batches())).items) == net.sampler.num_rows:
        net.backward(loss(as_given(net(batch))))
    else:
        with torch.no_grad(), torch.random.fork_rng([]):  # so that both passes draw alike
            outputs = torch.cat([net(batch) for batch in batches()]).requires_grad_()
        (errors,) = torch.autograd.grad(loss(as_given(outputs)), outputs)
        for batch in batches():
            net.backward(net(batch), errors[batch.items])
