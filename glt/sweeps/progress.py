"""What a sweep has done, read from its folders, wherever the work runs."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tqdm import tqdm

from glt.errors import GltError
from glt.runs.folder import Folder
from glt.sweeps.cells import Cell

POLL_SECONDS = 1.0


class Tally:
    """Counts a cell's steps: each round, each round's controls, each rewiring."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self._folder = Folder(cell.path, cell.config)
        config = cell.config
        self._wanted: set[tuple[str, object]]
        if config["kind"] == "search":
            rounds = range(config["rounds"] + 1)
            self._wanted = {("results", round_) for round_ in rounds}
            self._wanted |= {("controls", round_) for round_ in rounds[1:] if config["controls"]}
        else:
            self._wanted = {
                ("results", (name, 0 if name == "none" else edges))
                for name in config["rewire"]
                for edges in config["edges"] or [0]
            }
        self.total = len(self._wanted) * len(config["seeds"])
        self.done: Counter[int] = Counter()
        self.update()

    def update(self) -> None:
        found = {
            (row["seed"], table, row["round"] if "round" in row else (row["rewire"], row["edges"]))
            for table in ("results", "controls")
            for row in self._folder.rows(table)
            if row["seed"] in self.cell.config["seeds"]
        }
        self.done = Counter(seed for seed, *step in found if tuple(step) in self._wanted)

    @property
    def unfinished(self) -> list[int]:
        return [seed for seed in self.cell.config["seeds"] if self.done[seed] < len(self._wanted)]


@contextmanager
def progress_bar(tallies: list[Tally], shown: bool) -> Iterator[None]:
    def done() -> int:
        return sum(tally.done.total() for tally in tallies)

    def follow() -> None:
        stopping = False
        while shown and not stopping:
            stopping = stop.wait(POLL_SECONDS)
            for tally in tallies:
                with suppress(GltError):  # the cell's own work reports a damaged folder
                    if tally.unfinished:
                        tally.update()
            finished = sum(not tally.unfinished for tally in tallies)
            bar.set_postfix_str(f"{finished} of {len(tallies)} cells", refresh=False)
            bar.update(done() - bar.n)

    stop, total = threading.Event(), sum(tally.total for tally in tallies)
    with tqdm(desc="sweep", total=total, initial=done(), unit="step", disable=not shown) as bar:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            stop.set()
            follower.join()
