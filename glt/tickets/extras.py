"""What a round of a compression has beside its weights and its edges."""

from dataclasses import asdict, dataclass
from typing import Any

from glt.graphs.masks import Tensors
from glt.models.features_only import FeaturesOnly, OutputForm
from glt.pruning.local_rule import LocalRule
from glt.tickets.calibration import Calibration


@dataclass(frozen=True)
class Extras:
    mlp: OutputForm | None = None  # if the weights are an MLP's, in place of the model's
    rule: LocalRule | None = None
    calibration: Calibration | None = None

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        info: dict[str, Any] = {"mlp": asdict(self.mlp)} if self.mlp else {}
        tensors = {}
        if rule := self.rule:
            info["rule"] = {"cap": rule.cap, "target": rule.target, "form": asdict(rule.mlp.form)}
            tensors = {f"rule/{name}": t.float() for name, t in rule.mlp.state_dict().items()}
        if self.calibration:
            info["calibration"] = self.calibration.as_lists()
        return info, tensors

    @classmethod
    def read(cls, info: dict[str, Any], tensors: Tensors) -> "Extras":
        parts: dict[str, Any] = {"mlp": OutputForm(**info["mlp"])} if "mlp" in info else {}
        if rule := info.get("rule"):
            state = {
                k.removeprefix("rule/"): t for k, t in tensors.items() if k.startswith("rule/")
            }
            mlp = FeaturesOnly.holding(state, OutputForm(**rule["form"]))
            parts["rule"] = LocalRule(mlp, rule["cap"], rule["target"])
        if "calibration" in info:
            parts["calibration"] = Calibration.from_lists(info["calibration"])
        return cls(**parts)
