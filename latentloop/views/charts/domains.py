"""Two domains' scores, before and after a model is adapted."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from latentloop.models.plain import Array
from latentloop.views.charts.theme import BLUE, GREY, INK, evenly, figure
from latentloop.views.page import Section

MOST_REQUESTS = 10


def domain_scores(source: Array, target: Array, graded: Array, labels: pd.Index) -> go.Figure:
    """The first two scores of both domains, or the only one against the row's number."""
    single = source.shape[1] == 1
    chart = figure(*(("Row", "Score 1") if single else ("Score 1", "Score 2")), height=400)
    if single:
        source, target = (np.column_stack([np.arange(len(s)) + 1, s]) for s in (source, target))
    names = labels.astype(str).to_numpy()
    groups = [
        ("Old rows", source, np.full(len(source), ""), GREY, "circle-open"),
        ("New rows", target[~graded], names[~graded], BLUE, "circle"),
        ("New rows, graded", target[graded], names[graded], INK, "diamond"),
    ]
    for name, scores, text, colour, symbol in groups:
        if len(scores):
            shown = evenly(len(scores))
            chart.add_scatter(
                x=scores[shown, 0], y=scores[shown, 1], text=text[shown], name=name, mode="markers",
                marker={"color": colour, "symbol": symbol, "size": 7, "opacity": 0.8},
            )  # fmt: skip
    return chart


def domain_sections(
    findings: list[str],
    before: tuple[Array, Array],
    after: tuple[Array, Array],
    graded: Array,
    labels: pd.Index,
    requests: pd.DataFrame,
) -> list[Section]:
    """An adaptation's report. `before` and `after` are the source's and the target's scores."""
    old = "The old model's scores. Its limits and predictions hold only among the old rows."
    new = (
        "The adapted model's scores, with each domain about its own centre. The distance is "
        "Bhattacharyya's over all components: 0 for clouds that match, above 1 for clouds that "
        "overlap little. Overlap shows that the measurements agree; only grades show that the "
        "quality does."
    )
    sections = [
        Section("Evidence", findings),
        Section("Before", [old, domain_scores(*before, graded, labels)]),
        Section("After", [new, domain_scores(*after, graded, labels)]),
    ]
    if len(requests):
        why = "A lab result for these rows would tell the model most."
        sections.append(Section("Rows to grade next", [why, requests.head(MOST_REQUESTS)]))
    return sections
