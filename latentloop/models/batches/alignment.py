"""Place each row of a batch on a common grid, so that batches of unequal length compare."""

from dataclasses import dataclass, replace

import numpy as np

from latentloop.models.means import column_means
from latentloop.models.plain import Array

ALIGNMENTS = ("auto", "time", "warp", "indicator", "stretch")
_PACE_PENALTY = 4.0
_WORST_MISMATCH = 25.0
# Warping costs the square of the length, so long batches are thinned to at least this many points.
_WARP_POINTS = 250


@dataclass
class Alignment:
    """All methods but `stretch` use only the rows so far, and so suit a running batch.

    `reference` holds, for each point of the grid, the typical row (`warp`) or the typical value of
    column `indicator` (`indicator`). Warping compares the means of `stride` rows at a time.
    """

    method: str
    length: int
    reference: Array | None = None
    weights: Array | None = None
    indicator: int | None = None
    stride: int = 1

    def __post_init__(self) -> None:
        needs = {"warp": self.weights, "indicator": self.indicator}
        if self.method not in ALIGNMENTS[1:]:
            raise ValueError(f"align must be one of {', '.join(ALIGNMENTS)}, not {self.method!r}")
        if self.method in needs and (
            needs[self.method] is None or np.shape(self.reference)[:1] != (self.length,)  # type: ignore[arg-type]
        ):
            raise ValueError(f"the {self.method} alignment lacks its reference")
        if not 1 <= self.stride <= self.length:
            raise ValueError(f"the stride must be from 1 to {self.length}, not {self.stride}")

    def positions(self, rows: Array) -> Array:
        """The point of the grid that each row has reached. It never goes back."""
        if self.method == "time":
            return np.minimum(np.arange(len(rows)), self.length - 1)
        if self.method == "stretch":
            return np.linspace(0, self.length - 1, len(rows)).round().astype(int)
        found = self._warp(rows) if self.method == "warp" else self._follow(rows)
        return np.maximum.accumulate(found)

    def align(self, rows: Array) -> Array:
        """A finished batch with one row for each point of the grid."""
        return rows[first_rows(self.positions(rows), self.length)]

    def _follow(self, rows: Array) -> Array:
        levels = np.asarray(self.reference)
        sign = np.sign(levels[-1] - levels[0])
        values = np.nan_to_num(sign * rows[:, self.indicator], nan=-np.inf)
        return np.searchsorted(sign * (levels[1:] + levels[:-1]) / 2, values)

    def _warp(self, rows: Array) -> Array:
        """Between one stride's end and the next, a batch is taken to keep the usual pace."""
        stride = self.stride
        seen, typical = (
            _means(np.asarray(table), stride) * self.weights for table in (rows, self.reference)
        )
        ends = stride * (np.append(-1, _cheapest_ends(seen, typical)) + 1) - 1
        strides, since = np.divmod(np.arange(1, len(rows) + 1), stride)
        return np.minimum(ends[strides] + since, self.length - 1)


def _means(rows: Array, stride: int) -> Array:
    """The mean of each whole run of `stride` rows; NaN where it has no value."""
    runs = rows[: len(rows) // stride * stride].reshape(-1, stride, rows.shape[1])
    return column_means(runs.swapaxes(0, 1))


def _cheapest_ends(rows: Array, reference: Array) -> Array:
    """Open-ended dynamic time warping: the end of the cheapest path so far, row by row."""
    cost = np.full(len(reference) + 3, np.inf)
    cost[2] = 0
    skipped_two, skipped, usual, stayed = cost[:-3], cost[1:-2], cost[2:-1], cost[3:]
    columns, found = reference.T.copy(), np.empty(len(rows), dtype=int)
    for at, row in enumerate(rows[:, :, None]):
        # The cap keeps one broken sensor from steering the alignment; a gap costs it too.
        mismatch = np.fmin(np.square(row - columns), _WORST_MISMATCH).sum(axis=0)
        off_pace = np.minimum(np.minimum(stayed, skipped), skipped_two + 2 * _PACE_PENALTY)
        cost[3:] = np.minimum(usual, off_pace + _PACE_PENALTY) + mismatch
        cost[2] = np.inf
        found[at] = stayed.argmin()
    return found


def first_rows(positions: Array, length: int) -> Array:
    """For each point of the grid the first row to reach it, or the last row if none did."""
    return np.minimum(np.searchsorted(positions, np.arange(length)), len(positions) - 1)


def fit_alignment(
    batches: list[Array], method: str = "auto", indicator: int | None = None
) -> Alignment:
    """`auto` follows an indicator if given, the clock if the lengths are equal, and else warps."""
    lengths = [len(batch) for batch in batches]
    if method == "auto":
        method = "time" if len(set(lengths)) == 1 else "warp"
        method = method if indicator is None else "indicator"
    if (method == "indicator") != (indicator is not None):
        raise ValueError(
            f"an indicator column goes with align='indicator', and align is {method!r}"
        )
    length = int(np.median(lengths))
    if method not in ("warp", "indicator"):
        return Alignment(method, length)
    stretched = np.array([Alignment("stretch", length).align(batch) for batch in batches])
    stride = max(length // _WARP_POINTS, 1)
    reference, weights = _typical(stretched, stride)
    if indicator is not None:
        steps = np.diff(reference[:, indicator])
        if abs(steps.sum()) <= 0.5 * np.abs(steps).sum():
            raise ValueError("the indicator column must rise or fall steadily through a batch")
        levels = np.linspace(reference[0, indicator], reference[-1, indicator], length)
        return Alignment(method, length, levels, indicator=indicator)
    alignment = Alignment(method, length, reference, weights, stride=stride)
    for _ in range(2):
        aligned = np.array([alignment.align(batch) for batch in batches])
        reference, weights = _typical(aligned, stride)
        alignment = replace(alignment, reference=reference, weights=weights)
    return alignment


def mean_trajectory(aligned: Array) -> Array:
    """The mean over batches; a point that no batch measured is interpolated in time."""
    counts = (~np.isnan(aligned)).sum(axis=0)
    mean = np.nansum(aligned, axis=0) / np.maximum(counts, 1)
    for column, seen in zip(mean.T, counts.T > 0, strict=True):
        if seen.any() and not seen.all():
            column[~seen] = np.interp(np.flatnonzero(~seen), np.flatnonzero(seen), column[seen])
    return mean


def _typical(aligned: Array, stride: int) -> tuple[Array, Array]:
    """The mean trajectory, and weights that favour the variables which keep closest to it."""
    reference = mean_trajectory(aligned)
    spread = np.sqrt(np.square(np.nan_to_num(aligned - reference)).mean(axis=(0, 1)))
    spread = np.maximum(spread, np.ptp(reference, axis=0) * stride / len(reference) / 2)
    return reference, 1 / np.where(spread > 1e-12 * np.abs(reference).max(axis=0), spread, np.inf)
