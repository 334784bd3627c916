"""From one lively record to a model fit for control, in which only proven effects are kept."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from latentloop.models.dynamics.channels import Channels, ChannelSearch
from latentloop.models.dynamics.collinear import principal_axes, rotated, unrotated
from latentloop.models.dynamics.feedback import (
    echoes,
    has_feedback,
    hints_at_feedback,
    widened,
)
from latentloop.models.dynamics.integrators import (
    check_stable,
    find_ramps,
    has_slope,
    joined,
    summed,
)
from latentloop.models.dynamics.latent import LatentDynamics
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.noise import Weighting
from latentloop.models.dynamics.record import ScaledRecord, prepare
from latentloop.models.dynamics.refinement import Drive, Fit
from latentloop.models.dynamics.scores import fit_percent, held_out, misfit
from latentloop.models.dynamics.sections import GAIN, section_prior, to_element
from latentloop.models.dynamics.smooth import FirstEstimate, Misfit
from latentloop.models.dynamics.structure import StructureSearch, Terms
from latentloop.models.dynamics.transfer import Element, check_sample_time, sampled_blocks
from latentloop.models.dynamics.uncertainty import covariances
from latentloop.models.plain import Array
from latentloop.models.threads import Answer, mapped, one_thread

NOISE_ROUNDS = 6
# A slope that takes over this share of the record to form is the doing of a load or a bend.
SLOPE_FORMS = 0.1
# How many times the smooth estimate's gains count in the fit of the channels. Left to the rows
# alone, a few channels give up the weak gain directions, which the rows barely show, to fit others.
# Drift lessens it, because the smooth gains then lean on their prior and come out too small.
ANCHOR = 10.0


@one_thread()
def identify(
    U: Any, Y: Any, sample_time: float = 1.0, refine: bool = True, *, constraints: Any = None
) -> DynamicModel:
    """Identify a linear plant from evenly spaced rows, in which u[k] first shows in y[k+1].

    Missing values are NaN. Outputs that integrate are found, and an unstable plant is refused.
    With `refine=False` the model is its latent channels alone, which always settle.
    Each row c of `constraints` says that c · u never changes, as with fractions that sum to one;
    the model then holds for moves that respect them.
    """
    check_sample_time(sample_time)
    record = prepare(U, Y, constraints)
    check_stable(record)
    if not refine:
        return Study(FirstEstimate(record), sample_time).latent_model()
    models = [_refined(record, sample_time)]
    if (axes := principal_axes(record)) is not None:
        models.append(unrotated(_refined(rotated(record, axes), sample_time), record, axes))
    return min(models, key=lambda model: np.log(model.noise_sd).sum())  # type: ignore[arg-type]


def _refined(record: ScaledRecord, sample_time: float) -> DynamicModel:
    first = FirstEstimate(record)
    ramps = find_ramps(first)
    while ramps.any():
        sums = summed(record.of_outputs(ramps))
        study = Study(FirstEstimate(sums, hopeful=True), sample_time)
        if (sloping := has_slope(study.refined_model(), record)).all():
            of_sums = study.refined_model(slowest=SLOPE_FORMS * len(record.U))
            settling = None
            if not ramps.all():
                others = FirstEstimate(record.of_outputs(~ramps))
                settling = Study(others, sample_time).refined_model()
            return joined(record, ramps, of_sums, settling)
        ramps[ramps] = sloping
    return Study(first, sample_time).refined_model()


def _outputs(fits: list[Fit]) -> Array:
    return np.array([fit.output for fit in fits])


class Study:
    """The stages of one identification, which share the smooth estimate and its noise model.

    Each search runs first as a trial without the held-out rows, which score it, and then goes on
    with all rows. `n_channels` fixes the number of latent channels.
    """

    def __init__(
        self, first: FirstEstimate, sample_time: float, n_channels: int | None = None
    ) -> None:
        self.record = record = first.record
        self.sample_time, self.windows, self.same_row = sample_time, first.windows, first.same_row
        self.outputs, self.smooths = first.outputs, first.smooths
        fitted = self.windows.outputs(np.array([smooth.steps for smooth in self.smooths]))
        plain = [smooth.weighting for smooth in self.smooths]
        self.feedback = has_feedback(record.U, self._residuals(plain, fitted))
        self.weightings = self._echoed(plain, fitted)
        self.trial_weightings = [
            replace(w, rows=w.rows[~held_out(len(w.rows))]) for w in self.weightings
        ]
        self.misfits = self._misfits(self.weightings)
        self.trial_misfits = self._misfits(self.trial_weightings)
        pairs = zip(self.smooths, self.misfits, strict=True)
        self.smooth_gains = [smooth.posterior(m, self.windows.ramps) for smooth, m in pairs]
        self.trial_channels, self.channels = self._find_channels(n_channels)
        self.latent_scores = self._scores(self._run(self.trial_channels))
        self.latent = LatentDynamics(self.channels.in_units(record), self.latent_scores[0])

    def latent_model(self) -> DynamicModel:
        # The channels' own covariance would take their directions for granted.
        gains = self.channels.outward.T @ self.channels.inward
        spreads = [
            spread + np.outer(gain - smooth, gain - smooth)
            for gain, (smooth, spread) in zip(gains, self.smooth_gains, strict=True)
        ]
        fitted = self._run(self.channels)
        return self._model(fitted, self.latent_scores, self.weightings, block_diag(*spreads))

    def refined_model(self, slowest: float = np.inf) -> DynamicModel:
        drive, starts = Drive(self.record.U), self.trial_channels.steps(self.windows.knots)
        searched = [self._search(i, drive, steps, slowest) for i, steps in enumerate(starts)]
        trials = self._each(lambda pair: pair[0].polished(2), searched)
        fits = self._each(lambda pair: pair[1].polished(15), searched)
        fits = self._each(Fit.without_drift, self._with_noise(fits))
        weightings = [fit.weighting for fit in fits]
        coloured = any(w.spectrum.coloured for w in weightings)
        if coloured and not self._may_have_feedback(weightings, _outputs(fits)):
            for i, flatter in enumerate(self._each(Fit.for_free_run, fits)):
                if flatter is not (fit := fits[i]):
                    unseen = replace(flatter.weighting, rows=trials[i].weighting.rows)
                    trials[i] = trials[i].weighted(unseen).polished(10)
                    fits[i] = flatter.weighted(fit.weighting)
        scores, (covariance, steps) = self._scores(_outputs(trials)), covariances(fits)
        within = self.record.free @ self.record.free.T * self.record.gain_units[:, None]
        dynamics = self._dynamics([fit.terms for fit in fits])
        dynamics["step_covariance"] = within @ steps @ within.mT
        return self._model(_outputs(fits), scores, weightings, covariance, **dynamics)

    def _find_channels(self, count: int | None) -> tuple[Channels, Channels]:
        """The trial's channels, and those of all rows."""
        trial = ChannelSearch(self.trial_misfits, self.windows.knots, self.smooths).run(count)
        parts = zip(self.misfits, self.smooth_gains, self.smooths, strict=True)
        anchored = [
            own.anchored(gains, spread * smooth.weighting.spectrum.drift / ANCHOR)
            for own, (gains, spread), smooth in parts
        ]
        return trial, ChannelSearch(anchored, self.windows.knots, self.smooths).run(count, trial)

    def _search(self, i: int, drive: Drive, steps: Array, slowest: float) -> tuple[Fit, Fit]:
        """Output i's trial fit and its fit to all rows, as yet fitted only at the knots."""
        knots, y, smooth = self.windows.knots, self.outputs[i], self.smooths[i]
        lag = min(smooth.lag, slowest / 2)
        prior = section_prior(lag, smooth.prior.sum(axis=1).max(), knots[-1], slowest)
        # Pure noise costs about one for each row, or less where the spectrum's floor overstates it.
        noise = min(len(self.trial_weightings[i].rows), self.trial_misfits[i](smooth.steps))
        first = StructureSearch(self.trial_misfits[i], knots, prior, lag).begin(
            steps, 1.1 * noise + 100
        )
        final = StructureSearch(self.misfits[i], knots, prior, lag).improve(first)
        return (
            Fit(drive, y, prior, first, self.trial_weightings[i]),
            Fit(drive, y, prior, final, self.weightings[i]),
        )

    def _with_noise(self, fits: list[Fit]) -> list[Fit]:
        """Estimate the noise and fit the terms in turn, until the outputs hardly move."""
        for _ in range(NOISE_ROUNDS):
            before = _outputs(fits)
            weightings = self._echoed(self._each(Fit.new_weighting, fits), before)
            fits = self._each(lambda fit, w: fit.weighted(w).polished(5), fits, weightings)
            moved = zip(weightings, _outputs(fits) - before, strict=True)
            if max(np.sum(weighting(change) ** 2) for weighting, change in moved) < 0.5:
                break
        return fits

    def _run(self, channels: Channels) -> Array:
        return self.windows.outputs(channels.steps(self.windows.knots))

    def _residuals(self, weightings: list[Weighting], fitted: Array) -> Array:
        residuals = np.zeros(fitted.shape)
        for residual, y, output, w in zip(residuals, self.outputs, fitted, weightings, strict=True):
            known = w.settled(y - output)[w.rows]
            residual[w.rows] = known - known.mean()
        return residuals

    def _may_have_feedback(self, weightings: list[Weighting], fitted: Array) -> bool:
        residuals = self._residuals(weightings, fitted)
        return self.feedback or hints_at_feedback(self.record.U, residuals)

    def _echoed(self, weightings: list[Weighting], fitted: Array) -> list[Weighting]:
        if not self.feedback:
            return weightings
        heard = echoes(self._residuals(weightings, fitted))
        return [replace(w, echoes=own) for w, own in zip(weightings, heard, strict=True)]

    def _misfits(self, weightings: list[Weighting]) -> list[Misfit]:
        return self._each(partial(Misfit.of, self.windows), self.outputs, weightings)

    def _each(self, job: Callable[..., Answer], *columns: Iterable) -> list[Answer]:
        return mapped(job, *columns, size=self.windows.size)

    def _dynamics(self, responses: list[Terms]) -> dict[str, Any]:
        """The largest section of each pair as its element, and any others as blocks."""
        units = self.record.gain_units
        layers: list[list[list[Element]]] = []
        depth = np.zeros(units.shape, dtype=int)
        for i, terms in enumerate(responses):
            for index in np.argsort(-np.abs(terms.sections[:, GAIN])):
                j = terms.inputs[index]
                if depth[i, j] == len(layers):
                    layers.append([[Element(0.0) for _ in row] for row in units])
                element = to_element(terms.sections[index], units[i, j], self.sample_time)
                layers[depth[i, j]][i][j] = element
                depth[i, j] += 1
        blocks = [part for layer in layers[1:] for part in sampled_blocks(layer, self.sample_time)]
        first = layers[0] if layers else [[Element(0.0) for _ in row] for row in units]
        return {"elements": first, "blocks": blocks or None}

    def _scores(self, trials: Array) -> Array:
        """The free-run fit, one-step fit and misfit of trial outputs, on rows they did not see."""
        fits = []
        for y, later, trial, smooth in zip(
            self.record.Y.T, self.outputs, trials, self.smooths, strict=True
        ):
            rows, spectrum = smooth.weighting.rows, smooth.weighting.spectrum
            held = held_out(len(rows))
            residual = replace(smooth.weighting, rows=rows[~held]).settled(later - trial)[rows]
            residual -= residual[~held].mean()
            errors = np.column_stack([residual, spectrum.innovations(residual)])[held]
            percent = fit_percent(y[rows[held], None], y[rows[held], None] - errors)
            fits.append([*percent, misfit(trial[rows], residual, held)])
        return np.transpose(fits)

    def _model(
        self,
        fitted: Array,
        scores: Array,
        weightings: list[Weighting],
        covariance: Array,
        **dynamics: Any,
    ) -> DynamicModel:
        """The model in the plant's units."""
        record = self.record
        offsets = [
            w.spectrum.forecast_level(w.settled(y - output)[w.rows])
            for y, output, w in zip(self.outputs, fitted, weightings, strict=True)
        ]
        units = record.gain_units.ravel()
        within = np.kron(np.eye(len(fitted)), record.free @ record.free.T) * units
        model = partial(
            DynamicModel,
            self.sample_time,
            record.u0,
            record.y_mean + offsets * record.y_scale,
            latent=self.latent,
            same_row=self.same_row * record.gain_units if self.same_row.any() else None,
            noise_sd=record.y_scale * [w.spectrum.innovation_sd for w in weightings],
            fit=scores[0],
            one_step_fit=scores[1],
            misfit=scores[2],
            input_names=record.input_names,
            **dynamics,
        )
        if self.feedback:
            covariance = widened(covariance, model().gain / record.gain_units)
        return model(gain_covariance=within @ covariance @ within.T)
