"""Takes the plant test across the setpoints to come, where an output's gain bends on the way."""

import numpy as np

from latentloop.controller.plant_test import LENGTHENING, PlantTest
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array

# In shares of an output's band: how near a limit the survey goes, and a leg worth the trip.
CLEARANCE, SHORTEST_LEG = 0.12, 0.05
# The gain ahead may be several times what is known, so the test's moves shrink to this share.
DITHER = 0.15


def worth_waiting(test: PlantTest, setpoints: Array, samples: int) -> bool:
    """Whether setpoints lie beyond the test's swing, and another stage fits in these `samples`."""
    if samples <= LENGTHENING * test.samples or not test.effects.size:
        return False
    beyond = np.abs(setpoints - test.centre) > np.abs(test.effects).max(axis=0)
    return bool((beyond & test.bounded).any())


def destination(test: PlantTest, model: DynamicModel, setpoints: Array) -> Array | None:
    """The row of `setpoints` that lies furthest beyond the known part of a curve, if any does."""
    band, beyond = test.high - test.low, np.zeros(setpoints.shape)
    if not (model.curves and setpoints.size and np.isfinite(band).any()):
        return None
    clearance = CLEARANCE * np.where(np.isfinite(band), band, np.nan)
    reachable = np.clip(setpoints, test.low + clearance, test.high - clearance)
    for i, curve in enumerate(model.curves):
        if curve is not None:
            known = np.clip(reachable[:, i], curve.reading[0], curve.reading[-1])
            beyond[:, i] = np.nan_to_num(np.abs(reachable[:, i] - known) / band[i])
    if beyond.max() < SHORTEST_LEG:
        return None
    furthest = reachable[beyond.max(axis=1).argmax()]
    return np.where(np.isnan(furthest), test.centre, furthest)


def lead(test: PlantTest, to: Array) -> None:
    """Have the stage that was just planned travel there, under feedback."""
    test.easing = (to - test.centre) / len(test.moves)
    test.moves, test.effects = DITHER * test.moves, DITHER * test.effects
