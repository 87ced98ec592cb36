"""One round's sparse graph and sparse model."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from glt.data.dataset import Dataset
from glt.errors import GltError
from glt.graphs.attributes import GIVEN_X, keep_arcs
from glt.graphs.edges import Pairing, pairing_of
from glt.graphs.features import for_user_code
from glt.graphs.masks import Tensors
from glt.graphs.typed import as_pyg, schema_of
from glt.models.features_only import FeaturesOnly
from glt.pruning.narrowing import Narrowing
from glt.pruning.rule import no_arcs
from glt.pruning.units import without_unread
from glt.settings import Training, training_of
from glt.system.randomness import seeded
from glt.tasks.base import Task
from glt.tasks.choice import task_for
from glt.tickets.compact import compacted
from glt.tickets.display import as_notebook_table
from glt.tickets.export import write_export, write_files
from glt.tickets.extras import Extras
from glt.tickets.onnx import as_onnx, check_installed
from glt.tickets.program import as_program, first_line, loaded, rule_as_program
from glt.tickets.scaling import in_user_units, with_outputs_mapped
from glt.tickets.sparsify import on_own_features, sparsified, under_rule, warn_if_a_part_is_cut
from glt.training.model_source import ModelLike, ModelSource
from glt.training.model_spec import ModelSpec
from glt.training.probe import has_lazy_layers
from glt.training.shortcut_checks import safe_shortcuts


@dataclass(frozen=True, eq=False)
class Ticket:
    """One round's pruned graph and trained, masked model. `Run.ticket` gives it.

    model, data = ticket.model(), ticket.data()
    logits = model(data.x, data.edge_index)
    """

    result: dict[str, Any]  #: its row of results.csv
    edge_mask: Tensor = field(repr=False)  #: a bool for each edge of the full graph
    weight_masks: Tensors = field(repr=False)
    initial_state: Tensors = field(repr=False)  #: what it rewinds to, before masking
    trained_state: Tensors = field(repr=False)  #: of the best validation epoch
    config: dict[str, Any] = field(repr=False)
    dataset: Dataset = field(repr=False)
    narrowing: Narrowing = field(repr=False)  #: the hidden units that a compression kept
    _program: Tensor | str | None = field(repr=False)  # a .pt2, or why there is none
    _extras: Extras = field(repr=False)

    def _repr_html_(self) -> str:
        title = "Ticket: {dataset} {model} {pruner}".format(**self.result)
        return as_notebook_table(title, [self.result])

    @property
    def seed(self) -> int:
        """The seed of its initial weights and its split."""
        return self.result["seed"]

    @property
    def round(self) -> int:
        """The round that made it; 0 is the dense run."""
        return self.result["round"]

    @cached_property
    def _task(self) -> Task:
        return task_for(self.dataset, self.seed)

    @cached_property
    def _pairing(self) -> Pairing:
        return pairing_of(self._task.data)

    @property
    def arc_mask(self) -> Tensor:
        """A bool for each column of the full graph's `edge_index`."""
        return self._pairing.arcs_of(self.edge_mask)

    @property
    def edge_index(self) -> Any:
        """The surviving arcs. For a heterogeneous graph, a dict of them by relation."""
        data = keep_arcs(self._task.data, self.arc_mask)
        return as_pyg(data).edge_index_dict if schema_of(data) else data.edge_index

    def data(self) -> Data | HeteroData:
        """The pruned graph, with the user's own features and the ticket's split."""
        data = keep_arcs(self._task.data, self.arc_mask)
        if self.config.get("x_as_given"):
            data.x = data[GIVEN_X]
        elif self.dataset.raw_x is not None:
            data.x = self.dataset.raw_x.float()
        return for_user_code(self._task.for_users(data))

    @property
    def class_names(self) -> list[str] | None:
        """What each output stands for, where that is not its own number."""
        return self.dataset.class_names

    @property
    def feature_names(self) -> list[str] | None:
        """What each column of `x` stands for, if the data named them."""
        return self.dataset.feature_names

    @property
    def target_scaling(self) -> Tensor | None:
        """`[shift, scale]` of regression targets that were rescaled for training, or None."""
        return self._task.objective(self._task.dataset, self.seed, self._settings).scaling

    @property
    def _settings(self) -> Training:
        return training_of(self.config)

    def model(self, model: ModelLike | None = None) -> Module:
        """The trained model, in eval mode. A run stores no code, so pass your own model again."""
        source = self._source(model)
        with seeded(source.seed_for(self.seed)):
            module = source.instantiate(self._task, self._settings)
        if has_lazy_layers(module):  # only then is a probe worth its time
            module = ModelSpec.create(source, self._task, self._settings, self.seed).module
        return self._in_user_units(self.narrowing.masked(self._trained(source, module)))

    def narrow(self, model: ModelLike | None = None) -> Module:
        """That model without the hidden units that are gone, still in stock PyG."""
        return self._in_user_units(self._narrow(model).module)

    def compact(self, model: ModelLike | None = None) -> Module:
        """The narrow model on glt's shortcuts. It is called as the original is, on any graph."""
        narrow, data = self._narrow(model), keep_arcs(self._task.data, self.arc_mask)
        default_graph: tuple[Any, ...] = ()
        shortcuts = safe_shortcuts(narrow)
        if narrow.built_in and not (self._task.holds_out_graphs or schema_of(data)):
            weights = [data.edge_weight] if "edge_weight" in narrow.call.inputs else []
            default_graph = (data.num_nodes, data.edge_index, *weights)
        return compacted(self._in_user_units(narrow.module), shortcuts, default_graph)

    def sparsify(self, graph: Any, pruner: Any = None) -> Any:
        """A copy of a `Data` or `HeteroData`, without the edges that the ticket's rule removes."""
        if self._extras.mlp:
            return under_rule(graph, no_arcs)
        if self._extras.rule:
            return under_rule(graph, partial(on_own_features, self._rule, self._task.in_channels))
        thinned = sparsified(graph, self.config, self.result, pruner, schema_of(self._task.data))
        if not self._task.holds_out_graphs:
            warn_if_a_part_is_cut(graph, thinned, self._task.data.num_nodes)
        return thinned

    @cached_property
    def _rule(self) -> Module:
        assert self._extras.rule
        return in_user_units(copy.deepcopy(self._extras.rule), self.dataset.scaling, None, None)

    def _source(self, model: ModelLike | None) -> ModelSource:
        if form := self._extras.mlp:
            return ModelSource(FeaturesOnly.holding(self.trained_state, form))
        if model is None and self.config["model_fingerprint"]:
            raise GltError(
                f"A run stores no code, so it cannot build {self.config['model']}. Pass the module "
                "or factory that you searched with, as in ticket.model(MyModel), or on the command "
                "line --model my_file.py:MyModel."
            )
        options = None if isinstance(model, Module) else self.config.get("model_options")
        if isinstance(model, partial):  # which may give an option that JSON could not hold
            options = {k: v for k, v in (options or {}).items() if k not in model.keywords}
        if lost := [
            name for name in self.config.get("unstored_options", ()) if name in (options or ())
        ]:
            raise GltError(
                f"A run cannot store the model's option {lost[0]}. Give it again, as in "
                f"ticket.model(functools.partial({self.config['model']}, {lost[0]}=...))."
            )
        source = ModelSource(self.config["model"] if model is None else model, options)
        source.by_position = self.config.get("format_version", 3) < 3
        return source

    def _trained(self, source: ModelSource, module: Module) -> Module:
        try:
            module.load_state_dict(self.trained_state)
        except RuntimeError as error:
            raise GltError(f"{source.name} is not the model of this run: {error}") from error
        return module.eval()

    def _narrow(self, model: ModelLike | None) -> ModelSpec:
        spec = ModelSpec.create(self._source(model), self._task, self._settings, self.seed)
        spec, narrowing = spec.with_module(self._trained(spec.source, spec.load())), self.narrowing
        if not (self._is_compressed or spec.call.more_outputs):  # which may read any unit
            narrowing = without_unread(spec)
        return spec.with_module(narrowing.narrow(spec.module))

    @property
    def _is_compressed(self) -> bool:
        return "units" in self.result

    def _in_user_units(self, module: Module) -> Module:
        scaling = None if self.config.get("x_as_given") else self.dataset.scaling
        with_outputs_mapped(module, self._extras.calibration, self._task.output_key)
        if self._is_compressed and isinstance(self._task.output_key, str):
            module.register_forward_hook(partial(_only, self._task.output_key))
        return in_user_units(module, scaling, self.target_scaling, self._task.output_key).eval()

    def export(
        self, out: str | Path, overwrite: bool = False, model: ModelLike | None = None
    ) -> list[Path]:
        """Write the narrow model (.pt2, .onnx), the whole ticket (.pt), or the edges (.csv)."""
        path = Path(out).expanduser()
        if path.suffix.lower() in (".pt2", ".onnx"):
            files: dict[Path, Callable[[], bytes]] = {path: partial(self._as_program, model)}
            if path.suffix.lower() == ".onnx":
                check_installed()
                files = {path: lambda: as_onnx(loaded(self._as_program(model)))}
            if self._extras.rule:
                files[path.with_suffix(".edges.pt2")] = partial(
                    rule_as_program, self._rule, self._task.in_channels
                )
            return write_files(files, overwrite)
        contents = {
            "config": self.config,
            "result": self.result,
            "out_channels": self._task.out_channels(self._settings),
            "arc_mask": self.arc_mask,
            "weight_masks": self.weight_masks,
            "initial_state": self.initial_state,
            "trained_state": self.trained_state,
            "target_scaling": self.target_scaling,
            "narrowing": asdict(self.narrowing),
            **{key: self._extras.stored()[0].get(key) for key in ("mlp", "calibration")},
        }
        return write_export(contents, self._task.dataset, path, overwrite)

    def _as_program(self, model: ModelLike | None) -> bytes:
        if model is None and self._program is not None:
            if isinstance(self._program, str):
                raise GltError(self._program)
            return self._loadable(self._program.numpy().tobytes())
        narrow = self._narrow(model)
        return as_program(narrow.with_module(self._in_user_units(narrow.module)))

    def _loadable(self, program: bytes) -> bytes:
        try:
            loaded(program)
        except Exception as error:  # torch promises nothing between its versions
            raise GltError(
                f"torch {torch.__version__} cannot load the program that this run stored "
                f"({first_line(error)}). To make it again, give the model: --model "
                f"my_file.py:{self.config['model']}, or model= in Python."
            ) from error
        return program


def _only(node_type: str, _: Module, __: Any, outputs: Any) -> Any:
    """A compression keeps only the target type's outputs right, so it gives no others."""
    return {node_type: outputs[node_type]} if isinstance(outputs, Mapping) else outputs
