"""What `--serve` names: how a model will be called, and so how it is timed. All run on the CPU."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from glt.errors import GltError
from glt.graphs.batch import Batch
from glt.graphs.features import rows_of
from glt.graphs.incoming import ALL, PrunedGraph
from glt.graphs.subgraph import part_of
from glt.pruning.rule import ArcRule
from glt.system.memory import memory_limit
from glt.system.randomness import seeded
from glt.tickets.latency import Form, Work, in_stock_pyg, on_csr_if_equal, timer_of
from glt.training.model_spec import ModelSpec
from glt.training.trial import Trial

Timer = Callable[[], float]
MOST_BATCHES = 8  # of many graphs, which stand for all
COPIES = 8  # of a row for each arc, with room to spare
REQUESTS, FEWEST_REQUESTS = 32, 6  # that are timed
MOST_VALUES = 20_000_000  # in them all, counting 50 for an arc
USUAL_SAMPLE = (25, 10)  # GraphSAGE's; further hops repeat the last
MOST_HOPS = 16


class Workload(ABC):
    #: The share of the units at which a compression turns to the edges.
    edges_from: float
    #: The rule runs once, on a stored graph.
    thins_once: bool

    def __init__(self, trial: Trial, reference: ModelSpec) -> None:
        self.trial, self.reference = trial, reference
        self.data, self.pairing = trial.task.visible, trial.whole.pairing

    @abstractmethod
    def timer(self, spec: ModelSpec, form: Form | None, rule: ArcRule | None) -> Timer:
        """With no `form`, which is where none `fits`, it times glt's own engine."""

    def fits(self, makes_messages: bool) -> bool:
        """Is there memory for one call? Stock PyG may copy a node's features for each arc."""
        return True

    @abstractmethod
    def originals(self) -> dict[str, Timer]:
        """What the user could run without glt, by the name under which its time is stored."""

    def notes(self, rule: ArcRule | None) -> dict[str, int]:
        return {}

    def edges_under(self, rule: ArcRule | None) -> Tensor:
        return self.pairing.edges_with(rule(self.data) if rule else None)


class WholeGraphs(Workload):
    """A whole new graph on each call, which the rule must thin first."""

    edges_from, thins_once = 0.0, False

    def fits(self, makes_messages: bool) -> bool:
        shapes = [weight.shape for weight in self.reference.module.parameters() if weight.dim()]
        widest = max(max(shape) if makes_messages else shape[0] for shape in shapes)
        values = COPIES * widest * self.data.num_edges + self.data.x.numel()
        return self.trial.task.holds_out_graphs or 4 * values < memory_limit("cpu")

    def timer(self, spec: ModelSpec, form: Form | None, rule: ArcRule | None) -> Timer:
        trial, edges = self.trial, self.edges_under(rule)
        thinning = timer_of([partial(self._thin, rule)] if rule else [])
        if form:
            sampler = trial.task.sampler(self.data, self.pairing, edges, trial.settings)
            batches = list(islice(sampler.everything(), MOST_BATCHES))
            rows = sum(len(batch.items) for batch in batches)
            scoring = timer_of(list(map(form, batches)), sampler.num_rows / rows)
        else:
            net = trial.with_spec(spec).bind(spec.module, self.data, edges)
            next(net.sampler.exactly(None, bool(net.layers)))  # prepares the graph
            scoring = timer_of([lambda: net.all_outputs().cpu()])
        return lambda: thinning() + scoring()

    def _thin(self, rule: ArcRule) -> Tensor:
        new = copy.copy(self.data).update({"edge_index": self.data.edge_index.clone()})
        return new.edge_index[:, rule(new)]

    def originals(self) -> dict[str, Timer]:
        if not self.fits(
            makes_messages=(call := on_csr_if_equal(self.reference)) is self.reference.call
        ):
            return {}
        return {"original_ms": self.timer(self.reference, in_stock_pyg(self.reference, call), None)}


class Requests(Workload):
    """One node at a time: its neighbourhood is fetched from a stored graph, and then scored."""

    edges_from, thins_once = 0.25, True

    def __init__(self, trial: Trial, reference: ModelSpec) -> None:
        super().__init__(trial, reference)
        self.layers, self.exact_hops = hops_of(reference)
        self.whole = trial.task.sampler(
            self.data, self.pairing, self.edges_under(None), trial.settings
        ).unpruned.graph
        nodes = self.data.val_mask.nonzero()
        degrees = self.data.edge_index[1].bincount(minlength=self.data.num_nodes)[nodes[:, 0]]
        # Steps of the golden ratio, so that the first few span the degrees as evenly as all do.
        places = (0.5 + 0.618 * torch.arange(REQUESTS)) % 1 * len(nodes)
        self.nodes = nodes[degrees.argsort(stable=True)[places.long()]]

    def _hops(self, rule: ArcRule | None) -> int:
        """A GCN's farthest nodes have their degrees with one more hop. Few pay for it unthinned."""
        return self.exact_hops if rule else self.layers

    def timer(self, spec: ModelSpec, form: Form | None, rule: ArcRule | None) -> Timer:
        return self._timer(form or in_stock_pyg(spec), rule, (ALL,) * self._hops(rule))

    def originals(self) -> dict[str, Timer]:
        form, sample = in_stock_pyg(self.reference), USUAL_SAMPLE + USUAL_SAMPLE[-1:] * MOST_HOPS
        return {
            "original_ms": self.timer(self.reference, form, None),
            "sampled_ms": self._timer(form, None, sample[: self.layers]),
        }

    def notes(self, rule: ArcRule | None) -> dict[str, int]:
        return {"hops": self._hops(rule), "exact_hops": self.exact_hops}

    def _timer(self, form: Form, rule: ArcRule | None, fanouts: tuple[int, ...]) -> Timer:
        stored = PrunedGraph(self.data, self.pairing, self.edges_under(rule))

        def fetch(node: Tensor) -> tuple[Tensor, ...]:
            nodes, _, incoming = stored.draw(node, fanouts)
            ends = torch.stack([incoming.sources, incoming.targets])
            return nodes, incoming.arcs, ends, rows_of(self.data.x, nodes).to_dense()

        calls: list[Work] = []
        values = 0
        for node in self.nodes:
            with seeded(int(node)):
                nodes, arcs, ends, x = fetch(node)
            request = Batch(part_of(self.whole, nodes, arcs, ends), arcs, nodes)
            calls += [partial(fetch, node), form(request)]
            values += x.numel() + 50 * len(arcs)
            if values > MOST_VALUES and len(calls) >= 2 * FEWEST_REQUESTS:
                break
        return timer_of(calls, 2 / len(calls))


def hops_of(spec: ModelSpec) -> tuple[int, int]:
    """Along a path: how far a node reads features, and how many hops give its exact output."""
    graph, length = spec.probe.batch.graph, MOST_HOPS + 4
    with seeded(0):
        nodes, others = torch.randint(len(graph.x), (2, length))
    steps = torch.arange(length - 1).repeat_interleave(2)
    ends = torch.stack([steps, steps])
    ends[0, ::2] += 1
    ends[1, 1::2] += 1

    def output(nodes: Tensor, ends: Tensor) -> Tensor:
        arcs = torch.zeros(ends.size(1), dtype=torch.long)
        return spec.try_on(Batch(part_of(graph, nodes, arcs, ends), arcs, nodes))[0]

    def fewest(changed_beyond: Callable[[int], Tensor]) -> int:
        for hops in range(1, MOST_HOPS + 1):
            if (changed_beyond(hops) - expected).norm() <= 1e-6 * expected.norm():
                return hops
        raise GltError(
            f"{spec.source.name} cannot score one node at a time: an output depends on nodes over "
            f"{MOST_HOPS} hops away, as under a norm over the whole graph. Use --serve graph."
        )

    expected = output(nodes, ends)
    exact = fewest(lambda hops: output(nodes[: hops + 1], ends[:, ends[1] < hops]))
    reach = fewest(lambda hops: output(torch.cat([nodes[: hops + 1], others[hops + 1 :]]), ends))
    return max(reach, exact - 1), exact


WORKLOADS: dict[str, type[Workload]] = {"graph": WholeGraphs, "nodes": Requests}
