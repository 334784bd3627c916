"""`identify`: from recorded inputs and outputs to a model fit for control, with nothing to tune."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from latentloop.models.dynamics.channels import Channels, ChannelSearch
from latentloop.models.dynamics.latent import LatentDynamics
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.noise import Weighting, echoes, has_feedback
from latentloop.models.dynamics.record import Record, prepare
from latentloop.models.dynamics.refinement import Drive, gain_errors, joint_covariance, polish, reweigh
from latentloop.models.dynamics.sections import GAIN, section_prior, to_element
from latentloop.models.dynamics.smooth import Misfit, Windows, fit_smooth
from latentloop.models.dynamics.structure import Response, Search
from latentloop.models.dynamics.transfer import Element, check_sample_time, sampled_blocks
from latentloop.models.plain import Array

FOLDS = 3
NOISE_ROUNDS = 6


def identify(
    U: Any, Y: Any, sample_time: float = 1.0, refine: bool = True, *, constraints: Any = None
) -> DynamicModel:
    """Identify a stable linear plant from evenly spaced rows, in which u[k] first shows in y[k+1].

    Missing values are NaN. With `refine=False` the model is its latent channels alone.
    Each row c of `constraints` says that c · u never changes, as with fractions that sum to one;
    the model then holds for moves that respect them.
    """
    check_sample_time(sample_time)
    study = Study(prepare(U, Y, constraints), sample_time)
    channels = study.find_channels()
    return study.refined_model(channels) if refine else study.latent_model(channels)


def fit_percent(measured: Array, predicted: Array) -> Array:
    """100 (1 - |y - ŷ| / |y - mean|) for each column, over the rows that were measured.

    A column that never moves scores 0.
    """
    spread = np.sqrt(np.nansum((measured - np.nanmean(measured, axis=0)) ** 2, axis=0))
    error = np.sqrt(np.nansum((measured - predicted) ** 2, axis=0))
    return 100 * (1 - np.divide(error, spread, out=np.ones_like(error), where=spread > 0))


class Study:
    """The stages of one identification, which share the smooth estimate and its noise model."""

    def __init__(self, record: Record, sample_time: float) -> None:
        self.record, self.sample_time = record, sample_time
        self.windows = Windows(record.U)
        self.outputs = list(record.Y.T)
        self.smooths = [
            fit_smooth(self.windows, y, np.flatnonzero(~np.isnan(y))) for y in self.outputs
        ]
        fitted = np.array([s.steps.ravel() for s in self.smooths]) @ self.windows.regressors
        plain = [smooth.weighting for smooth in self.smooths]
        self.feedback = has_feedback(record.U, self._residuals(plain, fitted))
        self.weightings = self._echoed(plain, fitted)
        self.misfits = self._misfits(self.weightings)

    def find_channels(self, count: int | None = None) -> Channels:
        return ChannelSearch(self.misfits, self.windows.knots, self.smooths).run(count)

    def latent_model(self, channels: Channels) -> DynamicModel:
        knots = self.windows.knots

        def outputs(channels: Channels) -> Array:
            return channels.steps(knots).reshape(len(self.outputs), -1) @ self.windows.regressors

        refits = []
        for weightings in _folds(self.weightings):
            search = ChannelSearch(self._misfits(weightings), knots, self.smooths)
            refits.append(outputs(search.settle(channels, 10)[0]))
        # The channels' own covariance would take their directions for granted.
        spreads = []
        gains = channels.outward.T @ channels.inward
        for smooth, misfit, gain in zip(self.smooths, self.misfits, gains, strict=True):
            steps, spread = smooth.posterior(misfit, self.windows.ramps)
            spreads.append(spread + np.outer(gain - steps[:, -1], gain - steps[:, -1]))
        covariance = block_diag(*spreads)
        latent = LatentDynamics(channels.in_units(self.record))
        model = self._model(outputs(channels), refits, self.weightings, covariance, latent=latent)
        return replace(model, latent=replace(latent, fit=model.fit))

    def refined_model(self, channels: Channels) -> DynamicModel:
        knots, drive = self.windows.knots, Drive(self.record.U)
        priors = [section_prior(s.lag, s.prior.sum(axis=1).max(), knots[-1]) for s in self.smooths]
        starts = zip(self.misfits, priors, self.smooths, channels.steps(knots), strict=True)
        responses = [Search(m, knots, prior, s.lag).run(steps) for m, prior, s, steps in starts]
        weightings = self.weightings

        def each(work: Any, weightings: list[Weighting], *more: Any) -> list[Any]:
            parts = zip(self.outputs, responses, weightings, priors, strict=True)
            return [work(drive, *part, *more) for part in parts]

        def outputs(responses: list[Response]) -> Array:
            return np.array([drive.output(response) for response in responses])

        responses = each(polish, weightings, 15)
        fitted = outputs(responses)
        for _ in range(NOISE_ROUNDS):
            weightings = self._echoed(each(reweigh, weightings), fitted)
            responses = each(polish, weightings, 5)
            before, fitted = fitted, outputs(responses)
            moved = zip(weightings, fitted - before, strict=True)
            if max(np.sum(weighting(change) ** 2) for weighting, change in moved) < 0.5:
                break
        return self._model(
            fitted,
            [outputs(each(polish, fold, 2)) for fold in _folds(weightings)],
            weightings,
            joint_covariance(each(gain_errors, weightings)),
            latent=LatentDynamics(channels.in_units(self.record)),
            **self._dynamics(responses),
        )

    def _residuals(self, weightings: list[Weighting], fitted: Array) -> Array:
        residuals = np.zeros(fitted.shape)
        for residual, y, output, w in zip(residuals, self.outputs, fitted, weightings, strict=True):
            known = w.settled(y - output)[w.rows]
            residual[w.rows] = known - known.mean()
        return residuals

    def _echoed(self, weightings: list[Weighting], fitted: Array) -> list[Weighting]:
        if not self.feedback:
            return weightings
        heard = echoes(self._residuals(weightings, fitted))
        return [replace(w, echoes=own) for w, own in zip(weightings, heard, strict=True)]

    def _misfits(self, weightings: list[Weighting]) -> list[Misfit]:
        pairs = zip(self.outputs, weightings, strict=True)
        return [Misfit.of(self.windows, y, weighting) for y, weighting in pairs]

    def _dynamics(self, responses: list[Response]) -> dict[str, Any]:
        """The largest section of each pair as its element, and any others as blocks."""
        units = self.record.gain_units
        layers: list[list[list[Element]]] = []
        depth = np.zeros(units.shape, dtype=int)
        for i, response in enumerate(responses):
            for index in np.argsort(-np.abs(response.sections[:, GAIN])):
                j = response.inputs[index]
                if depth[i, j] == len(layers):
                    layers.append([[Element(0.0) for _ in row] for row in units])
                element = to_element(response.sections[index], units[i, j], self.sample_time)
                layers[depth[i, j]][i][j] = element
                depth[i, j] += 1
        blocks = [part for layer in layers[1:] for part in sampled_blocks(layer, self.sample_time)]
        first = layers[0] if layers else [[Element(0.0) for _ in row] for row in units]
        return {"elements": first, "blocks": blocks or None}

    def _model(
        self,
        fitted: Array,
        refits: list[Array],
        weightings: list[Weighting],
        covariance: Array,
        **dynamics: Any,
    ) -> DynamicModel:
        """Score the refits on the rows that each did not see, and return to the plant's units."""
        record = self.record
        offsets, fits = np.zeros(len(fitted)), np.zeros((2, len(fitted)))
        for i, (y, weighting) in enumerate(zip(self.outputs, weightings, strict=True)):
            rows = weighting.rows
            settled = weighting.settled(y - fitted[i]) + fitted[i]
            offsets[i] = (settled - fitted[i])[rows].mean()
            errors = np.zeros((2, len(rows)))
            for block, refit in zip(_blocks(rows), refits, strict=True):
                residual = (settled - refit[i])[rows]
                residual -= np.delete(residual, block).mean()
                errors[:, block] = residual[block], weighting.spectrum.innovations(residual)[block]
            fits[:, i] = fit_percent(y[rows, None], y[rows, None] - errors.T)
        units = record.gain_units.ravel()
        within = np.kron(np.eye(len(fitted)), record.free @ record.free.T) * units
        return DynamicModel(
            self.sample_time,
            record.u0,
            record.y_mean + offsets * record.y_scale,
            gain_covariance=within @ covariance @ within.T,
            noise_sd=record.y_scale * [w.spectrum.innovation_sd for w in weightings],
            fit=fits[0],
            one_step_fit=fits[1],
            **dynamics,
        )


def _blocks(rows: Array) -> list[Array]:
    return np.array_split(np.arange(len(rows)), FOLDS)


def _folds(weightings: list[Weighting]) -> list[list[Weighting]]:
    """For each block of time in turn, every output's weighting without it."""
    return [
        [replace(w, rows=np.delete(w.rows, _blocks(w.rows)[k])) for w in weightings]
        for k in range(FOLDS)
    ]
