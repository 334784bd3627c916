"""How far inside the good class a correction aims, in each class model's own spreads."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from latentloop.controller.forecast import Forecast
from latentloop.models.classes.model import ClassModel
from latentloop.models.classes.repair import MARGIN
from latentloop.models.plain import Array

# A moved plant is where the class models know least, so it gets more than `MARGIN`.
AIM_FOR = 1.0
# How far past the average good batch to aim at most: with a plain model, and with a steep one.
PAST_AVERAGE, PAST_AVERAGE_IF_STEEP = 1.5, 0.25
# The cosine from which two limits count as one window, and the share of its room to ask for.
OPPOSED, ROOM_USED = 0.5, 0.9


def lead(model: ClassModel, x: Array) -> float:
    """How far `x` is on the good side of the threshold."""
    return float(model.response(x) - model.threshold) / model.response_sd


def leads(models: Sequence[ClassModel], x: Array) -> Array:
    return np.array([lead(model, x) for model in models])


def for_surprises(models: Sequence[ClassModel], forecast: Forecast, sds: float) -> float:
    """The margin that allows for `sds` of the forecast's usual surprise."""
    surprise = max(forecast.spread(model.coefficients) / model.response_sd for model in models)
    return max(MARGIN, min(sds * surprise, max(map(_attainable, models))))


def _attainable(model: ClassModel) -> float:
    """The most lead to ask for. More may not exist, and would drive the inputs to their limits.

    A fit to labels flattens out over the good batches where it can. It does so by setting features
    that move together against each other, which takes steep coefficients.
    """
    steepness = np.linalg.norm(model.coefficients * model.pls.x_scale) / model.response_sd
    past = max(PAST_AVERAGE / max(float(steepness), 1) ** 2, PAST_AVERAGE_IF_STEEP)
    return lead(model, model.good_mean) + past


def narrowed(models: Sequence[ClassModel], x: Array, margins: Array) -> Array:
    """Two limits that face each other leave only so much room. Asking more would not centre `x`."""
    margins, now = margins.copy(), leads(models, x)
    for pair in map(list, combinations(range(len(models)), 2)):
        normals = np.array([models[k].coefficients / models[k].response_sd for k in pair])
        normals *= models[0].pls.x_scale
        slopes = np.linalg.norm(normals, axis=1)
        if normals[0] @ normals[1] < -OPPOSED * slopes.prod():
            room, asked = ROOM_USED * slopes[::-1] @ now[pair], slopes[::-1] @ margins[pair]
            if room < asked:
                margins[pair] *= max(room, 0) / asked if asked else 0
    return margins
