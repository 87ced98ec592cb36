"""The models that `auto` races, as the options that would pin each. The likeliest come first.

`gcn` is the plain model, which wins unless another is clearly better. `mlp` is only a yardstick.
"""

from typing import Any

Recipe = dict[str, Any]
PLAIN: Recipe = {"model": "gcn"}
YARDSTICK: Recipe = {"model": "mlp"}
DEEP, LABELS_FOR_DEPTH = 8, 1000  # so many layers are not tried with fewer training labels


def gnn(conv: str, layers: int, hidden: int, dropout: float, lr: float, **more: Any) -> Recipe:
    shape = {key: more.pop(key) for key in ("norm", "residual", "input_dropout") if key in more}
    settings = {"layers": layers, "hidden": hidden, "dropout": dropout, "lr": lr}
    return {"model": "gnn", "model_options": {"conv": conv, **shape}, **settings, **more}


NODES = [
    gnn("gcn", 4, 32, 0.3, 0.02, weight_decay=0.0),
    YARDSTICK,
    gnn("sage", 2, 64, 0.5, 0.01, norm="layer", input_dropout=0.2, weight_decay=5e-4),
    PLAIN,
    gnn("gcn", 2, 64, 0.4, 0.01, input_dropout=0.3),
    gnn("gcn", 4, 32, 0.1, 0.01, weight_decay=0.0),
    gnn("sage", 12, 32, 0.15, 0.03, residual="none", weight_decay=0.0, epochs=400),
    gnn("gcn", 3, 64, 0.5, 0.01),
    gnn("gcn", 4, 32, 0.5, 0.01, residual="linear", weight_decay=5e-4),
    gnn("sage", 3, 32, 0.3, 0.02),
    {"model": "sage", "weight_decay": 5e-3},
    gnn("gat", 2, 32, 0.3, 0.01, norm="layer"),
]
LINKS = [
    PLAIN,
    YARDSTICK,
    {"model": "gcn", "layers": 1, "embedding": 256, "lr": 0.003},
    gnn("gcn", 2, 64, 0.1, 0.01),
    {"model": "gcn", "layers": 1, "embedding": 128},
    {"model": "gcn", "hidden": 256, "embedding": 128, "dropout": 0.1, "lr": 0.003, "epochs": 100},
    {"model": "sage", "layers": 1, "embedding": 256, "lr": 0.003},
    gnn("sage", 2, 64, 0.1, 0.01),
    gnn("gcn", 4, 32, 0.1, 0.01, residual="linear"),
    {"model": "sage"},
]
GRAPHS = [
    PLAIN,
    YARDSTICK,
    gnn("gin", 3, 32, 0.1, 0.003),
    gnn("gcn", 4, 32, 0.1, 0.003),
    gnn("sage", 3, 32, 0.1, 0.003),
    {"model": "gin"},
    gnn("gcn", 6, 64, 0.1, 0.001),
    gnn("gin", 5, 64, 0.3, 0.001),
    gnn("sage", 2, 64, 0.3, 0.01, norm="layer"),
    gnn("gat", 3, 32, 0.1, 0.003, norm="layer"),
]
