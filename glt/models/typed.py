"""What a built-in model needs around it for a heterogeneous graph."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Dropout, Linear, Module, ModuleList, init

from glt.graphs.typed import Relation, Schema


class Projection(Linear):
    """One type's features, scaled if they need it, at the width that all types share."""

    shift: Tensor | None
    scale: Tensor | None

    def __init__(self, inputs: int, width: int, scaling: Tensor | None, is_bag: bool) -> None:
        super().__init__(inputs, width)
        self.is_bag = is_bag  # of words, where a long text should weigh no more than a short one
        init.xavier_uniform_(self.weight)
        init.zeros_(self.bias)
        shift, scale = (None, None) if scaling is None else scaling.clone()
        self.register_buffer("shift", shift if shift is not None and shift.any() else None)
        self.register_buffer("scale", scale)

    def forward(self, x: Tensor, dropout: Module) -> Tensor:  # type: ignore[override]
        x = x if x.dim() == 2 else x[:, None]
        x = x if x.is_floating_point() else x.float()
        x = F.normalize(x) if self.is_bag else x
        # Dividing the weights leaves sparse features sparse.
        weight = self.weight if self.scale is None else self.weight / self.scale
        return F.linear(dropout(x if self.shift is None else x - self.shift), weight, self.bias)


class Typed(Module):
    """A projection for each node type, and then the plain `body` on the arcs of all relations."""

    def __init__(
        self, schema: Schema, projections: list[Projection], body: Module, dropout: float
    ) -> None:
        super().__init__()
        self.schema, self.projections, self.body = schema, ModuleList(projections), body
        self.dropout = Dropout(dropout)

    def forward(
        self, x_dict: dict[str, Tensor], edge_index_dict: dict[Relation, Tensor]
    ) -> dict[str, Tensor]:
        types, relations = list(self.schema.counts), self.schema.relations
        rows = [
            project(x_dict[name], self.dropout)
            for name, project in zip(types, self.projections, strict=True)
        ]
        sizes = [of_type.size(0) for of_type in rows]
        starts = {name: sum(sizes[:number]) for number, name in enumerate(types)}
        arcs = [
            torch.stack(
                [edge_index_dict[r][0] + starts[r[0]], edge_index_dict[r][1] + starts[r[2]]]
            )
            for r in relations
        ]
        outputs = self.body(self.dropout(torch.cat(rows)), torch.cat(arcs, dim=1))
        return dict(zip(types, outputs.split(sizes), strict=True))
