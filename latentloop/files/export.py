"""CSV that is quick to write and safe to open in a spreadsheet."""

import io
import re
from pathlib import Path
from typing import TextIO

import msgspec
import numpy as np
import pandas as pd

from latentloop.atomic import atomic_write

_BLOCK_CELLS = 500_000
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Spreadsheets in other countries split at semicolons, which would start a new cell.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def write_table(frame: pd.DataFrame, target: str | Path | TextIO) -> None:
    """Write UTF-8 CSV to a stream or, atomically, to a path. A named index is the first column.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers keep every
    digit. `DataFrame.to_csv` would take longer than reading and scoring the table together.
    """
    if isinstance(target, str | Path):
        with atomic_write(target) as file:
            return write_table(frame, file)
    if isinstance(target, io.TextIOWrapper):
        target.reconfigure(encoding="utf-8")
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    # Times are spelled all at once, so that every block shows them to the same precision.
    columns = [_spell_times(c) if c.dtype.kind in "Mm" else c for _, c in frame.items()]
    target.write(",".join(_spell(str(name)) for name in frame.columns) + "\n")
    step = max(1, _BLOCK_CELLS // max(1, len(columns)))
    for start in range(0, len(frame), step):
        cells = [_spell_column(column, slice(start, start + step)) for column in columns]
        lines = map(",".join, zip(*cells, strict=True))
        target.write("\n".join(line or '""' for line in lines) + "\n")
    return target.flush()


def _spell_times(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        bare = column.dt.tz_convert(None).astype(str)
        spelled = bare + ("+00:00" if bare.str.len().max() > 10 else " 00:00:00+00:00")
    else:
        spelled = column.astype(str)
    return spelled.where(column.notna(), "").tolist()


def _spell_column(column: pd.Series | list[str], rows: slice) -> list[str]:
    if isinstance(column, list):
        return column[rows]
    column = column.iloc[rows]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        cells = msgspec.json.encode(column.tolist()).decode()[1:-1].replace("null", "").split(",")
        for at in np.flatnonzero(np.isinf(column)):
            cells[at] = str(column.iloc[at])
        return cells
    if not isinstance(column.dtype, pd.StringDtype) and column.dtype.kind == "O":
        # Mixed cells cannot be grouped by value: True equals 1, and lists have no hash.
        return [_spell(cell) for cell in column.astype(object).where(column.notna(), "").tolist()]
    codes, distinct = pd.factorize(column)
    return np.array([*map(_spell, distinct.tolist()), ""], dtype=object)[codes].tolist()


def _spell(cell: object) -> str:
    text = f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else str(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
