"""What a report's sections are made of. Whatever holds a user's words wraps to the page's width."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go

MOST_TABLE_ROWS = 500
_NUMBER = re.compile(r"[-+−]?([\d.,]{1,15}(e[-+]\d+)?%?|inf)|–|never")
# A Plotly figure as plain `data` and `layout`, which is many times quicker to build.
Plain: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Panels:
    """Charts with one legend and one x axis: strips one above the other, or else a `grid`."""

    charts: Sequence["go.Figure | Plain"]
    grid: bool = False


@dataclass(frozen=True)
class Bar:
    """`share` is of the full width, and `text` is the value as it should read."""

    label: str
    share: float
    text: str
    muted: bool = False


@dataclass(frozen=True)
class Bars:
    title: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class ShellCommand:
    """A line to paste into a shell."""

    line: str


Part: TypeAlias = "str | pd.DataFrame | go.Figure | Plain | Panels | Bars | ShellCommand"


def table(frame: pd.DataFrame) -> dict[str, Any]:
    """The headings and cells as text. A named index is the first column."""
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    shown = frame.head(MOST_TABLE_ROWS).itertuples(index=False)
    rows = [[cell(value) for value in row] for row in shown]
    return {
        "names": list(frame.columns),
        "numeric": [all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True)],
        "rows": rows,
        "length": len(frame),
    }


def cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:z.4g}"
    return str(value)


def counted(count: float, noun: str) -> str:
    """Such as `1 batch` and `1,200 batches`."""
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,.0f} {noun}{ending}"
