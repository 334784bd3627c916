"""How a batch's features follow its mean measurements, which a correction must know."""

from dataclasses import dataclass, field

import numpy as np

from latentloop.bus.messages import Batch, Unit
from latentloop.models.plain import Array
from latentloop.monitor.tick import Tick

_MOVING = (None, "excite", "learn", "probe", "correct")
_SPARE_BATCHES = 5
# What another recipe's batches count for, beside one's own.
_INHERITED_WEIGHT = 0.25
_MEMORY = 500


@dataclass
class FeatureMap:
    """A mean of a measurement follows it exactly. Analysed features are regressed on them all.

    It regresses changes from one batch to the next, so slow drift in the raw material drops out.
    A test that spares the product may move too little to show even the slopes' signs, so the larger
    moves of corrections count too. Their small ones only follow drift and noise, and hide the link.
    """

    changes: int = 0
    squares: Array = field(default_factory=lambda: np.zeros(0))
    products: Array = field(default_factory=lambda: np.zeros(0))
    last_batch: int | None = None
    last: Array = field(default_factory=lambda: np.zeros(0))

    def observe(self, tick: Tick, batch: Batch, x: Array) -> None:
        analysed = _analysed(tick.unit)
        if tick.phase not in _MOVING or not analysed.any() or (y := _means(tick, batch)) is None:
            return
        now = np.concatenate((y, x[analysed]))
        if self.last_batch == batch.batch - 1:
            dy, dx = np.split(now - self.last, [len(tick.y)])
            if not self.changes:
                self.squares, self.products = np.zeros((len(dy),) * 2), np.zeros((len(dy), len(dx)))
            usual = self.squares.diagonal() / np.clip(self.changes, 1, _MEMORY)
            if tick.phase != "correct" or (dy**2 > usual).any():
                self.squares = (1 - 1 / _MEMORY) * self.squares + np.outer(dy, dy)
                self.products = (1 - 1 / _MEMORY) * self.products + np.outer(dy, dx)
                self.changes += 1
        self.last_batch, self.last = batch.batch, now

    def doubt(self, tick: Tick, batch: Batch) -> float:
        """The variance of its error for this batch's move, over that of a batch's own noise."""
        if not self.changes or (y := _means(tick, batch)) is None:
            return 0.0
        move = y - self.last[: len(y)] if self.last.size else 0 * y
        return 2 * float(move @ self._solved(move[:, None])[:, 0])  # a change has two noises

    def inherited(self) -> "FeatureMap":
        weight = _INHERITED_WEIGHT
        return FeatureMap(self.changes, weight * self.squares, weight * self.products)

    def matrix(self, unit: Unit) -> Array:
        """Features by measurements. Analysed features get zeros until they have been learnt."""
        names = unit.measurement_names
        rows = [[feature.mean_of == name for name in names] for feature in unit.features]
        matrix = np.array(rows, dtype=float).reshape(len(rows), len(names))
        if names and self.changes >= 2 * len(names) + _SPARE_BATCHES:
            matrix[_analysed(unit)] = self._solved(self.products).T
        return matrix

    def _solved(self, right: Array) -> Array:
        spread = np.sqrt(self.squares.diagonal())[:, None]
        spread[spread == 0] = 1
        return np.linalg.lstsq(self.squares / spread / spread.T, right / spread, 1e-6)[0] / spread


def _means(tick: Tick, batch: Batch) -> Array | None:
    """The batch's mean measurements, if each was read and is still remembered."""
    since, length = tick.step - batch.first_step + 1, batch.step - batch.first_step + 1
    if not 0 < length <= since:
        return None
    samples = tick.recent(since)[1]
    if len(samples) < since or not np.isfinite(samples[:length]).any(axis=0).all():
        return None
    return np.nanmean(samples[:length], axis=0)


def _analysed(unit: Unit) -> Array:
    return np.array([feature.mean_of is None for feature in unit.features], dtype=bool)
