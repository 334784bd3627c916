"""Low-order responses with a dead time, from which both the latent and the refined model are built.

A section is (gain + lead (T1 + T3) s) exp(-delay s) / ((T1 T2 s² + T1 s + 1)(T3 s + 1)), with time
in samples. It is a row of six numbers, with the times as logarithms, which keeps every section
stable. A time that a section does without is too short to see.
"""

import numpy as np

from latentloop.models.dynamics.descent import Prior
from latentloop.models.dynamics.transfer import Element
from latentloop.models.plain import Array

GAIN, DELAY, T1, T2, LEAD, T3 = range(6)
ABSENT = np.array([0.0, 0.0, 0.0, -16.0, 0.0, -17.0])
SHORTEST = 0.05
NUDGE = 1e-5
_TIMES, _LINEAR = np.array([T1, T2, T3]), np.array([GAIN, DELAY, LEAD])
_OPTIONAL, _NUDGES = np.arange(6) >= T2, NUDGE * np.eye(6)


def unused(sections: Array) -> Array:
    """Which of the optional parameters the sections do without."""
    return (sections == ABSENT) & _OPTIONAL


def section_prior(
    lag: float, gain_variance: float, longest: float, slowest: float = np.inf
) -> Prior:
    """A wide prior about the time scale `lag`, which decides only what the data leave open.

    No time is over `longest`, and no time constant over `slowest`.
    """
    typical, least, most = np.log([lag, SHORTEST, min(longest, slowest)])
    gain_sd = 2 * np.sqrt(gain_variance + 1e-2)
    return Prior(
        np.array([0.0, 0.0, typical, typical - 2, 0.0, typical]),
        np.array([gain_sd, 3 * lag + 10, 1.0, 2.0, gain_sd / 2, 1.5]) ** -2.0,
        np.array([-np.inf, 0.0, least, least, -np.inf, least + 0.1]),
        np.array([np.inf, longest, most, most, np.inf, most + 0.1]),
    )


def step_responses(sections: Array, times: Array) -> Array:
    """Sections x times."""
    return _responses(sections, times)[:, 0]


def sensitivities(sections: Array, times: Array) -> tuple[Array, Array]:
    """The step responses, and their derivatives as sections x parameters x times."""
    count = len(sections)
    which, time = np.nonzero(~unused(sections).take(_TIMES, axis=1))
    parameter = _TIMES[time]
    nudged = sections[which] + _NUDGES[parameter]
    responses = _responses(np.concatenate([sections, nudged]), times)
    steps = responses[:count, 0]
    slopes = np.zeros((count, 6, len(times)))
    slopes[:, _LINEAR] = responses[:count, 1:]
    slopes[which, parameter] = (responses[count:, 0] - steps[which]) / NUDGE
    return steps, slopes


def settling_time(sections: Array) -> float:
    """When the slowest of the sections has settled to six digits."""
    slowest = _poles(*np.exp(sections.T[_TIMES])).real.max(axis=0)
    return float((sections[:, DELAY] - 14 / slowest).max()) + 2


def to_element(section: Array, gain_unit: float, sample_time: float) -> Element:
    """The section in the plant's units."""
    first, second, third = np.exp(section[_TIMES]) * sample_time * ~unused(section)[_TIMES]
    lags, denominator = [first], []
    if 4 * second > first:
        lags, denominator = [], [first * second, first, 1.0]
    elif second:
        lags = list(first * (1 + np.array([1, -1]) * np.sqrt(1 - 4 * second / first)) / 2)
    lead = section[LEAD] * (first + third) / section[GAIN] if section[LEAD] else 0.0
    return Element(
        float(section[GAIN] * gain_unit),
        tuple(sorted((float(lag) for lag in [*lags, third] if lag), reverse=True)),
        (float(lead),) if lead else (),
        float(section[DELAY] * sample_time),
        denominator=tuple(map(float, denominator)),
    )


def catalogue(knots: Array, lag: float) -> Array:
    """First-order sections of unit gain over all dead times and lags, where searches start."""
    delays = np.append([0.0, 1.0], knots[knots < 8 * lag + 10][1::2])
    lags = np.log(np.geomspace(0.4, min(4 * lag + 2, knots[-1]), 10))
    grid = np.tile(ABSENT, (len(delays), len(lags), 1))
    grid[..., GAIN], grid[..., DELAY], grid[..., T1] = 1.0, delays[:, None], lags
    return grid.reshape(-1, 6)


def _poles(first: Array, second: Array, third: Array) -> Array:
    """Poles x sections. The first two may be a complex pair."""
    # Partial fractions need distinct poles, so equal ones are parted by a hair.
    gap = 1 - 4 * second / first
    gap[np.abs(gap) < 1e-9] = 1e-9
    half = -0.5 - 0.5 * np.sqrt(gap, dtype=complex)
    return np.array([1 / (first * half), half / second, -(1 + 1e-7) / third])


def _responses(sections: Array, times: Array) -> Array:
    """Sections x (step response, its derivatives by gain, delay and lead) x times."""
    gain, lead = sections[:, GAIN], sections[:, LEAD]
    first, second, third = np.exp(sections.T[_TIMES])
    poles = _poles(first, second, third)
    twice = np.concatenate([poles, poles])
    others, rest = twice[1:4], twice[2:5]
    plain = -others * rest / ((poles - others) * (poles - rest))
    led = plain * poles * (first + third)
    whole = gain * plain + lead * led
    residues = np.array([whole, plain, -whole * poles, led])

    # The modes are the three decays, and the step itself.
    elapsed = times - sections[:, DELAY, None]
    started = elapsed > 1e-5
    exponents = poles.real[:, :, None] * elapsed
    modes = np.zeros((4, *elapsed.shape))
    modes[3] = started
    np.exp(exponents, out=modes[:3], where=(exponents > -30) & started)
    weights = np.zeros((len(sections), 4, 4))
    weights[:, :, :3] = residues.real.transpose(2, 0, 1)
    weights[:, 0, 3], weights[:, 1, 3] = gain, 1
    # A complex pair gives a cosine and a sine, which cost far less than complex exponentials.
    if len(pairs := poles[0].imag.nonzero()[0]):
        angles = poles[0].imag[pairs, None] * elapsed[pairs]
        modes[0, pairs] *= np.cos(angles)
        modes[1, pairs] *= np.sin(angles)
        doubled = 2 * residues[:, 0, pairs].T
        weights[pairs, :, 0], weights[pairs, :, 1] = doubled.real, -doubled.imag
    return weights @ modes.swapaxes(0, 1)
