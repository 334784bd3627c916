"""A report as one HTML file that opens offline.

    write_report("report.html", "Class model", "It tells 23 of 24 lots apart.", [
        Section("Responses", ["A sentence.", figure, frame]),
    ])

All text stays text, in figures too: pass users' names as they are, and use no markup of your
own. A newline in a figure's text breaks the line. The one exception is `hovertemplate`, which is
markup, so bring users' text into it only by reference (`%{text}`, `%{fullData.name}`).
"""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from latentloop.atomic import atomic_write
from latentloop.views.charts.theme import TEMPLATE

MOST_TABLE_ROWS = 500


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs (`str`), tables (`DataFrame`; a named index shows) and figures."""

    heading: str
    parts: Sequence[str | pd.DataFrame | go.Figure]


def render_report(title: str, lead: str, sections: Iterable[Section]) -> str:
    """The page's HTML. `lead` is the finding, in a sentence or two."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("latentloop.views"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = [(section.heading, [_part(part) for part in section.parts]) for section in sections]
    has_figures = any("figure" in part for _, parts in shown for part in parts)
    return templates.get_template("page.html").render(
        title=title, lead=lead, sections=shown, plotly=get_plotlyjs() if has_figures else ""
    )


def write_report(path: str | Path, title: str, lead: str, sections: Iterable[Section]) -> None:
    """Write the page atomically."""
    page = render_report(title, lead, sections)
    with atomic_write(path) as file:
        file.write(page)


def _part(part: str | pd.DataFrame | go.Figure) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    if isinstance(part, pd.DataFrame):
        return {"table": _table(part)}
    plain = _escaped(part.to_plotly_json())
    plain["layout"]["template"] = TEMPLATE
    plain["layout"].pop("width", None)
    return {"figure": to_json_plotly(plain), "height": plain["layout"].setdefault("height", 340)}


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    rows = frame.head(MOST_TABLE_ROWS).itertuples(index=False)
    return {
        "names": list(frame.columns),
        "numeric": [kind.kind in "iuf" for kind in frame.dtypes],
        "rows": [[_cell(value) for value in row] for row in rows],
        "length": len(frame),
    }


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    return str(value)


def _escaped(value: Any) -> Any:
    """Plotly renders tags in labels, so they are written as entities, which it shows as text."""
    if isinstance(value, str):
        return html.escape(value, quote=False).replace("\n", "<br>")
    if isinstance(value, dict):
        return {key: v if key == "hovertemplate" else _escaped(v) for key, v in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return _escaped(value.tolist())
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    return value
