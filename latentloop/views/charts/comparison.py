"""The report of `compare`: a ranking of methods, and views of the table."""

from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from latentloop.models.calibration.projections import Projections
from latentloop.models.plain import Array
from latentloop.views.charts.sensors import parity
from latentloop.views.charts.theme import BLUE, GREY, INK, LIGHT, dots, figure, line
from latentloop.views.page import Section
from latentloop.views.parts import Bar, Bars

SYMBOLS = ["circle", "diamond-open", "triangle-up", "square-open", "cross", "circle-open", "star"]
MOST_ARROWS = 8


def ranking_sections(
    scores: pd.DataFrame, truth: pd.DataFrame, best: pd.DataFrame
) -> list[Section]:
    """`scores` is ranked by its first column. `best` has the first method's held-out answers."""
    regression, values = scores.columns[0] == "r2", scores.iloc[:, 0]
    measure = "r²" if regression else "Balanced accuracy"
    bars = [
        Bar(str(name), float(np.nan_to_num(np.clip(value, 0, 1))), f"{value:.3g}", at > 0)
        for at, (name, value) in enumerate(values.items())
    ]
    chart = Bars(f"{measure} on held-out rows", bars)
    note = "Every method is tuned afresh inside each fold. Small differences may be chance."
    if regression:
        details = [parity(truth[name], best[name], name) for name in truth.columns]
    else:
        note += " Only PLS-CM may answer unknown, which counts against it here."
        counts = pd.crosstab(truth.iloc[:, 0].to_numpy(), best.iloc[:, 0].to_numpy())
        details = [counts.add_prefix("called ").rename_axis("true class")]
    return [
        Section("Ranking", [note, chart, scores]),
        Section(f"Held-out answers of {scores.index[0]}", details),
    ]


def projection_sections(
    views: Projections, X: pd.DataFrame, classes: pd.Series | None
) -> list[Section]:
    groups = pd.Series([f"group {number}" for number in views.groups], X.index)
    marks = groups if classes is None else classes.fillna("(no class)")
    axes = [f"PC{number} ({share:.0%})" for number, share in enumerate(views.explained, 1)]
    grouping = (
        f"k-means finds {views.groups.max()} groups with a silhouette of {views.silhouette:z.2f}. "
        "Above 0.5 they are distinct; below 0.25 they are slices of one cloud."
    )
    sizes = groups.value_counts().rename("rows").to_frame()
    if classes is not None:
        sizes = pd.crosstab(groups.to_numpy(), marks.to_numpy())
    pursuit = "The two least normal directions, along which clusters and outliers show."
    return [
        Section("PCA scores", [_scatter(views.scores, marks, axes)]),
        Section("PCA loadings", [_loadings(views.loadings, X.columns)]),
        Section("Biplot", [_biplot(views, X, axes)]),
        Section(
            "Groups", [grouping, _scatter(views.scores, groups, axes), sizes.rename_axis("group")]
        ),
        Section("Projection pursuit", [pursuit, _scatter(views.pursuit, marks, ["PP1", "PP2"])]),
    ]


def _scatter(places: Array, marks: pd.Series, axes: list[str]) -> go.Figure:
    chart, points = figure(axes[0], axes[1], height=420), pd.DataFrame(places, marks.index)
    styles = zip(cycle([BLUE, INK, GREY]), cycle(SYMBOLS))
    for (name, own), (colour, symbol) in zip(
        points.groupby(marks.to_numpy()), styles, strict=False
    ):
        chart.add_trace(dots(own[0], own[1], str(name), colour, symbol=symbol, size=7))
    return chart


def _loadings(loadings: Array, names: pd.Index) -> go.Figure:
    chart = figure("", "Loading")
    for number, colour in enumerate([BLUE, LIGHT]):
        trace = {"x": list(names), "y": loadings[:, number], "name": f"PC{number + 1}"}
        chart.add_bar(**trace, marker={"color": colour, "line_width": 0})
    return chart.update_xaxes(type="category")


def _biplot(views: Projections, X: pd.DataFrame, axes: list[str]) -> go.Figure:
    """The rows, with the longest loadings stretched to reach as far."""
    chart, points = figure(axes[0], axes[1], height=480), pd.DataFrame(views.scores, X.index)
    chart.add_trace(dots(points[0], points[1], "rows", LIGHT))
    lengths = np.hypot(*views.loadings.T)
    reach = np.quantile(np.hypot(*views.scores.T), 0.95) / lengths.max()
    for number, column in enumerate(np.argsort(-lengths)[:MOST_ARROWS], 1):
        x, y = views.loadings[column] * reach
        chart.add_trace(line([0, x], [0, y], f"{number}: {X.columns[column]}"))
        side = "left" if x > 0 else "right"
        chart.add_annotation(x=x, y=y, text=str(number), showarrow=False, xanchor=side)
    return chart
