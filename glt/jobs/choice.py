"""The model that `auto` chooses for a seed: found once, stored in config.json, and explained."""

import hashlib
import json
from typing import Any

from tqdm import tqdm

from glt.jobs.race import race
from glt.jobs.setup import OF_A_RECIPE, Setup
from glt.models.recipes import PLAIN, YARDSTICK, Recipe
from glt.reports.stats import error_style
from glt.runs.store import Store
from glt.settings import Reading, names_of
from glt.tasks.choice import task_for
from glt.tasks.metrics import sign_of

NO_PART_OF_A_RACE = ("seeds", "portable", *names_of(Reading))
RUNNERS_UP = 2


def choose_model(setup: Setup, seed: int, store: Store, progress: bool) -> str:
    """Each split has its own, since one split's validation nodes are another's test nodes."""
    split = task_for(setup.dataset, seed).split_number

    def compute() -> dict[str, Any]:
        how: Any = {"leave": False, "position": 0, "disable": not progress}
        with tqdm(setup.recipes, "choosing a model", **how) as bar:
            choice = race(setup, split, bar.update)
        config = setup.with_recipe(choice["recipe"]).config
        keys = ("model", "model_options", *OF_A_RECIPE)
        return choice | {"settings": {key: config[key] for key in keys if key in config}}

    if str(seed) not in store.config.get("chosen", {}):
        about = {key: value for key, value in setup.config.items() if key not in NO_PART_OF_A_RACE}
        about |= {"held": store.config.get("held"), "recipes": setup.recipes}
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()[:16]
        earlier = (c for c in store.config.get("chosen", {}).values() if c["split"] == split)
        choice = next(earlier, None) or store.shared(f"choice-{digest}-{split}", compute)
        store.amend("chosen", {str(seed): choice | {"split": split}})
    return explained(store.config, seed)


def explained(config: dict[str, Any], seed: int) -> str:
    choice = config["chosen"][str(seed)]
    same = [s for s, other in config["chosen"].items() if other["split"] == choice["split"]]
    if same[0] != str(seed):
        return f"Seed {seed} has the split of seed {same[0]}, and so its model."
    entrants, chosen = choice["entrants"], choice["recipe"]
    style = ".4f" if sign_of(config["metric"]) > 0 else error_style(entrants[0]["val_score"])
    score = {flags_of(e["recipe"]): f"{e['val_score']:{style}}" for e in entrants}
    others = [e["recipe"] for e in entrants if e["recipe"] not in (chosen, YARDSTICK)]
    budget = f", each for up to {choice['share']:.0%} of its epochs" * (choice["share"] < 1)
    lines = [
        f"Seed {seed}: auto tried {len(entrants)} models{budget}. It chose {_name(chosen)}, with a "
        f"validation {config['metric']} of {score[flags_of(chosen)]}.",
        f"To pin it: {flags_of(chosen)}",
    ]
    rest = [*others[:RUNNERS_UP], *[YARDSTICK] * (flags_of(YARDSTICK) in score)]
    lines.append(
        f"Others: {'; '.join(f'{_name(r)} {score[flags_of(r)]}' for r in rest) or 'none'}."
    )
    if next(e["recipe"] for e in entrants if e["recipe"] != YARDSTICK) != chosen:
        why = "by no more than chance" if chosen == PLAIN else "by very little, and is slower"
        lines[-1] += f" The first is better {why}."
    if not choice["graph_helps"]:
        lines.append(
            "The MLP, which reads no edge, is as good, within validation's noise. So the graph is "
            "not helping, and edges that go at no loss show nothing about a pruner."
        )
    return "\n  ".join(lines)


def flags_of(recipe: Recipe) -> str:
    flags = [f"--{k.replace('_', '-')} {v}" for k, v in recipe.items() if k != "model_options"]
    own = [
        f"--model-option {key}={value}" for key, value in recipe.get("model_options", {}).items()
    ]
    return " ".join([flags[0], *own, *flags[1:]])


def _name(recipe: Recipe) -> str:
    about = [recipe["model_options"]["conv"]] if "model_options" in recipe else []
    about += [
        f"{k} {recipe[k]}" for k in ("layers", "hidden", "dropout", "embedding") if k in recipe
    ]
    return recipe["model"] + f" ({', '.join(about)})" * bool(about)
