"""Commands on larger inputs

Each command runs as a process of its own, from its imports to its last written file, on a tenth of
a usual input, the usual one and ten times it. The times are wall times. The tables are made from
three latent factors and noise; *gaps* means that one cell in a hundred is empty. The dimension
that grows is named first, at its usual size.

Every command that can write a report writes one. The last rows give the heaviest of the reports
at ten times the usual size, and the longest that Chromium took to draw the charts on a report's
first screen. About 4.8 MB of each is Plotly, which is included so that the file opens offline.
"""

import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from scipy.signal import lfilter

from benchmarks.growth import ALLOWANCE, LARGE, SMALL, USUAL
from benchmarks.harness import Figure
from benchmarks.topics.commands import measured, under


def lots(rows: float, tags: float, targets: float = 1, gaps: float = 0) -> pd.DataFrame:
    """Timed rows of tags `x0...`, lab values `y0...` and a `grade`."""
    rows, tags, targets = round(rows), round(tags), round(targets)
    plant, random = np.random.default_rng(0), np.random.default_rng(rows)
    latent = random.normal(size=(rows, 3))
    X = 100 + latent @ plant.normal(0, 5, (3, tags)) + random.normal(size=(rows, tags))
    X[random.random(X.shape) < gaps] = np.nan
    Y = latent @ plant.normal(size=(3, targets)) + random.normal(0, 0.2, (rows, targets))
    frame = pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(Y).add_prefix("y"))
    frame["grade"] = np.where(latent[:, 0] > -0.8, "good", "poor")
    return frame.set_axis(pd.date_range("2024", periods=rows, freq="min", name="Time"))


def steps(rows: float, inputs: int, outputs: float, gaps: float = 0) -> pd.DataFrame:
    """Inputs `u0...` that step at random, and outputs `y0...` that lag behind them."""
    rows, outputs, random = round(rows), round(outputs), np.random.default_rng(0)
    gains = random.normal(size=(inputs, outputs))
    U = random.choice([-1.0, 1.0], (rows // 5, inputs)).repeat(5, axis=0)
    Y = lfilter([0, 0.2], [1, -0.8], U @ gains, axis=0) + random.normal(0, 0.1, (rows, outputs))
    Y[random.random(Y.shape) < gaps] = np.nan
    return pd.DataFrame(U).add_prefix("u").join(pd.DataFrame(Y).add_prefix("y")).rename_axis("t")


def batches(count: float, samples: int = 50, tags: int = 8) -> pd.DataFrame:
    """A row for each sample of each batch, with the batch's `yield`."""
    count, random = round(count), np.random.default_rng(0)
    shapes = np.sin(np.linspace(0, 3, samples)[:, None] * np.arange(1, tags + 1))
    vigour = random.normal(1, 0.1, count)
    X = vigour[:, None, None] * shapes + random.normal(0, 0.02, (count, samples, tags))
    rows = pd.MultiIndex.from_product([range(count), range(samples)], names=["batch", "sample"])
    frame = pd.DataFrame(X.reshape(-1, tags), rows).add_prefix("x")
    return frame.assign(**{"yield": vigour.repeat(samples)})


@dataclass(frozen=True)
class Case:
    """Commands that share a table. `{u}` and `{y}` stand for its columns that begin so."""

    shape: str
    table: Callable[[float], pd.DataFrame]
    commands: list[str]

    def prepare(self, size: float) -> list[list[str]]:
        frame = self.table(size)
        frame.round(4).to_csv("table.csv")
        names = {first: ",".join(frame.filter(regex=rf"^{first}\d")) for first in "uy"}
        return [shlex.split(command.format(**names)) for command in self.commands]


FIT = "table.csv --out model.json --report report.html"
CLASS = f"fit class {FIT} --label grade --good good"
SENSOR = f"fit sensor {FIT} --target {{y}}"
DYNAMICS = f"fit dynamics {FIT} --inputs {{u}} --outputs {{y}}"
SCORE = "score model.json table.csv"
ADAPT = "adapt model.json table.csv --report report.html"
COMPARE = "compare table.csv --report report.html"

CASES = [
    Case("2,000 rows of 20 tags, gaps", lambda n: lots(2000 * n, 20, gaps=0.01), [CLASS, SCORE, ADAPT, SENSOR, SCORE, ADAPT, f"fit faults {FIT}", SCORE]),
    Case("200 tags of 200 rows", lambda n: lots(200, 200 * n), [CLASS, SCORE, ADAPT, SENSOR, SCORE, ADAPT]),
    Case("30 tags of 2000 rows", lambda n: lots(2000, 30 * n), [f"fit faults {FIT}", SCORE]),
    Case("10 targets", lambda n: lots(500, 20, 10 * n), [SENSOR, SCORE, ADAPT]),
    Case("2,000 rows", lambda n: steps(2000 * n, 3, 3, 0.01), [DYNAMICS, SCORE, "replay table.csv --inputs {u} --outputs {y}"]),
    Case("10 outputs", lambda n: steps(1000, 4, 10 * n), [DYNAMICS, SCORE]),
    Case("100 batches", lambda n: batches(100 * n), [f"fit batches {FIT} --target yield", SCORE]),
    Case("2,000 pairs", lambda n: lots(2000 * n, 2), [f"fit line {FIT} --lab x0 --analyser x1", SCORE]),
    Case("300 rows", lambda n: lots(300 * n, 20), [f"{COMPARE} --target y0", f"{COMPARE} --label grade", COMPARE, "replay table.csv --label grade --good good"]),
]
