"""Users' tables

Speed: a table with a timestamp and 50 tags goes through `latentloop score`, from the file to the
written CSV, beside `pandas.read_csv` of the same file with no parsing of dates. Imports are outside
both timings. One lot in twenty is poor. The historian's export has semicolons, decimal commas,
day-first dates, a title, a row of units, and `Bad` or `I/O Timeout` in one cell in 10,000; pandas
is told its dialect and its states.

Reading and writing together take about twice pandas' time, and the rest is the model's. Both
models work through blocks of rows that fit the processor's cache. A fault model blames only the
rows that alarm. A class model repairs its defective rows together, solves a program only for those
that its box holds back, and words each, so its time grows with their number. The historian's export
takes longer in proportion: its day-first dates are parsed, which pandas is spared, and each gap
costs the fault model a Kalman step.

Quality: the pellet and distillation tables are saved in every combination of a separator and
decimal mark, an encoding, a line end, a layout and gzip, and compared cell by cell with pandas'
reading of the clean file.
"""

import gzip
import io
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import DATA, Figure, best_seconds
from latentloop.cli import app
from latentloop.files.tables import read_table

TAGS = [f"TI{100 + tag}" for tag in range(50)]
BLOCK_ROWS = 10_000
STATES = ["Bad", "I/O Timeout"]


def quality() -> Iterator[Figure]:
    for name in ("pellets.csv", "distillation_tower.csv"):
        clean = pd.read_csv(DATA / name, index_col=0)
        same = []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / name
            for content in _ways_of_saving(clean):
                path.write_bytes(content)
                frame = read_table(path).frame
                same.append(
                    list(frame.index.astype(str)) == list(clean.index)
                    and np.array_equal(frame.to_numpy(), clean.to_numpy())
                )
        title = f"{name}: ways of saving, of {len(same)}, that give the clean table"
        yield Figure(title, sum(same), goal="all", met=all(same))


def speed() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    latent = random.normal(size=(BLOCK_ROWS, 3))
    noise = random.normal(size=(BLOCK_ROWS, len(TAGS)))
    block = pd.DataFrame(100 + latent @ random.normal(0, 5, (3, len(TAGS))) + noise, columns=TAGS)
    block = block.round(4)
    graded = block.assign(grade=np.where(latent[:, 0] > -1.645, "good", "poor"))
    with tempfile.TemporaryDirectory() as folder:
        table, out, faults, grades = (Path(folder) / name for name in "abcd")
        graded[:600].to_csv(table, index=False)
        _run("fit", "faults", table, "--out", faults)
        _run("fit", "class", table, "--label", "grade", "--good", "good", "--out", grades)

        def scored(name: str, model: Path, theirs: float) -> Figure:
            ours = best_seconds(lambda: _run("score", model, table, "--out", out), repeats=1)
            return Figure(
                name, ours, "s", "pandas.read_csv", theirs, "at most 3x", ours <= 3 * theirs
            )

        _write(table, block, 1_000_000, ",", ".", "{0:%Y-%m-%d}", "")
        theirs = best_seconds(lambda: pd.read_csv(table), repeats=2)
        ours = best_seconds(lambda: read_table(table), repeats=1)
        yield Figure("Read 1,000,000 rows of 50 tags", ours, "s", "pandas.read_csv", theirs)
        yield scored("Score them with a fault model", faults, theirs)
        yield scored("Score and repair them with a class model", grades, theirs)

        states = random.choice(STATES, block.shape)
        faulty = block.astype(str).mask(random.random(block.shape) < 1e-4, states)
        _write(table, faulty, 200_000, ";", ",", "{0:%d/%m/%Y}", ";°C" * len(TAGS) + "\n")
        dialect = {"sep": ";", "decimal": ",", "skiprows": [0, 2], "na_values": STATES}
        theirs = best_seconds(lambda: pd.read_csv(table, **dialect), repeats=2)
        yield scored("Score a historian's 200,000 rows with a fault model", faults, theirs)


def _run(*arguments: object) -> None:
    with redirect_stderr(io.StringIO()):
        app([str(argument) for argument in arguments], standalone_mode=False)


def _write(
    path: Path, block: pd.DataFrame, rows: int, separator: str, decimal: str, day: str, units: str
) -> None:
    """One block of rows for each day, which is far quicker to write than distinct numbers."""
    lines = (
        block.to_csv(sep=separator, header=False, index=False).replace(".", decimal).splitlines()
    )
    clocks = pd.date_range("2024", periods=len(block), freq="8s").strftime("%H:%M:%S")
    lines = [f" {clock}{separator}{line}\n" for clock, line in zip(clocks, lines, strict=True)]
    with path.open("w", encoding="utf-8") as file:
        file.write("Unit 2\n" * bool(units) + separator.join(["Time", *TAGS]) + "\n" + units)
        for date in pd.date_range("2024", periods=rows // len(block)):
            file.write(day.format(date).join(["", *lines]))


def _ways_of_saving(clean: pd.DataFrame) -> Iterator[bytes]:
    dialects = [",.", ";.", ";,", "\t.", "\t,"]
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    for (separator, decimal), encoding, end in itertools.product(
        dialects, encodings, ["\n", "\r\n"]
    ):
        header, *rows = clean.to_csv(sep=separator, decimal=decimal).splitlines()
        units = "".join(separator + "°C" * (kind.kind == "f") for kind in clean.dtypes)
        dressed = ["Plant report", "", header.upper(), units, *rows[:5], "", *rows[5:], "End"]
        for lines in ([header, *rows], dressed):
            content = (end.join(lines) + end).encode(encoding)
            yield from (content, gzip.compress(content))
