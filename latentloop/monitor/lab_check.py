"""Lets the lab settle whether one measurement's shift is the sensor's or the process's.

The lab's results are regressed on the features of sound batches. For a batch made during the
shift, that gives one prediction if the sensor is right and another if the other sensors are.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from latentloop.bus.messages import Lab, Unit
from latentloop.models.history import History
from latentloop.models.plain import Array

KEPT_BATCHES = 200
SPARE_BATCHES = 10
# In log odds: what settles the question, and the most that one batch may add. It takes two.
SETTLED, MOST_PER_BATCH = 4.0, 3.0
# Taken off each batch's evidence, or the regression's own small bias would add up to a verdict.
DISCOUNT = 1.0
_FITS_SDS = 4.0
_TAIL = 4  # Student's degrees of freedom, since the regression is linear and the plant is not


@dataclass
class Case:
    """A batch's features and, by sensor in doubt, the others' change to them and its spread."""

    x: Array
    sound: bool
    changes: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    heard: list[str] = field(default_factory=list)  # the results that have come so far
    evidence: dict[int, float] = field(default_factory=dict)  # theirs, by sensor


@dataclass
class LabCheck:
    cases: dict[int, Case] = field(default_factory=dict)
    results: dict[str, History] = field(default_factory=dict)
    odds: dict[int, float] = field(default_factory=dict)  # by sensor, that its shift is real
    ready: bool = False

    def open(self, batch: int, case: Case) -> None:
        self.cases[batch] = case
        if len(self.cases) > KEPT_BATCHES:
            del self.cases[next(iter(self.cases))]

    def hear(self, grade: Lab, unit: Unit) -> None:
        case = self.cases.get(grade.batch)
        if case is None or not np.isfinite(case.x).all():
            return
        values = {name: value for name, value in grade.value.items() if value is not None}
        results = values or ({} if grade.good is None else {"good": float(grade.good)})
        results = {name: value for name, value in results.items() if name not in case.heard}
        case.heard += results
        if all(bound.result in case.heard for bound in unit.bounds):
            del self.cases[grade.batch]
        for sensor in case.changes.keys() & self.odds.keys():
            change, before = case.changes[sensor], case.evidence.get(sensor, 0.0)
            found = sum(self._evidence(*result, case.x, *change) for result in results.items())
            case.evidence[sensor] = before + found
            total = self.odds[sensor] + _weight(before + found) - _weight(before)
            self.odds[sensor] = max(total, -2 * SETTLED)
        for name, value in results.items() if case.sound else ():
            if name in self.results or len(self.results) < KEPT_BATCHES:
                known = self.results.setdefault(name, History(KEPT_BATCHES))
                known.add(np.append(case.x, value))
                self.ready |= known.count >= SPARE_BATCHES + min(len(case.x), KEPT_BATCHES // 2)

    def _evidence(self, name: str, value: float, x: Array, change: Array, doubt: Array) -> float:
        known = self.results.get(name)
        if known is None or known.count < SPARE_BATCHES:
            return 0.0
        rows = known.last()
        mean, scale = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
        features, results = np.hsplit((rows - mean) / scale, [len(x)])
        inverse = np.linalg.inv(features.T @ features + 0.01 * np.eye(len(x)))
        slopes = inverse @ features.T @ results[:, 0]
        variance = np.square(results[:, 0] - features @ slopes).sum() / max(len(rows) - len(x), 1)
        either = (np.array([x, x + change]) - mean[:-1]) / scale[:-1]
        variances = (variance + 1e-6) * (1 + (either @ inverse * either).sum(axis=1))
        variances[1] += (slopes @ (doubt / scale[:-1])) ** 2
        squares = ((value - mean[-1]) / scale[-1] - either @ slopes) ** 2 / variances
        real, faulty = -(_TAIL + 1) / 2 * np.log1p(squares / _TAIL) - np.log(variances) / 2
        # A result that the likelier of the two did not foresee either is evidence for neither.
        return float(real - faulty) if squares[int(faulty > real)] < _FITS_SDS**2 else 0.0


def _weight(evidence: float) -> float:
    return math.copysign(min(max(abs(evidence) - DISCOUNT, 0), MOST_PER_BATCH), evidence)
