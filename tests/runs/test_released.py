"""What released versions stored still opens, whole, and resumes."""

import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.nn.models import GCN

import glt
from glt.cli.main import main

QUICK = {"hidden": 8, "epochs": 20, "progress": False}
RUNS = [f"format-1/{name}" for name in ("search", "unfinished", "own-code", "evaluation", "grades")]
RUNS += [f"format-2/{name}" for name in ("search", "links", "hetero", "compression")]
COMPRESSION = {"model": "more.py:Wide", "optimizer": "more.py:adam", "epochs": 40}
COMPRESSION |= {"recovery_epochs": 30, "tolerance": 0.1, "progress": False}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "released", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def records(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.safetensors")}


def shops_features():
    return torch.tensor(pd.read_csv("shops/nodes.csv")[["takings", "a", "b"]].to_numpy()).float()


@pytest.mark.parametrize("name", RUNS)
def test_every_row_is_there(name):
    run = glt.load(name)
    for table in Path(name).glob("*.csv"):
        stored = pd.read_csv(table)
        pd.testing.assert_frame_equal(pd.DataFrame(run.rows(table.stem))[stored.columns], stored)
    assert run.config["dataset"] in glt.report(run)


def test_every_ticket_gives_its_recorded_score():
    run = glt.load("format-1/search")
    for row in run.rows():
        ticket = run.ticket(row["seed"], row["round"])
        data = ticket.data()
        for logits in (
            ticket.model()(data.x, data.edge_index, data.edge_weight),
            ticket.compact()(data.x),
        ):
            right = logits.argmax(1) == data.y
            assert right[data.test_mask].double().mean() == pytest.approx(row["test_score"])
    assert [run.ticket(seed).round for seed in (0, 1)] == [2, 2]


def test_an_unfinished_search_ends_as_an_unbroken_one():
    options = QUICK | {"rounds": 3, "pruner": "ugs"}
    before = records("format-1/unfinished")
    resumed = glt.search("shops", out="format-1/unfinished", **options)
    assert before.items() < records("format-1/unfinished").items()
    whole = glt.search("shops", **options)
    assert torch.equal(resumed.ticket(round=3).edge_index, whole.ticket(round=3).edge_index)
    assert list(glt.load("format-1/unfinished").results.val_score) == list(whole.results.val_score)


def test_a_search_takes_more_rounds_and_seeds():
    glt.search("shops", out="format-1/search", rounds=3, seeds=[0, 1, 2], controls=True, **QUICK)
    run = glt.load("format-1/search")
    new_rounds = 5  # which have two more kinds of control
    assert (len(run.results), len(run.controls)) == (3 * 4, 3 * 3 * 4 + 2 * new_rounds)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="format 1 knew code by its bytecode")
def test_a_search_with_the_users_own_code_resumes():
    own = {"model": "mine.py:Net", "pruner": "mine.py:LowNumbersFirst"}
    run = glt.search("shops", out="format-1/own-code", rounds=2, epochs=20, progress=False, **own)
    assert list(run.results["round"]) == [0, 1, 2]


def test_an_evaluation_takes_another_method():
    before = records("format-1/evaluation")
    run = glt.evaluate("shops", out="format-1/evaluation", rewire="fosr", edges=2, **QUICK)
    assert set(run.results.rewire) == {"none", "random-delete", "proxy-add", "fosr"}
    assert before.items() < records("format-1/evaluation").items()


@pytest.mark.parametrize("out", ["format-1/sweep", "format-2/sweep"])
def test_a_sweep_finds_its_cells(out):
    before = records(out)
    runs = glt.sweep("sweep.toml", out, progress=False)
    assert len(runs) == 2 and records(out) == before


def test_an_old_run_and_a_new_one_are_compared_in_one_table():
    new = glt.search("shops", rounds=2, pruner="degree", **QUICK)
    assert glt.report(["format-1/search", new]).count("winning tickets") == 1


def test_an_export_is_read_as_its_manual_said_and_is_written_again():
    saved = torch.load("format-1/ticket.pt", weights_only=True)
    model = GCN(saved["in_channels"], 8, 2, saved["out_channels"], bias=False).eval()
    model.load_state_dict(saved["trained_state"])
    x = (shops_features() - saved["scaling"][0]) / saved["scaling"][1]
    guesses = model(x, saved["edge_index"], saved["edge_weight"]).argmax(1)
    nodes = pd.read_csv("shops/nodes.csv").assign(guess=[saved["class_names"][g] for g in guesses])
    tested = nodes[nodes.split == "test"]
    assert (tested.guess == tested.label).mean() == saved["result"]["test_score"]

    glt.load("format-1/search").ticket(round=2).export("again.pt")
    again = torch.load("again.pt", weights_only=True)
    assert saved.keys() <= again.keys()
    for key in ("edge_index", "edge_weight", "trained_state", "weight_masks", "scaling"):
        torch.testing.assert_close(again[key], saved[key], atol=0, rtol=0)


def test_a_seed_copied_into_an_old_run_is_left_out_and_never_adopted():
    shutil.copytree("format-1/search/seed-1", "format-1/unfinished/seed-1")
    with pytest.warns(UserWarning, match="left out"):
        assert set(glt.load("format-1/unfinished").results.seed) == {0}
    with pytest.raises(glt.GltError, match="comes from another run"):
        glt.search("shops", out="format-1/unfinished", rounds=3, pruner="ugs", seeds=[1], **QUICK)


def test_an_old_tickets_model_takes_the_files_own_features():
    ticket = glt.load("format-1/search").ticket()
    torch.testing.assert_close(ticket.data().x, shops_features())


@pytest.mark.parametrize(
    "name, options",
    [("search", {"progress": False}), ("links", QUICK | {"task": "links"}), ("hetero", QUICK)],
)
def test_a_search_of_format_2_goes_on_from_its_stored_rounds(name, options):
    data = runpy.run_path("more.py")["films"]() if name == "hetero" else "shops"
    out, before = f"format-2/{name}", records(f"format-2/{name}")
    assert glt.load(out).ticket().round == {"search": 2, "links": 2, "hetero": 0}[name]
    resumed = glt.search(data, out=out, rounds=3, **options)
    assert before.items() < records(out).items()
    whole = glt.search(data, model="gcn", rounds=3, **options)
    sizes = ["edges", "weights"]  # guided ranks otherwise than it did, so the masks differ
    assert glt.load(out).results[sizes].equals(whole.results[sizes])
    assert resumed.rounds()[0]["val_score"] == pytest.approx(whole.rounds()[0]["val_score"])
    stored, new = (resumed.ticket(round=r) for r in (2, 3))
    assert not (new.edge_mask & ~stored.edge_mask).any()
    assert not any((m & ~stored.weight_masks[k]).any() for k, m in new.weight_masks.items())


def test_classes_that_format_1_did_not_renumber_resume():
    run = glt.search("grades.npz", out="format-1/grades", rounds=2, task="classes", **QUICK)
    ticket = glt.load("format-1/grades").ticket(round=2)
    data = ticket.data()
    right = ticket.model()(data.x, data.edge_index).argmax(1) == data.y
    assert data.y.unique().tolist() == [2, 4, 6]
    assert right[data.test_mask].double().mean() == pytest.approx(run.results.test_score[2])


def test_an_old_search_gets_the_noise_of_its_rounds_when_it_is_run_again():
    old = glt.load("format-2/search")
    assert old.config["confidence"] == 0.5 and old.results.val_error.isna().all()
    glt.search("shops", out="format-2/search", rounds=2, progress=False)
    again, new = (
        glt.load("format-2/search"),
        glt.search("shops", model="gcn", rounds=2, progress=False),
    )
    assert list(again.results.val_error) == list(new.results.val_error)
    assert again.ticket().round == new.ticket().round == 0  # 15 validation nodes can show nothing


def test_an_option_that_had_no_effect_can_be_left_out_of_a_stored_run():
    config = Path("format-2/search/config.json")
    config.write_text(config.read_text().replace('"batch_size": 128', '"batch_size": 8'))
    assert len(glt.search("shops", out=config.parent, rounds=3, progress=False).results) == 4


def test_a_compression_gives_its_program_and_resumes():
    ticket = glt.load("format-2/compression").ticket()
    data = ticket.data()
    expected = ticket.narrow("more.py:Wide")(data.x, data.edge_index)
    for file in ("format-2/model.pt2", *ticket.export("again.pt2")):
        program = torch.export.load(file).module()
        torch.testing.assert_close(program(data.x, data.edge_index), expected)

    controlled = glt.compress("shops", out="format-2/compression", controls=True, **COMPRESSION)
    assert controlled.ticket().round == ticket.round and len(controlled.controls) == 1
    with pytest.raises(glt.GltError, match="tolerance is 0.1 there"):
        glt.compress("shops", out="format-2/compression", **COMPRESSION | {"tolerance": 0.2})

    for lost in ("result", "round-07", "round-08", "controls"):
        Path(f"format-2/compression/seed-0/{lost}.safetensors").unlink()
    before = records("format-2/compression")
    resumed = glt.compress("shops", out="format-2/compression", **COMPRESSION)
    assert before.items() <= records("format-2/compression").items()
    assert (
        resumed.config["pruner"] == "degree" and resumed.winner()["units"] <= ticket.result["units"]
    )


def test_an_export_of_format_2_is_written_again():
    saved = torch.load("format-2/ticket.pt", weights_only=True)
    glt.load("format-2/search").ticket(round=2).export("again.pt")
    again = torch.load("again.pt", weights_only=True)
    assert saved.keys() <= again.keys() and saved["result"].items() <= again["result"].items()
    for key in ("edge_index", "edge_weight", "trained_state", "weight_masks", "scaling"):
        torch.testing.assert_close(again[key], saved[key], atol=0, rtol=0)


def test_a_run_that_took_the_default_model_goes_on_with_it():
    shutil.copytree("format-2/search", "runs/shops-gcn-guided")
    assert main(["search", "shops", "--rounds", "3"]) == 0
    assert [path.name for path in Path("runs").iterdir()] == ["shops-gcn-guided"]
    assert len(glt.load("runs/shops-gcn-guided").rows()) == 4
    shutil.copytree("format-2/search", "swept/cell")
    Path("default.toml").write_text('data = "shops"\nrounds = 2')
    assert [run.path.name for run in glt.sweep("default.toml", "swept")] == ["cell"]
