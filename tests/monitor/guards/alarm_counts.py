"""Counts a run's alarms against what was done to its plant."""

from typing import NamedTuple

import numpy as np

from latentloop.views.dashboard.alarms import AlarmList

# A plant that makes batches counts as corrected if this many of its last are truly on spec.
LAST_BATCHES = 8


class AlarmCounts(NamedTuple):
    unprovoked: list[str]
    by_upset: list[list[str]]
    standing: list[str]
    corrected: bool


def count_alarms(scenario, result):
    """Every alarm is charged to the latest upset, fault, drift or recipe, whatever raised it."""
    plant = scenario.plant
    onsets = sorted({c.at for c in [*plant.upsets, *plant.faults, *plant.drifts, *plant.recipes]})
    raised, alarms = [[] for _ in range(len(onsets) + 1)], AlarmList()
    for event in (each for each in result.events if each.level == "alarm"):
        alarms.take(event)
        if event.active:
            raised[np.searchsorted(onsets, event.step, "right")].append(event.code)
    broken = {fault.tag for fault in plant.faults if fault.until is None}
    left = [each["code"] for each in alarms.standing(None, 0, 0) if each["tag"] not in broken]
    corrected = result.batches.empty or result.batches["on_spec"].iloc[-LAST_BATCHES:].all()
    return AlarmCounts(raised[0], raised[1:], left, bool(corrected))
