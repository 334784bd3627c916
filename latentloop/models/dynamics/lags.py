"""Looking back along a signal: delays, moving averages, and the spans to take them over."""

import numpy as np

from latentloop.models.plain import Array


def delayed(signal: Array, samples: int) -> Array:
    """A copy of `signal` moved `samples` rows later, with zeros before it."""
    moved = np.zeros(signal.shape)
    moved[samples:] = signal[: max(len(signal) - samples, 0)]
    return moved


def past_means(signals: Array, spans: Array) -> Array:
    """Signals x spans x times: the mean of the last few values, not counting the present one."""
    totals = np.cumsum(signals, axis=1)
    means = np.zeros((len(signals), len(spans), signals.shape[1]))
    for mean, span in zip(means.swapaxes(0, 1), spans, strict=True):
        mean[:, 1:] = totals[:, :-1]
        mean[:, span + 1 :] -= totals[:, : -span - 1]
        mean /= span
    return means


def widening(end: float, growth: float) -> Array:
    """Whole numbers from 1 to about `end`: every one at first, then ever further apart."""
    numbers = [1]
    while numbers[-1] < end:
        numbers.append(max(numbers[-1] + 1, round(numbers[-1] * growth)))
    return np.array(numbers)
