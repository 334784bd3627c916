"""How much of each measurement is the inputs' doing, so far and from here on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.history import History
from latentloop.models.means import column_means
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun, held_inputs

KEPT_SAMPLES = 10_000
# A reading is a wrong entry if it is this many times as far off as inputs and noise could take it.
ABSURD = 50.0
# The samples after which a measured load is taken to have done all that it will.
LOAD_MEMORY = 500
_KEPT_SPANS = 64


class Span(NamedTuple):
    """Means over some samples: the measurements without the inputs' `effect`, and that effect.

    `moved` is the inputs less nominal, delayed by the plant's time constant.
    """

    free: Array
    effect: Array
    moved: Array


@dataclass
class OwnDoing:
    """The dynamic model's free run, beside the plant."""

    nominal: Array = field(default_factory=lambda: np.zeros(0))
    run: ModelRun | None = None
    # For each sample: the inputs less nominal, the same delayed, the measurements, and the effect.
    samples: History = field(default_factory=lambda: History(KEPT_SAMPLES))
    last_step: int = -1
    moved: Array = field(default_factory=lambda: np.zeros(0))
    settable: Array = field(default_factory=lambda: np.zeros(0))  # no other effect is counted on
    time_constant: float = 1.0
    absurd: Array = field(default_factory=lambda: np.zeros(0))

    def use(self, model: DynamicModel, u: Array, nominal: Array, ranges: Array) -> None:
        """The kept samples are worked out again, so earlier batches are seen by the new model."""
        rows, inputs, outputs = self.samples.last(), len(u), len(model.y0)
        lags = StepResponse(model, ranges).lags
        self.time_constant = float(np.median(lags[model.gain.any(axis=1)]))
        noise = (
            np.inf if model.noise_sd is None else np.where(model.noise_sd, model.noise_sd, np.inf)
        )
        self.absurd = ABSURD * (np.abs(model.gain) @ ranges + 10 * noise)
        self.absurd = np.where(model.integrating, np.inf, self.absurd)
        self.moved = rows[0, :inputs] if len(rows) else u - nominal
        self.nominal, self.run = nominal, ModelRun.at_rest(model, nominal + self.moved)
        self.samples = History(KEPT_SAMPLES)
        vars(self).pop("_at_nominal", None)
        self._spans.clear()
        for row in rows:
            self._add(row[:inputs], row[2 * inputs : 2 * inputs + outputs])

    def observe(self, step: int, move: Array, y: Array) -> None:
        """`move`, the inputs less nominal, acted up to the measurements `y`."""
        if self.last_step >= 0:
            for _ in range(min(step - self.last_step - 1, KEPT_SAMPLES)):
                self._add(move, np.nan * y)
        self._add(move, y)
        self.last_step = step

    def past(self, first: int, last: int) -> Span | None:
        """None if those samples are not kept. A measurement that is mostly missing is NaN."""
        since, inputs = self.last_step - first + 1, len(self.nominal)
        kept = min(self.samples.count, KEPT_SAMPLES)
        if self.run is None or not 0 < last - first + 1 <= since <= kept:
            return None
        rows = self.samples.last(since)[: last - first + 1]
        outputs = len(self.absurd)
        free = rows[:, -2 * outputs : -outputs]
        free -= rows[:, -outputs:]
        sound, means = np.abs(free - self._at_nominal) <= self.absurd, rows.sum(axis=0) / len(rows)
        level = means[-2 * outputs : -outputs]
        if not sound.all():
            level = column_means(np.where(sound, free, np.nan))
            level[sound.mean(axis=0) < 0.5] = np.nan
        return Span(level, means[-outputs:], means[inputs : 2 * inputs])

    def ahead(self, start: int, end: int) -> tuple[Array, Array]:
        """The sum of `effect` and then `moved` over the coming samples after `start` up to `end`.

        That is with the inputs at nominal from now on; with it comes the gain of a move from there.
        """
        assert self.run is not None
        sums, size = self._sums(end) - self._sums(start), len(self.run.state)
        known = np.concatenate([self.run.state - self._resting, self.moved])
        return sums[:, : size + len(self.moved)] @ known, sums[:, len(known) :]

    def loads_ahead(self, loads: list[int], spans: list[tuple[int, int]]) -> Array:
        """For each span of coming samples, the sum of what the measured `loads` have yet to do."""
        assert self.run is not None
        outputs, blocks = len(self.absurd), self.run.model.feedforward
        if not (loads and blocks):
            return np.zeros((len(spans), outputs))
        seen = self.samples.last(LOAD_MEMORY)[:, -2 * outputs : -outputs][:, loads]
        seen = held_inputs(seen, np.nan_to_num(column_means(seen)))
        held = np.pad(seen - seen[0], [(0, spans[-1][1] + 1), (0, 0)], mode="edge")
        effect = np.sum([block.simulate(held) for block in blocks], axis=0)[len(seen) :]
        return np.array([(effect[1:] - effect[0])[start:end].sum(axis=0) for start, end in spans])

    def _add(self, move: Array, y: Array) -> None:
        effect, moved = 0 * y, move
        if self.run is not None:
            effect = self.run.step(self.nominal + move) - self._at_nominal
            effect *= self.settable
            moved = self.moved = self.moved + (move - self.moved) / self.time_constant
        self.samples.add(np.concatenate((move, moved, y, effect)))

    def _sums(self, samples: int) -> Array:
        if samples not in self._spans:
            assert self.run is not None
            (a, b, c), each = self.run.model.state_space, np.eye(len(self.nominal))
            a = block_diag(a, (1 - 1 / self.time_constant) * each)
            b, c = (
                np.vstack([b, each / self.time_constant]),
                block_diag(self.settable[:, None] * c, each),
            )
            size = len(a) + len(each)
            step = np.eye(size + len(c))
            step[: len(a), :size] = np.hstack([a, b])
            step[size:, :size] = c @ np.hstack([a, b])
            if len(self._spans) > _KEPT_SPANS:
                self._spans.clear()
            self._spans[samples] = np.linalg.matrix_power(step, samples)[size:, :size]
        return self._spans[samples]

    @property
    def _resting(self) -> Array:
        if -1 not in self._spans:
            assert self.run is not None
            self._spans[-1] = ModelRun.at_rest(self.run.model, self.nominal).state
        return self._spans[-1]

    @cached_property
    def _at_nominal(self) -> Array:
        assert self.run is not None
        model = self.run.model
        return model.y0 + model.gain @ (self.nominal - model.u0)

    @cached_property
    def _spans(self) -> dict[int, Array]:
        return {}
