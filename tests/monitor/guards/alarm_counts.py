"""Counts a run's alarms against what was done to its plant."""

from typing import NamedTuple

import numpy as np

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
    raised, standing = [[] for _ in range(len(onsets) + 1)], set()
    for event in (each for each in result.events if each.level == "alarm"):
        if event.active:
            raised[np.searchsorted(onsets, event.step, "right")].append(event.code)
            standing.add((event.code, event.tag))
        else:  # some name their tag only as they are raised
            standing = {(c, t) for c, t in standing if c != event.code or event.tag not in (t, "")}
    broken = {fault.tag for fault in plant.faults if fault.until is None}
    left = sorted(code for code, tag in standing if tag not in broken)
    corrected = result.batches.empty or result.batches["on_spec"].iloc[-LAST_BATCHES:].all()
    return AlarmCounts(raised[0], raised[1:], left, bool(corrected))
