"""The public functions spell out their keywords, and those agree with the settings' tables."""

import argparse
import inspect
import subprocess
import sys
from dataclasses import fields
from importlib import import_module

import pytest

import glt
from glt.cli.main import main
from glt.jobs.compress_plan import COMPRESS_OPTIONS
from glt.jobs.evaluate import EVALUATION_OPTIONS
from glt.jobs.search_plan import SEARCH_OPTIONS
from glt.settings import Compressing, Penalties, Pruning, Reading, Training
from glt.spectral.options import Rewiring

OPTIONS = {"search": SEARCH_OPTIONS, "compress": COMPRESS_OPTIONS, "evaluate": EVALUATION_OPTIONS}


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind == p.KEYWORD_ONLY}


@pytest.mark.parametrize("name", OPTIONS)
def test_keywords_options_and_flags_are_the_same(name):
    given = keywords(getattr(glt, name))
    assert given.keys() == {*OPTIONS[name], "out", "progress"}
    for group in (Reading, Training, Pruning, Penalties, Compressing):
        for setting in (own for own in fields(group) if own.name in given):
            kind = getattr(setting.metadata["rule"], "kind", str)
            assert kind is tuple or kind in given[setting.name].annotation.__args__
            assert given[setting.name].default is None
    import_module(f"glt.cli.{name}").add_arguments(parser := argparse.ArgumentParser())
    flags = vars(parser.parse_args([])).keys() - {"data", "config", "further"}
    assert (
        given.keys() - flags <= {"progress", "pruner_options", "callbacks"}
        and flags <= given.keys()
    )


@pytest.mark.parametrize("function", [glt.rewire, glt.rewire_with_report])
def test_rewire_has_the_defaults_of_a_rewiring(function):
    defaults = {name: parameter.default for name, parameter in keywords(function).items()}
    assert defaults == {setting.name: setting.default for setting in fields(Rewiring)[2:]}


@pytest.mark.parametrize("name", [*OPTIONS, "rewire", "sweep"])
def test_help_explains_every_keyword(name):
    function = getattr(glt, name)
    assert all(f" {keyword}: " in function.__doc__ for keyword in keywords(function))


@pytest.mark.parametrize("name", glt.__all__)
def test_every_public_class_and_method_has_a_docstring(name):
    thing = getattr(glt, name)
    assert vars(thing).get("__doc__", thing.__doc__) and not thing.__doc__.startswith(f"{name}(")
    members = vars(thing).items() if isinstance(thing, type) else ()
    assert not [k for k, v in members if k[0] != "_" and hasattr(v, "__get__") and not v.__doc__]


@pytest.mark.parametrize("function", [glt.search, glt.compress, glt.evaluate])
def test_a_misspelt_keyword_gets_a_suggestion(function):
    with pytest.raises(glt.GltError, match="Did you mean 'epochs'"):
        function("demo", epoch=3)


def test_mypy_checks_a_users_keywords(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        'import glt\nglt.search("demo", rounds="3")\nglt.search("demo", rounds=3, steps=2)'
    )
    done = subprocess.run([sys.executable, "-m", "mypy", script], capture_output=True, text=True)
    (error,) = [line for line in done.stdout.splitlines() if "error:" in line]
    assert 'script.py:2: error: Argument "rounds"' in error


def test_list_shows_options_with_their_defaults(capsys):
    for name, expected in (("GUIDED", "--steps 18"), ("ugs", "--s1 0.0001"), ("gin", "--lr 0.002")):
        assert main(["list", name]) == 0
        assert expected in " ".join(capsys.readouterr().out.split())
    assert main(["list", "gided"]) == 1
    assert "Did you mean 'guided'" in capsys.readouterr().err
