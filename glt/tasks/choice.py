"""Which task a dataset poses, and a line that describes it."""

from glt.data.dataset import Dataset
from glt.graphs.attributes import BY_ARCS
from glt.graphs.typed import schema_of
from glt.tasks.base import Task
from glt.tasks.graphs import Graphs
from glt.tasks.links import Links
from glt.tasks.nodes import Nodes
from glt.tasks.typed import TypedLinks, TypedNodes


def task_for(dataset: Dataset, seed: int) -> Task:
    if schema_of(dataset.data):
        return (TypedLinks if dataset.level == "link" else TypedNodes)(dataset, seed)
    if dataset.level == "link":
        return Links(dataset, seed)
    return (Graphs if dataset.many_graphs else Nodes)(dataset, seed)


def describe(task: Task) -> str:
    dataset, data = task.dataset, task.data
    unit = "weighted " * ("edge_weight" in data) + ("arcs" if BY_ARCS in data else "edges")
    line = (
        f"{dataset.name}: {task.objective.describe(dataset)}; {task.describe_graph()}, "
        f"{task.num_edges:,} {unit}, "
        f"{task.describe_features()}, {task.describe_split()}."
    )
    line = " ".join([line, *dataset.notes])
    return "".join(letter if letter.isprintable() else " " for letter in line)
