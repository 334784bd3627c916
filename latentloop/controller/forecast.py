"""Predicts the next batch from the last ones, following real shifts and not noise."""

from dataclasses import dataclass, field

import numpy as np

from latentloop.models.history import History
from latentloop.models.plain import Array

_WEIGHTS = np.array([0.15, 0.3, 0.5, 0.75, 1.0])[:, None]
_MEMORY = 40
_SETTLED_AFTER = 8
_JUMP_SDS = 4.0
_SD_PER_MEDIAN = 1.4826
# More than this are treated as a spectrum, whose channels mean something only together.
MANY_FEATURES = 30


@dataclass
class Forecast:
    """Moving averages of several speeds. The one that has predicted best is used.

    All variables share it, or the forecast would break the relations between them. A surprise far
    beyond the usual is a shift, and is believed at once. In a spectrum it must show in several.
    """

    levels: Array = field(default_factory=lambda: np.zeros(0))
    errors: Array = field(default_factory=lambda: np.zeros(0))
    surprises: History = field(default_factory=lambda: History(_MEMORY))

    @property
    def value(self) -> Array:
        return self._of_best(self.levels)

    def spread(self, weights: Array) -> float:
        """The usual surprise in a weighted sum of the first variables, as a standard deviation."""
        if not self.surprises.count:
            return 0.0
        sums = self.surprises.last()[:, : len(weights)] @ weights
        return _SD_PER_MEDIAN * float(np.median(np.abs(sums)))

    def update(self, observed: Array) -> None:
        if not self.levels.size:
            self.levels = np.tile(observed, (len(_WEIGHTS), 1))
            self.errors = np.zeros_like(self.levels)
            return
        misses = observed - self.levels
        surprise, usual = self._of_best(misses), np.sqrt(self._of_best(self.errors))
        self.surprises.add(surprise)
        jumps = np.count_nonzero(np.abs(surprise) > _JUMP_SDS * usual)
        if self.surprises.count > _SETTLED_AFTER and jumps >= len(observed) / MANY_FEATURES:
            self.levels = self.levels + misses
            misses = np.clip(misses, -_JUMP_SDS * usual, _JUMP_SDS * usual)
        else:
            self.levels = self.levels + _WEIGHTS * misses
        self.errors = self.errors + (misses**2 - self.errors) / min(self.surprises.count, _MEMORY)

    def _of_best(self, by_speed: Array) -> Array:
        return by_speed[np.log(self.errors + 1e-300).sum(axis=1).argmin()]
