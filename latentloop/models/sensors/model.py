"""A fitted soft sensor: PLS on tags at chosen delays, with prediction intervals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latentloop.models.plain import Array
from latentloop.models.pls.model import PLSModel
from latentloop.models.pls.scaling import row_blocks
from latentloop.models.sensors.design import delayed, standard_normal_variate

MAX_DELAY = 10_000


@dataclass
class Estimate:
    """The last axis of `value`, `low` and `high` holds the targets.

    `reliable` is false where a needed reading is missing or the readings lie outside the model.
    With over half of the model's weight missing, the three numbers are NaN.
    """

    value: Array
    low: Array
    high: Array
    reliable: Array


@dataclass
class SensorModel:
    """Column `j` of `pls` is tag number `term_tags[j]`, `term_delays[j]` samples ago.

    `r2`, `rmse` and `error_sd` have one entry per target, and come from rows that neither the fit
    nor the search saw. `error_sd` is the error at no leverage; `quantile` is Student's t. With
    `snv`, each row is a spectrum that is first centred and scaled by itself.
    """

    tags: list[str]
    targets: list[str]
    term_tags: Array
    term_delays: Array
    pls: PLSModel
    r2: Array
    rmse: Array
    error_sd: Array
    confidence: float
    quantile: float
    t2_limit: float
    spe_limit: float
    snv: bool = False

    def __post_init__(self) -> None:
        terms, targets = self.pls.x_mean.shape, (len(self.targets),)
        for values, count in (self.term_tags, len(self.tags)), (self.term_delays, MAX_DELAY + 1):
            whole = values.shape == terms and values.dtype.kind == "i"
            if not (whole and values.min() >= 0 and values.max() < count):
                raise ValueError("the sensor's tags and delays do not match its coefficients")
        if any(part.shape != targets for part in (self.pls.y_mean, self.error_sd, self.r2)):
            raise ValueError(f"the sensor's numbers do not match its {targets[0]} target(s)")

    @cached_property
    def max_delay(self) -> int:
        return int(self.term_delays.max())

    @cached_property
    def windows(self) -> list[tuple[str, int, int]]:
        """Each run of delays in use: the tag, the shortest delay and the longest."""
        starts = np.flatnonzero((np.diff(self.term_tags) != 0) | (np.diff(self.term_delays) != 1))
        runs = np.split(np.arange(len(self.term_tags)), starts + 1)
        delays = self.term_delays.tolist()
        return [(self.tags[self.term_tags[r[0]]], delays[r[0]], delays[r[-1]]) for r in runs]

    @cached_property
    def _weights(self) -> Array:
        return np.abs(self.pls.coefficients) * self.pls.x_scale[:, None]

    def without_unused_tags(self) -> "SensorModel":
        """The same sensor, asking only for the tags that it needs."""
        if self.snv:
            return self
        used, numbers = np.unique(self.term_tags, return_inverse=True)
        return replace(self, tags=[self.tags[tag] for tag in used], term_tags=numbers)

    def prepare(self, readings: Array) -> Array:
        return standard_normal_variate(readings) if self.snv else readings

    def predict(self, X: Array) -> Estimate:
        """Estimate every row of a table whose columns are `tags` and whose rows are in order."""
        if X.ndim != 2 or X.shape[1] != len(self.tags):
            raise ValueError(f"the sensor needs rows of {len(self.tags)} tags, not {X.shape}")
        X = self.prepare(X)
        # In blocks, because the terms of all rows at once can be thousands of times the table.
        rows, layout = np.arange(len(X)), (self.term_tags, self.term_delays)
        parts = row_blocks(len(X), len(self.term_tags))
        found = [vars(self.estimate(delayed(X, rows[part], *layout))).values() for part in parts]
        return Estimate(*map(np.concatenate, zip(*found, strict=True)))

    def estimate(self, terms: Array) -> Estimate:
        """Estimate from one row of terms, or a table of them."""
        missing = ~np.isfinite(terms)
        found = self.pls.diagnose(np.where(missing, np.nan, terms))
        value = found.prediction
        variance = (1 + leverage(self.pls, found.t2))[..., None] * self.error_sd**2
        reliable = (found.t2 <= self.t2_limit) & (found.spe <= self.spe_limit)
        if missing.any():
            # The model fills gaps. At worst that tells nothing, and all err in one direction.
            lost = missing @ self._weights
            variance = variance + lost**2
            value = np.where(lost > self._weights.sum(axis=0) / 2, np.nan, value)
            reliable = reliable & ~missing.any(axis=-1)
        margin = self.quantile * np.sqrt(variance)
        return Estimate(value, value - margin, value + margin, reliable)


def leverage(pls: PLSModel, t2: Array) -> Array:
    return np.asarray(1 / pls.n_rows + t2 / (pls.n_rows - 1))
