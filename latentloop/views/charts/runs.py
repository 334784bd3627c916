"""Charts of a finished run, from its tables. Traces are thinned in a way that keeps every spike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from latentloop.bus.messages import Actuator, Measurement
from latentloop.views.charts.theme import (
    BLUE,
    GREY,
    INK,
    LIGHT,
    add_limit,
    alarm_marks,
    decimate,
    figure,
    labelled,
    line,
)

MOST_TRENDS = 12
TREND_POINTS = 2000
MOST_MARKERS = 400
MOST_MOMENTS = 6
_PENS = {
    "y": ("Measured", LIGHT, "solid"),
    "true": ("True", INK, "solid"),
    "estimate": ("Soft sensor", GREY, "dot"),
    "setpoint": ("Setpoint", BLUE, "dash"),
    "u": ("Applied", GREY, "solid"),
}


def trends(
    samples: pd.DataFrame,
    tags: Sequence[Actuator | Measurement],
    time_unit: str,
    moments: Mapping[float, str],
) -> go.Figure:
    """A strip for each tag, on one time axis. `moments` are marked across all of them."""
    height = 130 + 125 * len(tags)
    titles = [labelled(tag.name, tag.unit) for tag in tags]
    chart = make_subplots(
        len(tags), 1, shared_xaxes=True, vertical_spacing=34 / height, subplot_titles=titles,
        figure=figure(height=height),
    )  # fmt: skip
    chart.update_annotations(x=0, xanchor="left", font_size=13)
    named: set[str] = set()

    def add(trace: go.Scatter, row: int) -> None:
        trace.update(legendgroup=trace.name, showlegend=trace.name not in named)
        named.add(trace.name)
        chart.add_trace(trace, row, 1)

    time = samples["time"].to_numpy()
    for row, tag in enumerate(tags, 1):
        for prefix in ["u"] if isinstance(tag, Actuator) else ["y", "true", "estimate", "setpoint"]:
            values = samples.get(f"{prefix}_{tag.name}")
            if values is not None and values.notna().any():
                trace = line(*decimate(time, values, TREND_POINTS), *_PENS[prefix])
                shape = {"u": "vh", "setpoint": "hv"}.get(prefix, "linear")
                add(trace.update(line_shape=shape, line_width=2 if shape == "hv" else 1), row)
        for limit in (tag.low, tag.high):
            if limit is not None:
                add(line(time[[0, -1]], [limit, limit], "Limit", GREY, "dot"), row)
    chart.update_xaxes(title_text=labelled("Time", time_unit), row=len(tags), col=1)
    chart.update_layout(legend_y=1 + 40 / (height - 130), margin_t=70)
    return _marked(chart.update_yaxes(nticks=7), moments, above=20)


def health(samples: pd.DataFrame, time_unit: str, moments: Mapping[float, str]) -> go.Figure:
    time, index = samples["time"], samples["health_index"]
    chart = figure(labelled("Time", time_unit), "Health index", 300)
    chart.add_trace(line(time, index, "Index", GREY).update(line_width=1))
    chart.add_trace(line(time.iloc[[0, -1]], [1, 1], "Alarm limit", INK, "dot"))
    raised = (samples["alarm"] == 1) & (samples["alarm"].shift() != 1)
    chart.add_trace(alarm_marks(time[raised], index[raised], "Alarm raised"))
    if index.max() > 20:
        chart.update_yaxes(type="log", range=[-2, np.log10(2 * index.max())], dtick=1)
    return _marked(chart.update_layout(legend_y=1.12), moments)


def off_spec_bars(corrected: float, uncorrected: float) -> go.Figure:
    rates = [uncorrected, corrected]
    chart = figure("Scored batches that were off spec", height=150)
    chart.add_bar(
        x=rates,
        y=["Uncorrected ", "Corrected "],
        text=[f"{rate:.1%}" for rate in rates],
        orientation="h",
        marker_color=[LIGHT, BLUE],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    chart.update_xaxes(range=[0, 1], tickformat=".0%").update_yaxes(autorange="reversed")
    return chart.update_layout(margin={"t": 8, "r": 56})


def quality(
    batches: pd.DataFrame,
    name: str,
    title: str,
    bounds: Sequence[float],
    time_unit: str,
    moments: Mapping[float, str],
) -> go.Figure:
    """One true quality of each batch against its spec, with and without correction."""
    time, true = batches["time"], batches[f"true_{name}"]
    low, high = bounds
    few: dict[str, Any] = {"mode": "lines+markers"} if len(batches) <= MOST_MARKERS else {}
    chart = figure(labelled("Time", time_unit), title)
    if not true.equals(uncorrected := batches[f"uncorrected_{name}"]):
        twin = line(time, uncorrected, "Uncorrected", GREY, "dot")
        chart.add_trace(twin.update(marker_symbol="circle-open", **few))
    chart.add_trace(line(time, true, "This run").update(marker_size=5, **few))
    outside = ~true.between(low, high)
    chart.add_trace(alarm_marks(time[outside], true[outside], "Off spec"))
    for word, bound in (("at least", low), ("at most", high)):
        if np.isfinite(bound):
            add_limit(chart, bound, f"Spec: {word} {bound:g}")
    chart.update_shapes(label_font_color=INK, line_color=INK)
    return _marked(chart.update_layout(legend_y=1.1), moments)


def _marked(chart: go.Figure, moments: Mapping[float, str], above: int = 0) -> go.Figure:
    start = min((trace.x[0] for trace in chart.data if len(trace.x)), default=0)
    end = max((trace.x[-1] for trace in chart.data if len(trace.x)), default=0)
    for time, label in [pair for pair in moments.items() if start <= pair[0] <= end][:MOST_MOMENTS]:
        where = {"x0": time, "x1": time, "y0": 0, "y1": 1, "yref": "paper"}
        chart.add_shape(type="line", line={"color": GREY, "width": 1, "dash": "dashdot"}, **where)
        chart.add_annotation(
            x=time, y=1, yref="paper", yanchor="bottom", yshift=above, text=label, showarrow=False
        )
    return chart
