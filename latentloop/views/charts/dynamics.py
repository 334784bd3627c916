"""Step responses, and a model's free run beside the measurements."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from latentloop.models.dynamics.model import DynamicModel
from latentloop.views.charts.theme import GREY, LIGHT, figure, line
from latentloop.views.page import Section

MOST_PANELS_ACROSS = 4
LONGEST_STEP = 3000


def step_chart(
    model: DynamicModel,
    sample_time: float,
    inputs: Sequence[str],
    outputs: Sequence[str],
    across: slice,
) -> go.Figure:
    """A panel for each output and each input in `across`, ending in the gain's 95% interval."""
    steps = model.step_response(LONGEST_STEP)
    unsettled = np.abs(steps - model.gain) > 0.02 * np.abs(steps).max(axis=0)
    length = int(1.2 * np.flatnonzero(unsettled.any(axis=(1, 2))).max(initial=8)) + 2
    times = sample_time * np.arange(len(steps))[:length]
    shown = range(len(inputs))[across]
    chart = make_subplots(len(outputs), len(shown), True, column_titles=list(inputs[across]))
    for i, output in enumerate(outputs):
        chart.update_yaxes(title_text=output, row=i + 1, col=1)
        for column, j in enumerate(shown, 1):
            chart.add_trace(line(times, steps[:length, i, j], inputs[j]), i + 1, column)
            bar = {"array": [1.96 * model.gain_sd[i, j]], "color": GREY}
            gain = {"x": times[-1:], "y": [model.gain[i, j]], "error_y": bar, "marker_color": GREY}
            chart.add_scatter(**gain, name="Gain", row=i + 1, col=column)
    chart.update_annotations(font_size=13)
    return chart.update_layout(height=80 + 150 * len(outputs), showlegend=False)


def free_run_chart(measured: pd.Series, predicted: pd.Series) -> go.Figure:
    chart = figure(str(measured.index.name), str(measured.name), 260)
    chart.add_trace(line(measured.index, measured, "Measured", LIGHT))
    return chart.add_trace(line(predicted.index, predicted, "Model, running free"))


def dynamics_sections(
    model: DynamicModel,
    inputs: Sequence[str],
    summary: pd.DataFrame,
    measured: pd.DataFrame,
    predicted: pd.DataFrame,
    time_unit: str | None,
) -> list[Section]:
    """The report of one identification."""
    outputs = list(measured.columns)
    fits = (
        "Both fits are on held-out rows. Judge the model by the free run, which uses the inputs "
        "alone; one step ahead even a poor model can score well. Gains have 95% intervals."
    )
    groups = [slice(j, j + MOST_PANELS_ACROSS) for j in range(0, len(inputs), MOST_PANELS_ACROSS)]
    sample_time = model.sample_time
    if time_unit == "s" and sample_time >= 10:
        seconds, time_unit = (3600, "h") if sample_time >= 600 else (60, "min")
        sample_time /= seconds
    axis = f"Time is in {time_unit}." if time_unit else f"A sample lasts {model.sample_time:g}."
    steps = [step_chart(model, sample_time, inputs, outputs, group) for group in groups]
    runs = [free_run_chart(measured[name], predicted[name]) for name in outputs]
    return [
        Section("Fit and gains", [fits, summary]),
        Section("Step responses", [f"Each input rises by one unit at time 0. {axis}", *steps]),
        Section("Free run on the fitted rows", runs),
    ]
