"""A soft sensor on line: one row in, one estimate out, and a bias that follows the lab."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from latentloop.models.plain import Array
from latentloop.models.sensors.model import Estimate, SensorModel

# A lab value moves the bias by at most this many standard deviations of the error.
MOST_SURPRISE = 3.0


def _unset() -> Array:
    return np.empty(0)


@dataclass
class SensorStream:
    """Start with `SensorStream(model)`. The other fields' sizes are fixed from then on.

    Each lab value removes the share `gain` of the error that it shows. It may be up to `memory`
    samples late. `history` and `estimates` are rings, indexed by sample number.
    """

    model: SensorModel
    gain: float = 0.3
    memory: int = 1000
    sample: int = -1
    bias: Array = field(default_factory=_unset)
    error_variance: Array = field(default_factory=_unset)
    history: Array = field(default_factory=_unset)
    estimates: Array = field(default_factory=_unset)

    def __post_init__(self) -> None:
        if not 0 <= self.gain <= 1:
            raise ValueError(f"gain must be from 0 to 1, not {self.gain}")
        if self.memory < 1:
            raise ValueError(f"memory must be at least 1 sample, not {self.memory}")
        targets = len(self.model.targets)
        fresh = {
            "bias": np.zeros(targets),
            "error_variance": self.model.error_sd**2,
            "history": np.full((self.model.max_delay + 1, len(self.model.tags)), np.nan),
            "estimates": np.full((self.memory, targets), np.nan),
        }
        for name, start in fresh.items():
            given = getattr(self, name)
            if given.size and given.shape != start.shape:
                raise ValueError(f"the stream's {name} has shape {given.shape}, not {start.shape}")
            setattr(self, name, given.astype(float) if given.size else start)

    def step(self, row: ArrayLike, sample: int | None = None) -> Estimate:
        """Take the readings of `model.tags` (NaN where missing), and estimate the targets.

        Samples count from 0 unless numbered. Skipped numbers count as missing readings.
        """
        row = np.asarray(row, dtype=float)
        if row.shape != self.history.shape[1:]:
            raise ValueError(f"the sensor needs {len(self.model.tags)} readings, not {row.shape}")
        sample = self.sample + 1 if sample is None else sample
        if sample <= self.sample:
            raise ValueError(f"sample {sample} does not come after sample {self.sample}")
        if sample > self.sample + 1:
            for ring in self.history, self.estimates:
                skipped = np.arange(max(self.sample + 1, sample - len(ring)), sample)
                ring[skipped % len(ring)] = np.nan
        self.sample, depth, model = sample, len(self.history), self.model
        self.history[sample % depth] = model.prepare(row)
        terms = self.history[(sample - model.term_delays) % depth, model.term_tags]
        raw = model.estimate(terms)
        # An estimate made without some readings says nothing about the bias of a full one.
        self.estimates[sample % self.memory] = raw.value if np.isfinite(terms).all() else np.nan
        excess = np.maximum(self.error_variance - model.error_sd**2, 0)
        margin = np.sqrt((raw.high - raw.value) ** 2 + model.quantile**2 * excess)
        value = raw.value + self.bias
        return Estimate(value, value - margin, value + margin, raw.reliable)

    def correct(self, lab: ArrayLike, first: int, last: int | None = None) -> bool:
        """Take lab values (NaN where not measured) for sample `first`, or the mean up to `last`.

        Returns whether they were used: not if the samples are yet to come, are forgotten, or
        mostly lacked readings. One wild value moves the bias little; a run of them widens the
        interval and is then followed.
        """
        lab = np.atleast_1d(np.asarray(lab, dtype=float))
        last = first if last is None else last
        if lab.shape != self.bias.shape:
            raise ValueError(f"the sensor needs {len(self.bias)} lab value(s), not {lab.shape}")
        if last < first:
            raise ValueError(f"a span cannot end at sample {last}, before its start at {first}")
        if last > self.sample or first < max(self.sample - self.memory + 1, 0):
            return False
        span = self.estimates[np.arange(first, last + 1) % self.memory]
        known = span[~np.isnan(span).any(axis=1)]
        if len(known) <= len(span) / 2:
            return False
        measured = np.isfinite(lab)
        floor = np.maximum(self.model.error_sd, 1e-3 * self.model.pls.y_scale) ** 2
        most = MOST_SURPRISE * np.sqrt(np.maximum(self.error_variance, floor))
        error = np.clip(lab - known.mean(axis=0) - self.bias, -most, most)[measured]
        self.bias[measured] += self.gain * error
        # Even with the bias fixed (gain 0), the interval must own up to what the lab shows.
        self.error_variance[measured] += 0.2 * (error**2 - self.error_variance[measured])
        return bool(measured.any())
