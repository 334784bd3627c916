"""`score` with a class model: each row's verdict, its reasons, and its repair or advice."""

import math
from itertools import islice

import numpy as np
import pandas as pd

from latentloop.files.models import SavedModel
from latentloop.files.names import label_key
from latentloop.files.tables import Table
from latentloop.models.classes.effects import advise, effects_of
from latentloop.models.classes.many import plain_repairs
from latentloop.models.classes.model import DEFECTIVE, GOOD, UNKNOWN, ClassModel
from latentloop.models.classes.moves import MOST_FREE
from latentloop.models.classes.repair import Constraint
from latentloop.models.classes.spec import SpecJudgement, SpecModel
from latentloop.models.plain import Array
from latentloop.offline.boxed_repairs import boxed_repairs
from latentloop.offline.classes import ClassSettings, recipe_keys, recipes_of, settings_of
from latentloop.offline.history import history_of
from latentloop.offline.scoring import row_blocks

MOST_REASONS = 3
MOST_CHANGES = 12
NEAREST, ADVICE = "the nearest good row, not advice", "advice"
# For a recipe and result: a row of forecasts over a row of their standard deviations.
Forecasts = dict[tuple[str, str], Array]


def score(saved: SavedModel, table: Table, forecasts: Forecasts | None = None) -> pd.DataFrame:
    """Verdict, probability and reasons for each row, by the limits of its recipe."""
    X, settings = table.numbers(saved.columns).to_numpy(), settings_of(saved)
    recipes, unpredicted = recipes_of(saved), history_of(saved).unpredicted

    def of_recipe(name: str, rows: Array | slice) -> pd.DataFrame:
        own = {key[1]: both[:, rows] for key, both in (forecasts or {}).items() if key[0] == name}
        scores = score_rows(recipes[name], settings, X[rows], own)
        if others := {each.result: each.passed for each in unpredicted if each.recipe == name}:
            _allow_for_unpredicted(scores, others)
        return scores

    if not settings.recipe:
        return of_recipe("", slice(None))
    keys, parts = recipe_keys(table, settings), []
    for name in recipes:
        rows = np.flatnonzero(keys == label_key(name))
        parts.append(of_recipe(name, rows).set_axis(rows))
    scores = pd.concat(parts).reindex(np.arange(len(X)))
    strange = scores["verdict"].isna().to_numpy()
    names = table.text(settings.recipe).to_numpy()[strange]
    scores.loc[strange, "verdict"] = UNKNOWN
    scores.loc[strange, "reasons"] = [
        f"missing {settings.recipe}" if pd.isna(name) else f"no model of recipe {name}"
        for name in names
    ]
    return scores


def _allow_for_unpredicted(scores: pd.DataFrame, passed: dict[str, float]) -> None:
    """Results that no column predicts fail as often as they did, whatever the row."""
    before = scores["probability"]
    scores["probability"] = (before * math.prod(passed.values())).round(4)
    doubtful = (scores["verdict"] == GOOD) & (before >= 0.5) & (scores["probability"] < 0.5)
    scores.loc[doubtful, ["verdict", "probability"]] = UNKNOWN, np.nan
    scores.loc[doubtful, "reasons"] = f"no model of {min(passed, key=passed.__getitem__)}"


def score_rows(
    spec: SpecModel, settings: ClassSettings, X: Array, forecasts: dict[str, Array] | None = None
) -> pd.DataFrame:
    first, forecasts = spec.limits[0], forecasts or {}
    biases = np.zeros((len(X), len(spec.limits)))
    for number, model in enumerate(spec.limits):
        if model.result in forecasts:
            lead = forecasts[model.result][0] - model.estimate(X)
            biases[:, number] = np.nan_to_num(lead / model.unit)
    columns = list(map(first.name_of, range(X.shape[1])))
    verdict, reasons, kind, repair = (np.full(len(X), "", dtype=object) for _ in range(4))
    (probability, response, t2, spe), worst = np.empty((4, len(X))), np.empty(len(X), dtype=int)
    for rows in row_blocks(X):
        block = np.ascontiguousarray(X[rows])
        found = spec.judge(block, {result: both[:, rows] for result, both in forecasts.items()})
        verdict[rows], worst[rows] = found.verdict, found.limit
        response[rows], t2[rows], spe[rows] = found.response, found.t2, found.spe
        probability[rows] = found.probability.round(4)
        for number, model in enumerate(spec.limits):
            own = found.limit == number
            reasons[rows][own] = _reasons(model, block, found, own)[own]
            drifted = own & (found.verdict == DEFECTIVE)
            drifted &= biases[rows, number] < np.minimum(found.contributions.min(axis=1), 0)
            side = "low" if model.side == "lower" else "high"
            reasons[rows][drifted] = f"{model.result} drifts {side}, by earlier lab results"
    unknown = verdict == UNKNOWN
    probability[unknown] = np.nan
    scores = {"verdict": verdict, "probability": probability}
    if len(spec.limits) > 1 or settings.recipe:
        scores["limit"] = np.array([model.name for model in spec.limits], dtype=object)[worst]
    for model, bias in zip(spec.limits, biases.T, strict=True):
        if model.limit is not None:
            estimate = model.estimate(X) + bias * model.unit
            scores[f"{model.result}_predicted"] = np.where(unknown, np.nan, estimate)
    scores |= {"response": response, "t2": t2, "spe": spe, "reasons": reasons}
    scores |= {"repair_kind": kind, "repair": repair}
    defective = np.flatnonzero(verdict == DEFECTIVE)
    fixed = [columns.index(name) for name in settings.fixed]
    summed = np.isin(columns, settings.keep_sum).astype(float)
    if X.shape[1] - len(fixed) > MOST_FREE and not settings.adjust:
        repair[defective] = f"not sought: over {MOST_FREE} variables are free to move"
        return pd.DataFrame(scores)
    if not settings.adjust:
        moved = biases[defective].any(axis=1)
        repair[defective[moved]] = "not sought: only --adjust gives a change that meets a drift"
        defective = defective[~moved]
    repaired, spoilt = np.full(X.shape, np.nan), X[defective]
    for part in row_blocks(spoilt):
        at = defective[part]
        repaired[at], repair[at] = (
            _advice(spec, spoilt[part], worst[at], settings.margin, summed, biases[at])
            if settings.adjust
            else _repairs(spec, spoilt[part], worst[at], settings.margin, fixed, summed)
        )
    kind[np.isfinite(repaired[:, 0])] = ADVICE if settings.adjust else NEAREST
    names = [f"repaired {name}" for name in columns]
    return pd.concat(
        [pd.DataFrame(scores), pd.DataFrame(repaired, None, names, copy=False)], axis=1
    )


def _reasons(model: ClassModel, X: Array, found: SpecJudgement, own: Array) -> Array:
    reasons = np.full(len(X), "", dtype=object)
    gaps = ~np.isfinite(X)
    incomplete = gaps.any(axis=1)
    for row in np.flatnonzero(incomplete):
        absent = np.flatnonzero(gaps[row])[:MOST_REASONS]
        reasons[row] = "missing " + ", ".join(map(model.name_of, absent))
    defective = own & (found.verdict == DEFECTIVE)
    offsets = X[defective] - model.good_mean
    reasons[defective] = _blame(model, -found.contributions[defective], offsets)
    outside = own & (found.verdict == UNKNOWN) & ~incomplete
    t2, spe = model.box_contributions(X[outside])
    far = (found.t2[outside] / model.t2_limit > found.spe[outside] / model.spe_limit)[:, None]
    offsets = np.where(far, X[outside] - model.pls.x_mean, model.pls.residuals(X[outside]))
    blamed = _blame(model, np.where(far, t2, spe), offsets)
    reasons[outside] = "outside the model: " + blamed
    if not model.informative:
        inside = (found.t2 <= model.t2_limit) & (found.spe <= model.spe_limit)
        reasons[outside & inside] = "only earlier lab results predict this limit"
    return reasons


def _blame(model: ClassModel, shares: Array, offsets: Array) -> Array:
    """For each row, the variables with the largest shares, each called high or low."""
    order = (-shares).argsort(axis=1)[:, :MOST_REASONS]
    largest = np.take_along_axis(shares, order, axis=1)
    counts = 1 + (largest[:, 1:] > np.abs(largest[:, :1]) / 4).sum(axis=1)
    high = np.take_along_axis(offsets, order, axis=1) > 0
    names = map(model.name_of, range(shares.shape[1]))
    words = np.array([[f"{name} low", f"{name} high"] for name in names], dtype=object)
    said = words[order, high.astype(int)]
    text = said[:, 0]
    for place in range(1, order.shape[1]):
        text[counts > place] += ", " + said[counts > place, place]
    return text


def _repairs(
    spec: SpecModel, X: Array, worst: Array, margin: float | None, fixed: list[int], summed: Array
) -> tuple[Array, list[str]]:
    """The nearest good rows, NaN where there is none, and each difference or obstacle in words."""
    repaired, blocked, margins = np.empty(X.shape), {}, spec.margins(margin)[0]
    for number, model in enumerate(spec.limits):
        own = worst == number
        rows = plain_repairs(model, X[own], margins[number], fixed, summed)
        # The repair for one limit is that for all, if it meets the others too.
        for other, wanted in zip(spec.limits, margins, strict=True):
            if other is not model:
                clear = other.response(rows) >= other.threshold + wanted * other.response_sd
                rows[~(clear & other.is_valid(np.nan_to_num(rows)))] = np.nan
        repaired[own] = rows
    held_back = np.isnan(repaired[:, 0])
    repaired[held_back] = boxed_repairs(spec, X[held_back], margins, fixed, summed)
    for row in np.flatnonzero(np.isnan(repaired[:, 0])).tolist():
        total = summed @ X[row]
        sums = [Constraint(summed, total, total, "the fixed sum")] if summed.any() else []
        result = spec.repair(X[row], margin, fixed=fixed, constraints=sums)
        if result.feasible:
            repaired[row] = result.x
        else:
            blocked[row] = f"blocked by {result.blocked_by}"
    texts = _differences(spec.limits[0], repaired - X)
    return repaired, [blocked.get(row, text) for row, text in enumerate(texts)]


def _advice(
    spec: SpecModel, X: Array, worst: Array, margin: float | None, summed: Array, biases: Array
) -> tuple[Array, list[str]]:
    """The rows with their settings as advised, and each change with its effect's standing."""
    effects, first = effects_of(spec), spec.limits[0]
    at = effects[0].variables
    names = list(map(first.name_of, at))
    advised, texts = np.full(X.shape, np.nan), []
    for row, (x, limit) in enumerate(zip(X, worst.tolist(), strict=True)):
        if (move := advise(spec, x, summed, margin, biases[row])) is None:
            texts.append(f"blocked by the training range of {', '.join(names)}")
            continue
        advised[row] = x
        advised[row, at] += move
        size = np.abs(move) / first.pls.x_scale[at]
        marks = ["tested" if each else "untested" for each in effects[limit].tested]
        moved = np.flatnonzero(size > 1e-6 * size.max())
        texts.append(", ".join(f"{names[k]} {move[k]:+.3g} ({marks[k]})" for k in moved))
    return advised, texts


def _differences(model: ClassModel, moves: Array) -> list[str]:
    """For each row, its largest changes in the order of the variables."""
    size = np.abs(moves) / model.pls.x_scale
    moved = size > 0.01 * size.max(axis=1, keepdims=True)
    named = np.zeros_like(moved)
    np.put_along_axis(named, (-size).argsort(axis=1, kind="stable")[:, :MOST_CHANGES], True, axis=1)
    named &= moved
    names = [model.name_of(at) for at in range(moves.shape[1])]
    pairs = zip(named.nonzero()[1].tolist(), moves[named].tolist(), strict=True)
    changes = (f"{names[at]} {move:+.3g}" for at, move in pairs)
    return [
        ", ".join(islice(changes, min(count, MOST_CHANGES)))
        + (f" and {count - MOST_CHANGES} more" if count > MOST_CHANGES else "")
        for count in moved.sum(axis=1).tolist()
    ]
