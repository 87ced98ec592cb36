"""An MLP that stands in for a user's model: it is called as that is, and answers in its form."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module

from glt.models.calling import Call


@dataclass(frozen=True)
class OutputForm:
    columns: int
    flat: bool  # a vector, not a column
    ends_in: str | None  # "sigmoid", "log_softmax", or None for logits and numbers

    @classmethod
    def of(cls, call: Call, shaped: Tensor) -> "OutputForm":
        """From some outputs, as the `call` gives them."""
        are_logs = shaped.size(1) > 1 and shaped.logsumexp(dim=1).abs().max() < 1e-3
        ends_in = "sigmoid" if call.sigmoid else "log_softmax" if are_logs else None
        return cls(1 if call.one_logit else shaped.size(1), call.flat, ends_in)

    def finish(self, logits: Tensor) -> Tensor:
        if self.ends_in == "log_softmax":
            return logits.log_softmax(dim=1)
        return logits.sigmoid() if self.ends_in == "sigmoid" else logits


class FeaturesOnly(Module):
    def __init__(self, inputs: int, hidden: int, form: OutputForm) -> None:
        super().__init__()
        self.first, self.last, self.form = (
            Linear(inputs, hidden),
            Linear(hidden, form.columns),
            form,
        )

    @classmethod
    def holding(cls, state: dict[str, Tensor], form: OutputForm) -> "FeaturesOnly":
        with torch.device("meta"):  # which draws no weights
            module = cls(state["first.weight"].size(1), len(state["first.weight"]), form)
        module.load_state_dict(state, assign=True)
        return module.eval()

    def logits(self, x: Tensor) -> Tensor:
        return self.last(self.first(x).relu())

    def forward(self, x: Any = None, edge_index: Tensor | None = None, data: Any = None) -> Tensor:
        x = x if data is None else data
        outputs = self.form.finish(self.logits(x if isinstance(x, Tensor) else x.x))
        return outputs[:, 0] if self.form.flat else outputs
