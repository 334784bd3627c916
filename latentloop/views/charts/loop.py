"""Charts of a loop's models, for the live page and the report alike.

Each is a Plotly figure's `data` and `layout`, with a `caption`. They are plain data, because
`go.Figure` checks every property, which is too slow to do for each batch beside a running loop.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latentloop.bus.messages import Model, Setpoint, Unit
from latentloop.bus.tags import to_array
from latentloop.models.classes.model import ClassModel
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array, from_plain
from latentloop.views.charts.theme import ALARM, BLUE, GREY, INK, LIGHT, WARNING, labelled

Plain = dict[str, Any]

MOST_INPUTS, MOST_OUTPUTS = 6, 8
MOST_PAIRS = 5000
RESPONSE_POINTS = 120
SETTLED = 0.03
VERDICT_MARKS = {
    "unjudged": ("Training", {"color": LIGHT, "symbol": "circle-open", "size": 6}),
    "good": ("Good", {"color": GREY, "symbol": "circle", "size": 6}),
    "defective": ("Defective", {"color": ALARM, "symbol": "x", "size": 8}),
    "elsewhere": ("Fails another limit", {"color": LIGHT, "symbol": "x", "size": 7}),
    "unknown": ("Unknown", {"color": WARNING, "symbol": "diamond-open", "size": 9}),
}


def latent_map(
    unit: Unit,
    message: Model,
    limit: str,
    batches: Sequence[tuple[str, str, Any]],
    setpoint: Setpoint | None,
) -> Plain | None:
    """Batches (name, verdict, features) in the plane of `limit`'s model, with a setpoint's repair.

    The scores are scaled to unit variance and turned so that the first axis crosses the boundary.
    So the boundary is exact however many components there are, and the T² limit is a circle.
    """
    if limit not in message.classes:
        return None
    models = {name: from_plain(plain, ClassModel) for name, plain in message.classes.items()}
    model, names = models[limit], unit.feature_names
    X = np.reshape([x for *_, x in batches], (-1, len(names)))
    points = _place(model, X) if len(X) else np.empty((0, 2))
    verdicts = np.array([verdict for _, verdict, _ in batches], dtype=object)
    fails = np.any([each.response(X) < each.threshold for each in models.values()], axis=0)
    verdicts[(verdicts == "defective") & (points[:, 0] >= 0) & fails] = "elsewhere"
    traces = _frontiers(model, points)
    for verdict, (name, marker) in VERDICT_MARKS.items():
        if len(rows := np.flatnonzero(verdicts == verdict)):
            text = [f"Batch {batches[row][0]}" for row in rows.tolist()]
            traces.append(_marks(points[rows], name, marker, text=text, hoverinfo="text+name"))
    if len(points):
        ring = {"color": INK, "symbol": "circle-open", "size": 16}
        traces.append(_marks(points[-1:], "Latest", ring, showlegend=False))
    if setpoint is not None and setpoint.x:
        repaired = to_array(setpoint.x, names)
        path = _place(model, np.array([repaired - to_array(setpoint.change, names), repaired]))
        arrow = {"color": BLUE, "symbol": "arrow", "angleref": "previous", "size": [0, 14]}
        traces.append(_line(path, "Repair", BLUE, width=2.5, mode="lines+markers", marker=arrow))
    across = "SPE / limit" if model.pls.n_components == 1 else "Along the boundary (sd)"
    layout = {
        "xaxis": {
            "title": {"text": f"← fails {limit} · passes → (sd)"},
            "autorangeoptions": {"include": [-1, 1]},  # or the boundary may hide in the axis
        },
        "yaxis": {"title": {"text": across}},
    }
    caption = "The line is the boundary, the dashes are the model's T² limit, and the ring is the "
    return {"data": traces, "layout": layout, "caption": caption + "latest batch."}


def _normal(model: ClassModel) -> Array:
    return model.pls.y_loadings[0] * np.sqrt(model.pls.score_variances)


def _place(model: ClassModel, X: Array) -> Array:
    found, normal = model.pls.diagnose(X), _normal(model)
    length = np.linalg.norm(normal)
    beyond = (model.response(X) - model.threshold) / length
    if len(normal) == 1:
        return np.column_stack([beyond, found.spe / model.spe_limit])
    # Of the directions along the boundary, the one in which the features vary most.
    spread = np.sqrt(model.pls.score_variances)
    along = np.eye(len(normal)) - np.outer(normal, normal) / length**2
    features, _, directions = np.linalg.svd(model.pls.loadings * spread @ along, False)
    direction = directions[0] * np.sign(features[np.abs(features[:, 0]).argmax(), 0])
    return np.column_stack([beyond, found.scores / spread @ direction])


def _frontiers(model: ClassModel, points: Array) -> list[Plain]:
    radius, centre = np.sqrt(model.t2_limit), -model.threshold / np.linalg.norm(_normal(model))
    if model.pls.n_components == 1:
        box = np.column_stack([centre + radius * np.array([-1, -1, 1, 1]), [0, 1, 1, 0]])
    else:
        turn = np.linspace(0, 2 * np.pi, 49)
        box = np.column_stack([centre + radius * np.cos(turn), radius * np.sin(turn)])
    heights = np.concatenate([box[:, 1], points[:, 1]])
    boundary = np.array([[0, np.nanmin(heights)], [0, np.nanmax(heights)]])
    lines = _line(box, "The model's region", GREY, "dash", 1), _line(boundary, "Boundary", INK)
    return [line | {"showlegend": False} for line in lines]


def step_responses(unit: Unit, message: Model) -> Plain | None:
    """A row for each measurement and a column for each actuator, stepped by its excitation."""
    if not message.dynamics:
        return None
    model = from_plain(message.dynamics, DynamicModel)
    if model.gain.shape != (len(unit.measurements), len(unit.actuators)):
        raise ValueError("its dynamics are of another shape than the unit")
    if model.gain.size > MOST_PAIRS:
        raise ValueError(f"it has {model.gain.size} responses, and at most {MOST_PAIRS} are drawn")
    actuators = unit.actuators[:MOST_INPUTS]
    sizes = np.array([actuator.excitation or 1.0 for actuator in unit.actuators])
    moved = np.flatnonzero(np.abs(model.gain).max(axis=1) > 0)
    rows = (moved if len(moved) else np.arange(len(unit.measurements)))[:MOST_OUTPUTS]
    responses = _until_settled(model, sizes, rows)
    shown = slice(None, None, len(responses) // RESPONSE_POINTS + 1)
    time = np.arange(len(responses)) * unit.sample_time
    grid = {"rows": len(rows), "columns": len(actuators), "xgap": 0.14, "ygap": 0.25}
    layout: Plain = {"grid": grid, "showlegend": False, "height": 120 + 95 * len(rows)}
    traces, notes = [], []
    for j, actuator in enumerate(actuators):
        layout[f"xaxis{j + 1}"] = {"title": {"text": labelled("Time", unit.time_unit)}, "nticks": 5}
        heading = f"{actuator.name}\n+{sizes[j]:g} {actuator.unit}"
        notes.append(_note(heading, f"x{j + 1} domain", "paper", 0.5, yshift=20))
    for i, row in enumerate(rows):
        tag, axis = unit.measurements[row], f"y{i + 1}"
        layout[f"yaxis{i + 1}"] = {"nticks": 5, "zeroline": True, "zerolinecolor": LIGHT}
        fit = "" if model.fit is None else f", fit {model.fit[row]:z.0f}%"
        title = f"Change in {labelled(tag.name, tag.unit)}{fit}"
        notes.append(_note(title, "paper", f"{axis} domain", 0))
        for j, actuator in enumerate(actuators):
            gain = f"{model.gain[row, j]:.3g} ± {model.gain_sd[row, j]:.2g}"
            name = f"Gain {gain} {tag.unit} per {actuator.unit or 'unit'}"
            points = np.column_stack([time, responses[:, i, j]])[shown]
            axes = {"xaxis": f"x{j + 1}", "yaxis": axis, "hoverinfo": "x+y+name"}
            traces.append(_line(points, name, BLUE) | axes)
    layout |= {"annotations": notes, "margin": {"t": 64}}
    # Plotly calls its first axes x and y, with no number.
    for note in notes:
        note |= {key: note[key].replace("1 ", " ") for key in ("xref", "yref")}
    return {"data": traces, "layout": layout, "caption": _left_out(unit, len(moved), len(rows))}


def _left_out(unit: Unit, moved: int, shown: int) -> str:
    still = len(unit.measurements) - max(moved, shown)
    sentences = {
        "Each fit is of a free run on held-out samples.": True,
        "The actuators are tied together, so only moves that keep the tie are identified.": any(
            constraint.low == constraint.high for constraint in unit.constraints
        ),
        f"No actuator moves the other {still} measurements.": still > 1,
        "No actuator moves the other measurement.": still == 1,
        f"Only {shown} of the {moved} that respond are drawn.": moved > shown,
        f"Only {MOST_INPUTS} actuators are drawn.": len(unit.actuators) > MOST_INPUTS,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _until_settled(model: DynamicModel, sizes: Array, rows: Array) -> Array:
    final = (model.gain * sizes)[rows]
    tolerance = SETTLED * np.abs(final).max(axis=1, keepdims=True)
    # A response that explains nothing should not squeeze the others against the axis.
    if model.fit is not None and (model.fit[rows] > 0).any():
        tolerance[model.fit[rows] <= 0] = np.inf
    for length in (100, 400, 1600):
        responses = (model.step_response(length) * sizes)[:, rows]
        moving = np.flatnonzero((np.abs(responses - final) > tolerance).any(axis=(1, 2)))
        if (end := int(1.3 * moving.max(initial=10))) < length:
            break
    return responses[:end]


def _note(text: str, xref: str, yref: str, x: float, **more: Any) -> Plain:
    where = {"xref": xref, "yref": yref, "x": x, "y": 1, "yanchor": "bottom"}
    return {"text": text, "showarrow": False, "xanchor": "center" if x else "left", **where, **more}


def _marks(points: Array, name: str, marker: Plain, **more: Any) -> Plain:
    x, y = points.T.tolist()
    return {"x": x, "y": y, "name": name, "mode": "markers", "marker": marker} | more


def _line(
    points: Array, name: str, colour: str, dash: str = "solid", width: float = 1.5, **more: Any
) -> Plain:
    style = {"color": colour, "dash": dash, "width": width}
    return _marks(points, name, {}, mode="lines", line=style, hoverinfo="name") | more
