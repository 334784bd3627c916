"""Users' tables: one reader for every command, and CSV that is safe to open in a spreadsheet.

table = read_table("lots.csv")
grades = table.column("outcome")                 # a Series; text or numbers
good = table.value("outcome", "adequate")        # 'Adequate', as the column spells it
X = table.numbers(exclude=["outcome"])           # a DataFrame of floats, NaN where missing
write_table(X, sys.stdout)
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from latentloop.atomic import atomic_write
from latentloop.files.names import listing, match_names
from latentloop.files.options import TableOptions

__all__ = ["Table", "TableOptions", "read_table", "write_table"]


@dataclass(frozen=True)
class Table:
    """A table as read. `frame.index` holds the row labels: timestamps (a `DatetimeIndex`, in
    order), else lot names, else row numbers from 1, named `row`. Other columns hold floats or text.
    """

    frame: pd.DataFrame
    source: str = "the table"
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def times(self) -> pd.DatetimeIndex | None:
        """The rows' timestamps, if they have any."""
        return self.frame.index if isinstance(self.frame.index, pd.DatetimeIndex) else None

    def names(self, wanted: Iterable[str]) -> list[str]:
        """Column names as the file spells them, whatever their letter case and spacing."""
        present = list(self.frame.columns)
        if not isinstance(self.frame.index, pd.RangeIndex):
            present.insert(0, str(self.frame.index.name))
        return match_names(wanted, present, "column", self.source)

    def column(self, name: str) -> pd.Series:
        """One column, which may be the one that labels the rows."""
        [name] = self.names([name])
        return self.frame[name] if name in self.frame else self.frame.index.to_series()

    def numbers(
        self, names: Iterable[str] | None = None, exclude: Iterable[str] = ()
    ) -> pd.DataFrame:
        """The named columns, in that order and spelling, or else every column of numbers."""
        excluded = set(self.names(exclude))
        if names is None:
            names = self.frame.select_dtypes("number").columns
        names = list(names)
        pairs = [
            pair for pair in zip(names, self.names(names), strict=True) if pair[1] not in excluded
        ]
        if not pairs:
            raise ValueError(f"{self.source} has no column of numbers to use")
        numeric = set(self.frame.select_dtypes("number").columns)
        if text := [found for _, found in pairs if found not in numeric]:
            raise ValueError(f"{listing(text)} in {self.source} must hold numbers")
        chosen = self.frame[[found for _, found in pairs]].astype(float)
        return chosen.set_axis([asked for asked, _ in pairs], axis="columns")

    def value(self, column: str, typed: str) -> Any:
        """The value in a column that a user means by `typed`: 'Adequate' for `adequate`."""
        values = {
            f"{value:.15g}" if isinstance(value, float) else str(value): value
            for value in self.column(column).dropna().unique().tolist()
        }
        [found] = match_names([typed], list(values), "value", f"column {column!r}")
        return values[found]

    def units_of(self, names: Iterable[str]) -> dict[str, str]:
        """The units of those named columns that state one."""
        names = list(names)
        pairs = zip(names, self.names(names), strict=True)
        return {asked: self.units[found] for asked, found in pairs if found in self.units}


def read_table(
    path: str | Path,
    options: TableOptions | None = None,
    tell: Callable[[str], None] | None = None,
) -> Table:
    """Read a table. `tell` is called with each note on what was read and what was left out."""
    frame = pd.read_csv(path)
    first = frame.columns[0]
    if pd.api.types.is_string_dtype(frame[first]) and frame[first].is_unique:
        frame = frame.set_index(first)
        times = pd.to_datetime(frame.index, format="ISO8601", errors="coerce")
        frame.index = frame.index if times.hasnans else times
    else:
        frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("number").columns, float))
    table = Table(frame, Path(path).name, notes=[f"Read {len(frame):,} rows from {path}."])
    for note in table.notes if tell else ():
        tell(note)
    return table


def write_table(frame: pd.DataFrame, target: str | Path | TextIO) -> None:
    """Write CSV to a stream or, atomically, to a path. A named index is the first column."""
    if isinstance(target, str | Path):
        with atomic_write(target) as file:
            return write_table(frame, file)
    frame = frame.reset_index() if any(frame.index.names) else frame
    frame.map(_as_text).rename(columns=_as_text).to_csv(target, index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
