"""Latent channels whose directions are fitted to the dynamics.

Static PLS picks directions from how u[k] covaries with y[k], which says little about a plant with
lags. Here each new channel takes the dead time, lag and pair of directions that covary most with
what is still unexplained, and then all channels are fitted together by their free-run error.
"""

from dataclasses import dataclass

import numpy as np

from latentloop.models.dynamics.descent import Prior, descend
from latentloop.models.dynamics.latent import Channel
from latentloop.models.dynamics.record import ScaledRecord
from latentloop.models.dynamics.sections import (
    ABSENT,
    DELAY,
    GAIN,
    T1,
    T2,
    catalogue,
    section_prior,
    sensitivities,
    step_responses,
)
from latentloop.models.dynamics.smooth import Misfit, Smooth
from latentloop.models.plain import Array
from latentloop.models.threads import LARGE, mapped

# What each parameter of a new channel must take off the weighted sum of squares.
PRICE = 2.0
MAX_CHANNELS = 24
SHAPE = [DELAY, T1, T2]


@dataclass
class Channels:
    """A row for each channel: its dead time and two times, its input and its output direction."""

    rows: Array
    n_inputs: int

    @property
    def sections(self) -> Array:
        sections = np.tile(ABSENT, (len(self.rows), 1))
        sections[:, GAIN], sections[:, SHAPE] = 1.0, self.rows[:, :3]
        return sections

    @property
    def inward(self) -> Array:
        return self.rows[:, 3 : 3 + self.n_inputs]

    @property
    def outward(self) -> Array:
        return self.rows[:, 3 + self.n_inputs :]

    def steps(self, times: Array) -> Array:
        """Outputs x inputs x times."""
        shapes = step_responses(self.sections, times)
        return np.einsum("ci,cj,ct->ijt", self.outward, self.inward, shapes)

    def in_units(self, record: ScaledRecord) -> list[Channel]:
        """As ARX channels in the plant's units, the strongest first."""
        channels = []
        sizes = np.linalg.norm(self.inward, axis=1)
        for c in np.argsort(-sizes * np.linalg.norm(self.outward, axis=1)):
            numerator, denominator, delay = _arx(self.sections[c])
            inward = self.inward[c] / sizes[c] / record.u_scale
            outward = self.outward[c] * sizes[c] * record.y_scale
            channels.append(Channel(numerator, denominator, inward, outward, delay))
        return channels


class ChannelSearch:
    def __init__(self, misfits: list[Misfit], knots: Array, smooths: list[Smooth]) -> None:
        self.knots = knots
        self.n_outputs, self.n_inputs = len(misfits), len(smooths[0].steps)
        self.grams = np.array([misfit.gram for misfit in misfits])
        # The curvature only steers the descent, so half the digits do where its time matters.
        self._rounded = self.grams.astype(np.float32) if self.grams.size > 2 * LARGE else self.grams
        self.pulls = np.array([misfit.pull for misfit in misfits])
        self.total = sum(misfit.total for misfit in misfits)
        sizes = np.array([np.abs(smooth.steps).max() + 1e-9 for smooth in smooths])
        lags = np.array([smooth.lag for smooth in smooths])
        self.lag = float(np.exp(np.average(np.log(lags), weights=sizes)))
        self.longest_lag = float(lags[sizes >= 0.1 * sizes.max()].max())
        shape = section_prior(self.lag, 1.0, knots[-1])
        loadings = np.ones(self.n_inputs + self.n_outputs)
        self.prior = Prior(
            np.append(shape.mean[SHAPE], 0 * loadings),
            np.append(shape.precision[SHAPE], loadings / (2 * sizes.max() + 0.5)),
            np.append(shape.low[SHAPE], -np.inf * loadings),
            np.append(shape.high[SHAPE], np.inf * loadings),
        )

    def run(self, count: int | None = None, start: Channels | None = None) -> Channels:
        """Add channels while they pay for their parameters, or until there are `count`."""
        starts = catalogue(self.knots, self.longest_lag)
        starts[:, T2] = starts[:, T1] - 2.5
        steps = step_responses(starts, self.knots)
        own = np.empty((len(steps), self.n_outputs, self.n_inputs, self.n_inputs))
        for j, strip in enumerate(_strips(self.grams, len(self.knots))):
            half = (steps @ strip).reshape(self.n_outputs, len(steps), -1, len(self.knots))
            own[:, :, j, j:] = own[:, :, j:, j] = np.vecdot(half, steps[:, None]).swapaxes(0, 1)
        none = Channels(np.empty((0, len(self.prior.mean))), self.n_inputs)
        channels, cost = self._settle(start or none, 10)
        price = PRICE * (len(self.prior.mean) - 1)
        most = count or min(MAX_CHANNELS, 2 * self.n_outputs * self.n_inputs + 1)
        while len(channels.rows) < most:
            row = self._next(channels, starts, steps, own)
            trial = Channels(np.vstack([channels.rows, row]), self.n_inputs)
            trial, trial_cost = self._settle(trial, 5)
            # A first channel must stand out from all that a search could find in noise.
            if not count and trial_cost > cost - price - 12 * (not len(channels.rows)):
                break
            channels, cost = trial, trial_cost
        return self._settle(channels, 10)[0] if start else channels

    def _settle(self, channels: Channels, steps: int) -> tuple[Channels, float]:
        """Fit the shapes and directions of all channels together."""
        if not len(channels.rows):
            return channels, self.total
        x = channels.rows.reshape(1, -1)
        prior = self.prior.tiled(len(channels.rows))
        x, cost = descend(self._squares, x, np.ones(x.shape, dtype=bool), prior, steps, 0.5)
        return Channels(x.reshape(channels.rows.shape), self.n_inputs), cost[0]

    def _left(self, steps: Array) -> Array:
        return self.pulls - (self.grams @ steps.reshape(self.n_outputs, -1, 1))[..., 0]

    def _next(self, channels: Channels, starts: Array, steps: Array, own: Array) -> Array:
        """The best single channel to add, by alternating least squares for every start at once."""
        left = self._left(channels.steps(self.knots)).reshape(self.n_outputs, self.n_inputs, -1)
        cross = (left @ steps.T).transpose(2, 0, 1)
        ridge = self.prior.precision[-1]
        sizes = np.einsum("sijj->sij", own) + ridge
        inward = np.eye(self.n_inputs)[(cross**2 / sizes).max(axis=1).argmax(axis=1)]
        for _ in range(3):
            sizes = np.einsum("sijl,sj,sl->si", own, inward, inward) + ridge
            outward = np.vecdot(cross, inward[:, None]) / sizes
            outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-300
            gram = np.einsum("sijl,si->sjl", own, outward**2) + ridge * np.eye(self.n_inputs)
            pull = np.einsum("sij,si->sj", cross, outward)
            inward = np.linalg.solve(gram, pull[..., None])[..., 0]
            merit = np.vecdot(inward, pull)
            size = np.linalg.norm(inward, axis=1, keepdims=True) + 1e-300
            inward /= size
        best = np.argmax(merit)
        root = np.sqrt(size[best])
        return np.concatenate([starts[best, SHAPE], inward[best] * root, outward[best] * root])

    def _squares(self, x: Array) -> tuple[Array, Array, Array]:
        channels = Channels(x.reshape(-1, len(self.prior.mean)), self.n_inputs)
        count, inward, outward = len(channels.rows), channels.inward, channels.outward
        shapes, slopes = sensitivities(channels.sections, self.knots)
        by_shape = (inward[:, None, :, None] * slopes[:, SHAPE, None, :]).reshape(3 * count, -1)
        steps = outward.T @ (inward[:, :, None] * shapes[:, None, :]).reshape(count, -1)
        left = self._left(steps)
        by_input = shapes @ left.reshape(self.n_outputs, self.n_inputs, -1).mT
        pulls = np.dstack([(left @ by_shape.T).reshape(-1, count, 3), by_input])
        products = _products(self._rounded, shapes, by_shape)

        # A shape or an input loading moves every output along its signal, by the output loading.
        # An output loading moves that output alone, along the channel's whole response.
        shared, own = slice(3 + self.n_inputs), 3 + self.n_inputs + np.arange(self.n_outputs)
        loadings = inward.astype(products.dtype)
        with_whole = np.einsum("icadj,dj->icad", products[..., 3:], loadings)
        curvature = np.zeros(channels.rows.shape * 2)
        both = (outward.T[:, :, None] * outward.T[:, None, :]).astype(products.dtype)
        curvature[:, shared, :, shared] = np.einsum("icd,icadb->cadb", both, products)
        curvature[:, shared, :, own[0] :] = mixed = np.einsum("ci,icad->cadi", outward, with_whole)
        curvature[:, own[0] :, :, shared] = mixed.transpose(2, 3, 0, 1)
        curvature[:, own, :, own] = np.einsum("cj,icjd->icd", inward, with_whole[:, :, 3:])
        downhill = np.hstack(
            [
                np.einsum("ci,ica->ca", outward, pulls),
                np.einsum("cj,icj->ci", inward, pulls[..., 3:]),
            ]
        )
        cost = self.total - np.vdot(steps, self.pulls + left)
        return cost[None], downhill.reshape(1, -1), curvature.reshape(1, x.size, -1)


def _strips(grams: Array, knots: int) -> list[Array]:
    """Each input's rows from its own columns on, which is all there is to symmetric matrices."""
    return [grams[:, first : first + knots, first:] for first in range(0, grams.shape[1], knots)]


def _products(grams: Array, shapes: Array, by_shape: Array) -> Array:
    """For each output, the products of the channels' signals with each other, through its Gram.

    A signal is the derivative of a channel's step responses by one of its three shape parameters
    or by an input loading. The second kind is its shape, and zero outside its own input.
    """
    (count, knots), inputs = shapes.shape, grams.shape[1] // shapes.shape[1]
    shapes, by_shape = shapes.astype(grams.dtype), by_shape.astype(grams.dtype)
    products = np.empty((len(grams), *2 * (count, 3 + inputs)), grams.dtype)

    def fill(own: Array, grams: Array) -> None:
        half = by_shape @ grams
        own[:, :, :3, :, :3] = (half @ by_shape.T).reshape(-1, count, 3, count, 3)
        mixed = (half.reshape(-1, knots) @ shapes.T).reshape(-1, count, 3, inputs, count)
        own[:, :, :3, :, 3:] = mixed.swapaxes(3, 4)
        own[:, :, 3:, :, :3] = mixed.transpose(0, 4, 3, 1, 2)
        for j, strip in enumerate(_strips(grams, knots)):
            part = (shapes @ strip).reshape(-1, knots) @ shapes.T
            part = part.reshape(-1, count, inputs - j, count)
            own[:, :, 3 + j, :, 3 + j :] = part.swapaxes(2, 3)
            own[:, :, 3 + j :, :, 3 + j] = part.swapaxes(1, 3)

    mapped(fill, np.array_split(products, 2), np.array_split(grams, 2), size=grams.size)
    return products


def _arx(section: Array) -> tuple[Array, Array, int]:
    """The exact ARX coefficients and whole dead time of a second-order section."""
    first, second = np.exp(section[[T1, T2]])
    denominator = np.poly(np.exp(np.roots([first * second, first, 1.0]))).real
    delay = int(section[DELAY])
    pulses = np.diff(step_responses(section[None], delay + np.arange(1.0, 4.0))[0], prepend=0)
    return np.convolve(pulses, denominator)[:3], denominator, delay
