"""`glt search`."""

import argparse
from typing import TYPE_CHECKING, Any

from glt.cli.options import add_settings, add_setup_arguments, collect, default_out, parse_value
from glt.errors import GltError
from glt.settings import Pruning

if TYPE_CHECKING:
    from glt.runs.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setup_arguments(parser)
    parser.add_argument("--pruner", help="for the edges: a name or my_file.py:MyClass (guided)")
    parser.add_argument("--weight-pruner", help="for the weights (guided with guided, else ugs)")
    for role in ("pruner", "weight-pruner"):
        parser.add_argument(
            f"--{role}-option",
            dest=f"{role.replace('-', '_')}_options",
            action="append",
            metavar="KEY=VALUE",
            help="a keyword of its constructor; --KEY VALUE after DATA works too",
        )
    add_settings(parser, Pruning)
    parser.set_defaults(further=[])


def run(args: argparse.Namespace) -> None:
    for table in ("pruner_options", "weight_pruner_options"):
        if pairs := getattr(args, table):
            setattr(args, table, _keywords([f"--{pair}" for pair in pairs]))
    further, args.further = _keywords(args.further), []
    options = collect(args) | further
    data, out = options.pop("data"), options.pop("out", None)

    from glt.plan import plan_search
    from glt.searching import carry_out

    plan = plan_search(data, options)
    names = [plan.config[key] for key in ("dataset", "model", "pruner")]
    finished = carry_out(plan, out or default_out(*names), progress=True)
    for seed in plan.setup.seeds:
        print(_summary(finished, seed))
    print(f"Tickets, results.csv and curves.png are in {finished.path}")


def _keywords(words: list[str]) -> dict[str, Any]:
    """`--key value`, `--key=value` and a bare `--switch`."""
    keywords: dict[str, Any] = {}
    waiting = None
    for word in words:
        if word.startswith("--"):
            key, has_value, value = word[2:].partition("=")
            key = key.replace("-", "_")
            keywords[key] = parse_value(value) if has_value else True
            waiting = None if has_value else key
        elif waiting:
            keywords[waiting], waiting = parse_value(word), None
        else:
            raise GltError(f"Unexpected argument '{word}'. See glt search --help.")
    return keywords


def _summary(run: "Run", seed: int) -> str:
    rounds, winner = run.rounds(seed), run.winner(seed)
    dense = rounds[0]

    def scores(row: dict[str, Any]) -> str:
        return f"validation {row['val_score']:.4f}, test {row['test_score']:.4f}"

    baseline = f"dense {dense['metric']}: {scores(dense)}"
    if winner["round"] == 0:
        advice = " Lower rates may find a ticket." if len(rounds) > 1 else ""
        return f"Seed {seed}: no pruned round matches the dense run ({baseline}).{advice}"
    saved_macs = 1 - winner["macs"] / max(dense["macs"], 1)
    return (
        f"Seed {seed}: the winning ticket is round {winner['round']}: {scores(winner)} "
        f"({baseline}).\n  It saves {winner['graph_sparsity']:.1%} of the edges, "
        f"{winner['weight_sparsity']:.1%} of the weights and {saved_macs:.1%} of the multiply-adds."
    )
