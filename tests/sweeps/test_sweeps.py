import shutil

import pytest

import glt
from glt.cli.main import main
from glt.jobs.sweeps.cells import plan_cells
from glt.jobs.sweeps.driver import _units
from glt.jobs.sweeps.unit import run_unit

QUICK = 'data = "demo"\nhidden = 8\nepochs = 3\n'
SEARCH = QUICK + "rounds = 1\n"
PRUNERS = """
import glt

class First(glt.ScorePruner):
    def score(self, state):
        return state.edges[0].float()

class Broken(glt.ScorePruner):
    def score(self, state):
        raise KeyError("oops")
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "mine.py").write_text(PRUNERS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "study" / "grid.toml").write_text(text)
        return tmp_path / "study" / "grid.toml"

    return write


def records(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.safetensors")}


def test_a_cell_is_the_run_that_a_search_gives_and_only_new_work_is_done(write, tmp_path):
    out = tmp_path / "out"
    (first,) = glt.sweep(write(SEARCH + 'pruner = "random"'), out)
    before = records(out)
    grid = write(SEARCH + 'pruner = ["degree", "Random"]\nseeds = [0, 1]\nlr = 0.01')
    degree, random = glt.sweep(grid, out)
    assert random.path == first.path and before.items() < records(out).items()

    alone = glt.search("demo", pruner="degree", seeds=[0, 1], hidden=8, epochs=3, rounds=1)
    assert degree.results.drop(columns="seconds").equals(alone.results.drop(columns="seconds"))

    before = records(out)
    (random.path / "results.csv").unlink()
    (random.path / "curves.png").unlink()
    glt.sweep(grid, out)
    assert records(out) == before
    assert (random.path / "results.csv").exists() and (random.path / "curves.png").exists()


def test_more_rounds_and_controls_extend_a_cell(write):
    glt.sweep(write(SEARCH), "out")
    glt.sweep(write(QUICK + "rounds = 2"), "out")
    (run,) = glt.sweep(write(QUICK + "rounds = 2\ncontrols = true"), "out")
    assert len(run.rows()) == 3 and len(run.rows("controls")) == 12


def test_cell_tables_override_the_grid(write, tmp_path):
    tables = """pruner = ["random", "degree"]
        [[cell]]
        graph-sparsity = 0.5
        [[cell]]
        pruner = "proxy"
        refresh = [5, 9]
        [[cell]]
        graph_sparsity = 0.5
    """
    configs = [cell.config for cell, _ in plan_cells(write(SEARCH + tables), tmp_path / "out")]
    found = [
        (c["pruner"], c["graph_sparsity"], c["pruner_options"].get("refresh")) for c in configs
    ]
    assert found == [
        ("random", 0.5, None),
        ("degree", 0.5, None),
        ("proxy", None, 5),
        ("proxy", None, 9),
    ]


def test_rewirings_are_one_cell(write):
    grid = QUICK + 'rewire = ["random-delete", "random-add"]\nseeds = [0, 1]\nedges = '
    glt.sweep(write(grid + "[2]"), "out")
    (run,) = glt.sweep(write(grid + "[2, 4]"), "out")
    assert len(run.rows()) == 2 * (1 + 2 * 2)
    assert "chose among 2, 4 edges" in " ".join(glt.report("out").split())


def test_a_failing_cell_is_named_and_stops_no_other(write, tmp_path, capsys):
    grid = write(SEARCH + 'pruner = ["mine.py:Broken", "mine.py:First"]\nseeds = [0, 1]')
    assert main(["sweep", str(grid), "--out", "out"]) == 1
    broken, good = sorted((tmp_path / "out").iterdir())
    heading, failure, _ = capsys.readouterr().err.splitlines()[-3:]
    assert "1 of 2 cells failed" in heading
    assert f"{broken.name}, seed 0, 1:" in failure and "oops" in failure
    assert len(glt.load(good).rows()) == 4


def test_a_damaged_cell_stops_no_other(write):
    (run,) = glt.sweep(write(SEARCH), "out")
    (run.path / "seed-0" / "round-01.safetensors").write_bytes(b"?")
    with pytest.raises(glt.GltError, match=f"1 of 2 cells failed:\n  {run.path.name}: .*damaged"):
        glt.sweep(write(SEARCH + 'pruner = ["guided", "random"]'), "out")
    assert len(glt.load(next(run.path.parent.glob("*random*"))).rows()) == 2


def test_a_worker_needs_the_folder_but_not_the_pruner_file(write, tmp_path):
    grid = write(SEARCH + 'pruner = "mine.py:First"')
    ((cell, _),) = plan_cells(grid, tmp_path / "out")
    (unit,) = _units(cell, [5])
    assert "cannot see" in run_unit(unit)
    glt.sweep(grid, "out")
    shutil.rmtree(tmp_path / "study")
    assert run_unit(unit) is None
    assert glt.load(cell.path).rounds(5)[1]["pruner"] == "First"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SEARCH + 'prunner = "ugs"', "Did you mean 'pruner'"),
        (SEARCH + "seed = [0, 1]", "Did you mean 'seeds'"),
        (SEARCH + 'pruner = ["ugs", "proxi"]', "pruner = 'proxi'.*Did you mean 'proxy'"),
        (SEARCH + "[[cell]]\n[[cell]]\ngraph_sparsity = 80", "0.8 for 80%"),
        (SEARCH + "[[cells]]\nlr = 0.1", "Did you mean 'cell'"),
        (SEARCH + "pruner = []", "empty list"),
        (SEARCH + "pruner = 3", "must be a name"),
        (SEARCH + "jobs = 2", "--jobs"),
        (SEARCH + 'pruner = ["mine.py:First", "copy.py:First"]', "same name"),
        (SEARCH + 'pruner = "both.py:First"', "is both"),
        ('dataset = "demo"', "Did you mean 'data'"),
        ("rounds = 1", "which data"),
        ("data = demo", "not valid TOML"),
    ],
)
def test_the_whole_file_is_checked_first(write, tmp_path, text, message):
    for name in ("copy.py", "both.py", "study/both.py"):
        (tmp_path / name).write_text(PRUNERS)
    with pytest.raises(glt.GltError, match=message):
        glt.sweep(write(text), "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_that_holds_something_else_is_refused(write, tmp_path):
    with pytest.raises(glt.GltError, match="something other than a sweep"):
        glt.sweep(write(SEARCH), "study")
    assert not list(tmp_path.glob("study/demo*"))
