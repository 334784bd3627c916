"""Which column labels the rows: timestamps, else elapsed time or lot names, else row numbers."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from latentloop.files.names import is_identifier, listing, name_key
from latentloop.files.timestamps import (
    is_clock,
    is_time,
    is_time_name,
    times_from_numbers,
    times_from_text,
)


def index_by_time(
    frame: pd.DataFrame, day_first: bool | None, notes: list[str]
) -> pd.DataFrame | None:
    """The frame with its timestamps as the index, if it has any. Its text is still raw."""
    found = _find_times(frame, day_first, notes)
    if found is None:
        return None
    times, names = found
    if times.hasnans:
        cells, timeless = frame[names[0]], np.asarray(times.isna())
        measured = frame.drop(columns=names).select_dtypes("number").notna().any(axis="columns")
        if (faulty := frame.index[timeless & (measured | bool(timeless.all()))]).size:
            cell = "an empty cell" if pd.isna(cells[faulty[0]]) else repr(cells[faulty[0]])
            fault = f"row {faulty[0]} has {cell} in {names[0]!r}, which is not a date and time"
            if not any(map(is_identifier, frame.columns)):
                raise ValueError(fault)
            notes.append(f"Kept the file's order, because {fault}.")
            return None
        said = listing(cells[timeless].astype(object).fillna(""), 3)
        notes.append(f"Left out rows with no time and no numbers: {said}.")
        frame, times = frame[~timeless], times[~timeless]
    return frame.drop(columns=names).set_axis(times.rename(names[0]))


def find_elapsed_time(frame: pd.DataFrame) -> str | None:
    """A column that counts time. A lot's reaction `time` does not: it is a measurement."""
    for name in frame.select_dtypes("number").columns:
        if is_time_name(name) or name_key(name) in ("t", "index"):
            steps = np.diff(np.sort(frame[name]))
            even = len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3)
            rising = frame[name].is_monotonic_increasing and frame[name].nunique() > len(frame) / 2
            # `T` is as often a temperature, and an `index` a measured one.
            if even or (rising and len(frame) > 5 and (is_time_name(name) or name == "t")):
                return str(name)
    return None


def find_lot_names(frame: pd.DataFrame) -> str | None:
    """A column named like `Lot` or `Sample ID`, or else the first of text that never repeats."""
    text = text_columns(frame)
    for name in filter(is_identifier, frame.columns):
        distinct = frame[name].nunique()
        if distinct == len(frame) or (name in text and distinct > len(frame) / 2):
            return str(name)
    # In a few rows, grades and remarks do not repeat either.
    candidates = text if len(frame) > 5 else [name for name in frame.columns[:1] if name in text]
    return next((str(name) for name in candidates if frame[name].nunique() == len(frame)), None)


def text_columns(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name, kind in frame.dtypes.items() if kind.kind == "O"]


def holds_times(column: pd.Series) -> bool:
    """Whether a column of text begins mostly with dates."""
    return _mostly(column, is_time)


def _find_times(
    frame: pd.DataFrame, day_first: bool | None, notes: list[str]
) -> tuple[pd.DatetimeIndex, list[str]] | None:
    text = text_columns(frame)
    for name in dict.fromkeys([*filter(is_time_name, frame.columns), *text]):
        column = frame[name]
        if holds_times(column):
            clock = next((other for other in text if _mostly(frame[other], is_clock)), None)
            if clock is None or not is_time_name(str(clock)) or ":" in column.dropna().iloc[0]:
                return times_from_text(column, day_first), [name]
            joined = (column.str.strip() + " " + frame[clock].str.strip()).rename(name)
            return times_from_text(joined, day_first), [name, str(clock)]
        if column.dtype.kind == "f" and is_time_name(name):
            times = times_from_numbers(column, notes)
            if times is not None:
                return times, [name]
    if unread := list(filter(is_time_name, frame.select_dtypes(exclude="number").columns)):
        notes.append(f"Found no dates in {listing(unread)}, and kept the file's order.")
    return None


def _mostly(column: pd.Series, test: Callable[[str], bool]) -> bool:
    if column.dtype.kind != "O":
        return False
    cells = column.head(50).dropna().tolist()
    return 2 * sum(isinstance(cell, str) and test(cell.strip()) for cell in cells) > len(cells)
