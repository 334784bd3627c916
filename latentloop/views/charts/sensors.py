"""The report on a soft sensor: how well it predicts, and what it rests on."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from latentloop.models.sensors.model import SensorModel
from latentloop.views.charts.theme import (
    BLUE,
    GREY,
    GRID,
    INK,
    LIGHT,
    dots,
    figure,
    labelled,
    line,
)
from latentloop.views.page import Section


def sensor_sections(
    model: SensorModel,
    terms: pd.DataFrame,
    held_out: pd.DataFrame,
    frequency: pd.DataFrame | None,
    units: Mapping[str, str],
) -> list[Section]:
    sections = []
    for number, target in enumerate(model.targets):
        label = labelled(target, units.get(target))
        lab, predicted = held_out["lab"][target], held_out["predicted"][target]
        own = terms[terms["target"] == target].drop(columns="target")
        accuracy = (
            "Each prediction comes from a fit, and any search, that did not see its row: r² is "
            f"{model.r2[number]:z.3f} and the RMSE {model.rmse[number]:.4g}. Near the "
            f"centre of the data, a {model.confidence:.0%} prediction interval is "
            f"±{model.quantile * model.error_sd[number]:.3g}."
        )
        meaning = (
            f"{target} = {model.pls.intercept[number]:.6g} + the sum of coefficient × tag, in the "
            f"table's units{' after each row is centred and scaled' if model.snv else ''}. A "
            "standardised coefficient is in standard deviations. VIP above 1 marks a term of more "
            "than average importance."
        )
        ranked = own.sort_values("vip", ascending=False, kind="stable")
        sections += [
            Section(
                f"Predictions of {target}",
                [accuracy, _trend(lab, predicted, label), parity(lab, predicted, label)],
            ),
            Section(
                f"Coefficients for {target}",
                [
                    meaning,
                    _coefficients(own),
                    ranked if model.max_delay else ranked.drop(columns="delay"),
                ],
            ),
        ]
    if frequency is not None:
        sections.append(_choices(model, frequency))
    return sections


def parity(lab: pd.Series, predicted: pd.Series, label: str) -> go.Figure:
    chart = figure(f"Measured {label}", f"Predicted {label}", height=400)
    ends = [lab.min(), lab.max()]
    chart.add_trace(line(ends, ends, "Perfect", GREY, "dash"))
    chart.add_trace(dots(lab, predicted, "Held-out rows"))
    return chart


def _trend(lab: pd.Series, predicted: pd.Series, label: str) -> go.Figure:
    named = pd.api.types.is_string_dtype(lab.index)
    along = np.arange(1, len(lab) + 1) if named else lab.index
    chart = figure("row" if named else str(lab.index.name or ""), label)
    chart.add_traces([line(along, lab, "Lab", LIGHT), line(along, predicted, "Sensor")])
    return chart


def _names(tags: "pd.Series[str]", delays: "pd.Series[int]") -> list[str]:
    if not delays.any():
        return list(tags)
    return [f"{tag}[−{delay}]" for tag, delay in zip(tags, delays, strict=True)]


def _coefficients(terms: pd.DataFrame) -> go.Figure:
    chart = figure("", "Standardised coefficient")
    names = _names(terms["tag"], terms["delay"])
    colours = np.where(terms["standardised"] > 0, BLUE, GREY).tolist()
    chart.add_bar(x=names, y=terms["standardised"], marker={"color": colours, "line_width": 0})
    chart.update_xaxes(type="category")
    return chart.update_yaxes(zeroline=True, zerolinecolor=INK, zerolinewidth=1)


def _choices(model: SensorModel, frequency: pd.DataFrame) -> Section:
    note = (
        "The share of restarts that chose each candidate. One that is seldom chosen has stand-ins "
        "or was chosen by chance, so read little into its coefficient."
    )
    if frequency.shape[1] == 1:
        chart = figure("", "Share of restarts")
        chart.add_bar(x=list(frequency.index), y=frequency[0], marker={"line_width": 0})
        chart.update_xaxes(type="category")
        return Section("How often each tag was chosen", [note, chart])
    chart = figure("Delay (rows)", "", height=min(160 + 24 * len(frequency), 900))
    shades = {"zmin": 0, "zmax": 1, "colorscale": [[0, GRID], [1, BLUE]], "ygap": 2}
    chart.add_heatmap(z=frequency.to_numpy(), y=list(frequency.index), **shades)
    chart.update_yaxes(type="category", autorange="reversed")
    windows = pd.DataFrame(model.windows, columns=["tag", "from delay", "to delay"])
    return Section("Delay windows", [windows, note, chart])
