import base64
import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import glt
from glt.cli.main import main
from glt.data.sources import load_dataset
from glt.reports.groups import panels_of
from glt.reports.leaderboard import leaderboards
from glt.reports.report import report_tables, report_text
from glt.reports.score_board import score_boards
from glt.runs.config import DATA_KEY
from glt.runs.records import data_record
from glt.runs.store import Record, Store

HOSTILE = '=_<script>a|b</script> $x^{$ \\input{y} & 50% [c](d) "é"'
SETUP = {"dataset": "toy", "data_fingerprint": "aa", "model": "gcn", "metric": "accuracy"}
SEARCH = {"kind": "search", "pruner": "ugs", "weight_pruner": "ugs", "pruner_options": {}}


def demo_record(metric):
    data = load_dataset("demo").split(0)
    data.y = data.y * 9.5 if metric == "mae" else data.y
    return data_record(load_dataset(data))


def search(scores, **settings):
    """A made-up run. `scores` has each seed's validation scores, and test scores are 0.1 lower."""
    config = SETUP | SEARCH | {"edge_rate": 0.5, "weight_rate": 0.9, "seeds": list(scores)}
    config |= {"rounds": max(map(len, scores.values())) - 1} | settings
    store = Store({"tolerance": 0.01, "confidence": 0.5} | config)
    store.put(DATA_KEY, demo_record(config["metric"]))
    for seed, rounds in scores.items():
        for round_, score in enumerate(rounds):
            row = {
                "seed": seed,
                "round": round_,
                "graph_sparsity": 1 - (1 - config["edge_rate"]) ** round_,
                "weight_sparsity": 1 - (1 - config["weight_rate"]) ** round_,
                "metric": config["metric"],
                "val_score": score,
                "test_score": score - 0.1,
                "macs": 8_000_000 // 2**round_,
                "seconds": 1.0 + seed,
            }
            tables = {"results": [row]}
            if config.get("controls") and round_:
                tables["controls"] = [row | {"control": "no-edges", "test_score": score - 0.3}]
            store.put(f"seed-{seed}/round-{round_:02}", Record(tables, {}))
    return glt.Run(store)


def evaluation(scores, **settings):
    """`scores` has, for each method and count, a validation and a test score for each seed."""
    config = SETUP | {"kind": "evaluate", "seeds": [0, 1]} | settings
    config |= {"rewire": list(dict.fromkeys(method for method, _ in scores))}
    store = Store(config | {"edges": sorted({edges for _, edges in scores} - {0})})
    store.put(DATA_KEY, demo_record(config["metric"]))
    for (rewire, edges), seeds in scores.items():
        for seed, (val, test) in enumerate(seeds):
            row = {"rewire": rewire, "edges": edges, "edges_changed": edges, "seed": seed}
            row |= {"val_score": val, "test_score": test, "metric": config["metric"], "seconds": 1}
            row |= {"gap_before": 0.1, "spectral_gap": 0.1 + edges / 100}
            store.put(f"seed-{seed}/{rewire}-{edges}", Record({"results": [row]}, {}))
    return glt.Run(store)


def records(runs, table, **options):
    return [r for t in report_tables(runs, **options) if t.key == table for r in t.records()]


def labels(*runs):
    return [series.label for panel in panels_of(runs) for series in panel.series]


THREE = {0: [0.8, 0.8, 0.6], 1: [0.9, 0.7, 0.5], 2: [0.7, 0.6, 0.7]}
OTHER = {2: [0.7, 0.5, 0.4], 1: [0.9, 0.9, 0.45], 0: [0.8, 0.7, 0.3], 3: [0.8, 0.1, 0.1]}
REWIRED = {
    ("none", 0): [(0.7, 0.6), (0.7, 0.7)],
    ("fosr", 10): [(0.8, 0.7), (0.8, 0.9)],
    ("fosr", 50): [(0.9, 1.0), (0.6, 1.0)],
    ("fosr", 90): [(1.0, 1.0)],
}


def test_winning_tickets_are_averaged_over_seeds():
    (row,) = records([search(THREE)], "tickets")
    assert row["seeds"] == 3
    assert row["dense_score"] == pytest.approx(0.7)
    assert row["test_score_std"] == pytest.approx(np.std([0.7, 0.8, 0.6], ddof=1))
    assert row["graph_sparsity"] == pytest.approx(np.mean([0.5, 0, 0.75]))
    assert row["macs"] == pytest.approx(np.mean([4e6, 8e6, 2e6]))
    assert row["seconds"] == pytest.approx(6)


def test_differences_are_paired_by_seed_as_scipy_pairs_them():
    ours, base = records(
        [search(THREE), search(OTHER, pruner="random")], "scores", baseline="RANDOM"
    )
    interval = stats.ttest_rel([0.6, 0.5, 0.7], [0.3, 0.45, 0.4]).confidence_interval()
    assert (ours["difference_low"], ours["difference_high"]) == pytest.approx(interval)
    assert ours["difference_pairs"] == 3
    assert "difference" not in base


def test_a_baseline_is_the_one_at_the_same_rates():
    randoms = [search(OTHER, pruner="random", edge_rate=rate) for rate in (0.2, 0.5)]
    row = records([search(THREE), *randoms], "scores", baseline="random")[0]
    assert row["baseline"] == "random (edge_rate=0.5)"
    randoms.append(search(OTHER, pruner="random", weight_pruner="magnitude"))
    with pytest.raises(glt.GltError, match="Several runs"):
        report_tables([search(THREE), *randoms], baseline="random")


def test_a_baseline_is_compared_only_at_equal_sparsities():
    slow = search(OTHER, pruner="random", edge_rate=0.03, weight_rate=0.07)
    for table in ("scores", "tickets"):
        assert "difference" not in records([search(THREE), slow], table, baseline="random")[0]
    # The winners are rounds 1, 0 and 2, and the baseline's own winners do not matter.
    row = records([search(THREE), search(OTHER, pruner="random")], "tickets", baseline="random")[0]
    assert row["difference"] == pytest.approx(np.mean([0.8 - 0.7, 0, 0.7 - 0.4]))


def test_equal_differences_give_no_interval():
    row = records([search(THREE), search(THREE, pruner="random")], "scores", baseline="random")[0]
    assert (row["difference"], row["difference_low"]) == (0, None)


def test_a_named_sparsity_gives_a_real_round_or_nothing():
    near, beyond = records([search(THREE)], "scores", graph_sparsity=[0.6, 0.9])
    assert (near["round"], near["graph_sparsity"]) == (1, 0.5)
    assert near["test_score"] == pytest.approx(0.6)
    assert beyond["seeds"] == 0 and "test_score" not in beyond
    close, beyond = records([search(THREE)], "scores", weight_sparsity=[0.9901, 0.995])
    assert close["round"] == 2 and beyond["seeds"] == 0


def test_controls_stand_beside_the_tickets_of_their_own_seeds():
    runs = [search({0: THREE[0]}, controls=True), search({1: THREE[1]})]
    (row,) = records(runs, "controls")
    assert (row["seeds"], row["test_score"], row["no-edges"]) == pytest.approx((1, 0.5, 0.3))


def test_runs_are_pooled_without_counting_a_seed_twice():
    runs = [search({0: THREE[0], 1: THREE[1]}), search({1: THREE[1], 2: THREE[2]})]
    assert report_text(runs) == report_text([search(THREE)])


def test_an_unfinished_seed_has_no_winning_ticket_yet():
    runs = [search({0: THREE[0], 1: [0.9], 2: []})]
    assert records(runs, "tickets")[0]["seeds"] == 1
    assert "left out: 2 of ugs" in " ".join(report_text(runs).split())


@pytest.mark.parametrize(
    ("change", "title"),
    [({"lr": 0.1}, "toy, gcn (lr=0.1)"), ({"data_fingerprint": "bb"}, "toy, gcn (data bb)")],
)
def test_other_data_or_training_is_never_averaged(change, title):
    panels = panels_of([search(THREE), search(OTHER, **change)])
    assert [len(panel.series[0].winners) for panel in panels] == [3, 4]
    assert panels[1].title == title


def test_labels_say_what_differs():
    assert labels(search(THREE), search(THREE, weight_pruner="none", weight_rate=0.0)) == [
        "ugs (weight_pruner=ugs)",
        "ugs (weight_pruner=none)",
    ]
    assert labels(*(search(THREE, pruner_options={"k": k, "same": 1}) for k in (1, 2))) == [
        "ugs (k=1)",
        "ugs (k=2)",
    ]
    assert labels(search(THREE, graph_sparsity=0.75), search(THREE, edge_rate=0.1)) == [
        "ugs (graph_sparsity=0.75)",
        "ugs (edge_rate=0.1)",
    ]
    others = search(THREE, pruner="proxy", weight_pruner="magnitude")
    assert labels(search(THREE), others) == ["ugs", "proxy (weight_pruner=magnitude)"]


def test_validation_chooses_the_edge_count():
    none, fosr = records([evaluation(REWIRED)], "rewirings")
    assert (none["rewire"], fosr["edges"]) == ("none", 10)
    assert (fosr["test_score"], fosr["spectral_gap"]) == pytest.approx((0.8, 0.2))
    interval = stats.ttest_rel([0.7, 0.9], [0.6, 0.7]).confidence_interval()
    assert (fosr["difference_low"], fosr["difference_high"]) == pytest.approx(interval)
    assert records([evaluation(REWIRED, metric="mae")], "rewirings")[1]["edges"] == 50


def test_the_plot_shows_means_dense_score_and_winner():
    (ax,) = glt.plot(search(THREE), panels=["weight"]).axes
    dense, curve, winners = ax.lines
    assert dense.get_ydata()[0] == pytest.approx(70)
    assert curve.get_ydata() == pytest.approx([70, 60, 50])
    assert winners.get_xydata().tolist() == curve.get_xydata()[1:2].tolist()  # of rounds 1, 0 and 2
    ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    assert curve.get_xdata() == pytest.approx([ticks["0"], ticks["90"], ticks["99"]])


def test_the_plot_of_an_evaluation_shows_the_chosen_count():
    names = [label.get_text() for label in glt.plot(evaluation(REWIRED)).axes[0].get_yticklabels()]
    assert names == ["none, n=2", "fosr, 10 edges, n=2"]


@pytest.mark.filterwarnings("error")
def test_odd_runs_are_drawn_and_matplotlib_is_left_alone(tmp_path):
    runs = [
        search({0: [0.8]}, dataset="no rounds"),
        search(THREE, dataset="no rate", edge_rate=0.0, controls=True),
        search({0: THREE[0], 1: [0.9]}, dataset="unfinished", metric="mae"),
        search(THREE, dataset="nothing left", edge_rate=1.0),
        search({0: []}, dataset="not begun"),
    ]
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = matplotlib.rcParams.copy()
        glt.plot(runs, tmp_path / "odd.pdf")
        assert matplotlib.rcParams.copy() == before
    assert (tmp_path / "odd.pdf").read_bytes().startswith(b"%PDF")
    assert "0.7000" in report_text(runs)


def test_names_stay_text_in_every_format(tmp_path):
    runs = [search(THREE, pruner=HOSTILE, dataset=HOSTILE, controls=True), evaluation(REWIRED)]
    written = {}
    for ending in ("csv", "md", "tex", "html"):
        assert HOSTILE in glt.report(runs, tmp_path / f"r.{ending}", baseline=HOSTILE)
        written[ending] = (tmp_path / f"r.{ending}").read_text(encoding="utf-8")

    assert next(csv.DictReader(written["csv"].splitlines()))["pruner"] == f"'{HOSTILE}"
    heading, _, row = [line for line in written["md"].splitlines() if line.startswith("|")][:3]
    cells = re.split(r"(?<!\\)\|", row)
    assert len(cells) == len(re.split(r"(?<!\\)\|", heading))
    assert re.sub(r"\\(.)", r"\1", cells[1].strip()) == HOSTILE
    assert "<script>" not in written["md"] and "](" not in written["md"]
    assert r"\$x\textasciicircum{}\{\$ \textbackslash{}input\{y\} \& 50\%" in written["tex"]

    texts, tags, page = [], [], HTMLParser()
    page.handle_data = texts.append
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.feed(written["html"])
    assert HOSTILE in texts and "script" not in dict(tags)
    links = [value for _, named in tags for key, value in named.items() if key in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)
    pictures = [base64.b64decode(named["src"].split(",")[1]) for tag, named in tags if tag == "img"]
    assert len(pictures) == 2 and b"no-edges" in pictures[0]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    quick = {"rounds": 1, "epochs": 3, "hidden": 8, "progress": False}
    glt.search("demo", pruner="random", seeds=[0, 1], out=folder / "random", **quick)
    return folder


def test_the_commands_take_a_folder_of_runs(study, tmp_path, capsys):
    assert main(["report", str(study), "--out", str(tmp_path / "r.csv")]) == 0
    results = glt.load(study / "random").results
    last = results[results["round"] == 1].test_score
    assert f"{100 * last.mean():.2f} ± {100 * last.std():.2f}" in capsys.readouterr().out
    assert main(["plot", str(study), "--out", str(tmp_path / "p.SVG")]) == 0
    assert "random / ugs" in (tmp_path / "p.SVG").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("report . --graph-sparsity 80", "0.8 for 80%"),
        ("report . --baseline rando", "Did you mean 'random'"),
        ("report . --out r.docx", ".md"),
        ("report . --out random/results.csv", "not a report"),
        ("report random/seed-0", "neither a run nor a sweep"),
        ("plot missing", "no folder missing"),
        ("plot . --out p.gif", ".png, .svg or .pdf"),
    ],
)
def test_mistakes_are_named(study, words, message, monkeypatch, capsys):
    monkeypatch.chdir(study)
    assert main(words.split()) == 1
    assert message in capsys.readouterr().err


def boards(runs):
    return {board.title.partition(": ")[2]: board for board in leaderboards(runs)}


def test_a_leaderboard_is_judged_on_the_mean_validation_curve():
    # Seed 0 alone would win at round 3. A dip at round 1 does not end the curve.
    lucky = search({0: [0.8, 0.7, 0.8, 0.8], 1: [0.8, 0.7, 0.79, 0.7]}, weight_rate=0)
    steady = search({0: [0.8] * 4, 1: [0.8] * 4}, pruner="mine", weight_rate=0)
    hopeless = search({0: [0.8, 0.5]}, pruner="random", weight_rate=0, dataset="other")
    found = boards([lucky, steady, hopeless, search(THREE), search(THREE, edge_rate=0)])
    assert list(found) == ["edges alone", "weights alone", "edges and weights"]
    board = found["edges alone"]
    assert board.headings[2:4] == ["toy", "other"]
    assert board.cells == [
        ["dense", "", "(70.0)", "(70.0)", ""],
        ["mine", "ugs", "87.5+ (70.0)", "-", "-"],
        ["ugs", "ugs", "75.0 (69.5)", "-", "-"],
        ["random", "ugs", "-", "0.0 (70.0)", "-"],
    ]
    assert boards([lucky])["edges alone"].cells[1][-1] == "6.0"


def test_a_leaderboard_names_no_winner_for_a_model_that_guesses():
    assert boards([search({0: [0.2, 0.2]})])["edges and weights"].cells[1][2] == "-"


@pytest.mark.parametrize(
    ("ending", "bold"),
    [("md", "**{}**"), ("tex", r"\textbf{{{}}}"), ("html", "<b>{}</b>"), ("txt", "*{}*")],
)
def test_only_the_best_is_bold_and_names_stay_text(ending, bold, tmp_path):
    runs = [search({0: [0.8, 0.8, 0.5]}, pruner=HOSTILE), search({0: [0.8, 0.8, 0.8]})]
    glt.report(runs, out := tmp_path / f"board.{ending}", leaderboard=True)
    text = out.read_text()
    assert bold.format("75.0/99.0+ (70.0)") in text
    assert "50.0/90.0 (70.0)" in text and bold.format("50.0/90.0 (70.0)") not in text
    assert "<script>" not in text or ending == "txt"


def test_a_wide_latex_table_goes_on_in_another(tmp_path):
    runs = [search({0: [0.8, 0.8]}, dataset=f"graph {number}") for number in range(9)]
    glt.report(runs, out := tmp_path / "board.tex", leaderboard=True)
    parts = out.read_text().split(r"\begin{table*}")[1:]
    assert len(parts) > 1 and all("ugs & ugs" in part for part in parts)
    assert sum(part.count("(70.0)") for part in parts) == 2 * 9


def test_plots_take_labels_panels_and_limits(tmp_path):
    runs = [search(THREE), search(THREE, pruner="proxy", weight_pruner="guided")]
    options = {"labels": {"proxy": "Ours"}, "panels": ["weight"]}
    limits = {"score": (40, 90), "weight": (0, 0.9)}
    figure = glt.plot(runs, limits=limits, **options)
    (ax,) = figure.axes
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == ["ugs / ugs", "Ours"]
    assert (ax.get_ylim(), ax.get_xticklabels()[-1].get_text()) == ((40, 90), "90")
    for wrong in ({"labels": {"prox": ""}}, {"panels": ["edges"]}, {"limits": {"graph": (0, 90)}}):
        with pytest.raises(glt.GltError, match="proxy|graph"):
            glt.plot(runs, tmp_path / "plot.svg", **wrong)


def test_a_run_on_one_axis_is_no_vertical_line():
    runs = [search(THREE, weight_rate=0), search(THREE, edge_rate=0)]
    for ax in glt.plot(runs).axes:
        curves = [line for line in ax.lines if line.get_linestyle() not in ("None", ":")]
        assert curves and all(len(set(line.get_xdata())) > 1 for line in curves)


def test_a_leaderboards_row_is_one_method_on_every_dataset():
    def run(data, size, **more):
        return search({0: [0.8, 0.8]}, dataset=data, pruner_options={"size": size}, **more)

    (board,) = leaderboards([run("a", 1), run("a", 2), run("b", 2, edge_rate=0.3), run("c", 3)])
    found = {edges: sorted(own) for (edges, _), own in board.methods.items()}
    assert found == {"ugs (size=1)": [0], "ugs (size=2)": [0, 1], "ugs (size=3)": [2]}


def test_a_score_board_keeps_a_longer_search_and_only_the_shared_seeds():
    runs = [search({0: [0.8, 0.7], 1: [0.6, 0.2]}), search({0: [0.8, 0.6, 0.3]}, pruner="longer")]
    (board,) = score_boards(runs, [])
    assert [row[2] for row in board.cells] == ["50.0 / 90.0", "70.0", "60.0", "50.0"]
    with pytest.raises(glt.GltError, match="No search with fixed rates reaches 90% graph"):
        glt.report(runs, leaderboard=True, graph_sparsity=0.9)


def test_the_main_leaderboard_compares_like_with_like(tmp_path):
    runs = [
        search({0: [0.8, 0.7, 0.6], 1: [0.8, 0.7, 0.4]}),
        search({0: [0.8, 0.6, 0.7], 1: [0.8, 0.6, 0.7]}, pruner="mine"),
        search({0: [0.8, 0.9, 0.9]}, pruner="milder", edge_rate=0.45),
        search({0: [0.8, 0.9, 0.9]}, distil=10.0),
    ]
    last, distilled = score_boards(runs, [])
    assert last.cells == [
        ["sparsity (%)", "", "75.0 / 99.0"],
        ["dense", "", "70.0 ± 0.0"],
        ["mine", "ugs", "60.0 ± 0.0"],
        ["ugs", "ugs", "40.0 ± 14.1"],
    ]
    assert "distil=10" in distilled.title and distilled.cells[-1][0] == "ugs (distil=10)"
    glt.report(runs[:3], out := tmp_path / "b.md", leaderboard=True, graph_sparsity=0.5)
    assert re.findall(r"\| (\w+) .*\*\*(.*±.*)\*\*", out.read_text()) == [("ugs", "60.0 ± 0.0")]


def test_the_default_is_one_plot_with_a_scale_for_the_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (ax,) = glt.plot(search(THREE, weight_rate=0.75)).axes
    below, above = (
        [float(t.get_text()) for t in a.get_xticklabels()] for a in (ax, *ax.child_axes)
    )
    assert above == pytest.approx([100 - (100 - gone) ** 2 / 100 for gone in below], abs=0.5)
    assert not list(tmp_path.iterdir())
    unlike = [search(THREE), search(THREE, pruner="mine", weight_rate=0.5)]
    assert len(glt.plot(unlike).axes) == 2
    key = glt.plot(unlike, panels=["graph"]).legends[0].get_texts()
    assert key[1].get_text().endswith("to 75% weight sparsity")


@pytest.mark.parametrize("width, inches, across", [("column", 3.25, 1), ("page", 6.75, 3)])
def test_datasets_stand_side_by_side_within_a_papers_width(width, inches, across):
    runs = [search(THREE, dataset=name, pruner=p) for name in "abc" for p in ("guided", "random")]
    figure = glt.plot(runs, width=width)
    assert len({ax.get_position().x0 for ax in figure.axes}) == across and len(figure.legends) == 1
    drawn = figure.get_tightbbox()
    assert 0 <= drawn.x0 < drawn.x1 <= figure.get_figwidth() == inches
    assert 0 <= drawn.y0 < drawn.y1 <= figure.get_figheight()


def key_of(legend):
    entries = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text().partition(" ")[0]: line.get_color() for text, line in entries}


def test_a_pruner_keeps_its_colour_unless_it_is_given_one():
    ugs, mine, other = (search(THREE, pruner=name) for name in ("ugs", "Mine", "Other"))
    one, two = (key_of(glt.plot(runs).legends[0]) for runs in ([ugs, mine], [other, mine, ugs]))
    assert one.items() < two.items() and len({*two.values()}) == 4
    ax = (figure := Figure()).subplots()
    assert glt.plot([ugs, mine], ax=ax, order=["Mine"], colors={"ugs": "red"}) is figure
    assert list(key_of(ax.get_legend()).items())[:2] == [("Mine", one["Mine"]), ("ugs", "red")]
    assert "red" in [line.get_color() for line in ax.lines]
    for wrong in (
        {"ax": [ax, ax]},
        {"width": "poster"},
        {"colors": {"ugs": "rde"}},
        {"order": ["x"]},
    ):
        with pytest.raises(glt.GltError, match="must be|no colour|Unknown line"):
            glt.plot(ugs, **wrong)


def test_a_hash_stands_only_where_nothing_else_tells_two_lines_apart():
    def mine(k, code="aa", source="s", **more):
        marks = {"pruner_fingerprint": code, "portable": {"pruner_fingerprint": source}}
        held = {"held": {"pruner: Mine.k": str(k)}, "pruner_options": {"k": k}}
        return search(THREE, pruner="Mine", **marks, **held, **more)

    assert labels(mine(1), mine(2)) == ["Mine (k=1)", "Mine (k=2)"]
    assert labels(mine(1), mine(1, "other Python")) == ["Mine"]
    assert labels(mine(1), mine(1, "bb", "t", weight_pruner="Own"))[1] == "Mine (weight_pruner=Own)"
    assert labels(mine(1), mine(1, "bb", "edited")) == ["Mine (pruner aa)", "Mine (pruner bb)"]


def test_tables_are_data_frames_and_take_labels(study, capsys):
    runs = [search(THREE), search(OTHER, pruner="random")]
    found = glt.tables(runs, baseline="random", labels={"random": "Chance"})
    assert list(found) == ["tickets", "scores"] and list(found["scores"].edge_pruner) == [
        "ugs",
        "Chance",
    ]
    assert found["scores"].difference[0] == pytest.approx(np.mean([0.3, 0.05, 0.3]))
    assert main(["report", str(study), "--leaderboard", "--label", "random=Chance"]) == 0
    assert "random" not in (said := capsys.readouterr().out) and "Chance" in said
    assert main(["report", str(study), "--label", "rando=x"]) == 1


def test_the_latex_compiles(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    runs = [search(THREE, pruner=HOSTILE, dataset=HOSTILE, controls=True), evaluation(REWIRED)]
    glt.report(runs, tmp_path / "tables.tex")
    glt.report(runs, tmp_path / "board.tex", leaderboard=True, labels={"ugs": "A & B"})
    glt.plot(runs[0], tmp_path / "plot.pdf", width="column")
    body = r"\input{tables}\input{board}\pdfximage{plot.pdf}\pdfrefximage\pdflastximage"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]


def test_no_line_is_lost_or_confused_in_silence():
    runs = [search(THREE), search(THREE, distil=10.0), search(THREE, pruner="none", edge_rate=0)]
    with pytest.warns(match="none / ugs is left out"):
        key = glt.plot(runs, panels=["graph"], labels={"ugs": "A"}).legends[0].get_texts()
    assert key[1].get_text().startswith("A (distil=10)")
    with pytest.raises(glt.GltError, match="two pruners one name"):
        glt.tables(runs, labels={"none": "ugs"})
