"""Outputs that do not settle by themselves: those that integrate, and those that are unstable.

An integrating output is a settling response to the running sums of the inputs, plus a ramp for
however far their means are from balancing it. So it is identified like any other, from those.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from latentloop.models.dynamics.lags import delayed
from latentloop.models.dynamics.latent import LatentDynamics
from latentloop.models.dynamics.model import COVARIANCE_SAMPLES, DynamicModel
from latentloop.models.dynamics.noise import FLOOR
from latentloop.models.dynamics.record import ScaledRecord
from latentloop.models.dynamics.scores import TIGHT_MISFIT
from latentloop.models.dynamics.smooth import FirstEstimate
from latentloop.models.dynamics.transfer import Element
from latentloop.models.plain import Array

# A response whose time scale is under this share of the record has been seen to settle.
SETTLED = 0.04
# Noise drifts if its slowest part is this many times as strong as white noise would be.
DRIFTING = 30.0
# Any slight bend makes drift, so a ramp must take this much off its deviance for each row.
BETTER = 0.2
# The standard errors that prove a slope, or a pole outside the unit circle.
PROOF = 4.0
# A change within so many samples, such as a drum's swell, is no slope that might die away.
JUMP = 5
# An unstable mode counts if it would grow by this power of e over the record.
GROWTH = 5.0
ARX_ORDER = 8


class UnstableError(ValueError):
    """The record shows a plant that runs away by itself."""


def summed(record: ScaledRecord) -> ScaledRecord:
    """The record with the inputs' running sums as its inputs, and the row's number as one more."""
    sums = np.cumsum((record.U - record.U.mean(axis=0)) * record.u_scale, axis=0)
    sums = np.column_stack([sums, np.arange(len(sums))])
    spread = np.where(np.ptp(sums, axis=0) > 0, sums.std(axis=0), 1.0)
    return replace(
        record,
        U=(sums - sums.mean(axis=0)) / spread,
        u0=sums.mean(axis=0),
        u_scale=spread,
        free=block_diag(record.free, 1),
        input_names=None,
    )


def find_ramps(first: FirstEstimate) -> Array:
    """Which outputs the sums explain better. A ramp first looks like a slow response, or drift."""
    rows = len(first.record.U)
    slow = np.array([smooth.lag > SETTLED * rows for smooth in first.smooths])
    ramps = slow | [smooth.weighting.spectrum.drift > DRIFTING for smooth in first.smooths]
    if ramps.any():
        of_sums = FirstEstimate(summed(first.record.of_outputs(ramps)), hopeful=True)
        for i, smooth in zip(np.flatnonzero(ramps).tolist(), of_sums.smooths, strict=True):
            margin = 0 if slow[i] else BETTER * rows
            ramps[i] = first.smooths[i].deviance > smooth.deviance + margin
            ramps[i] = ramps[i] and first.retry(i).deviance > smooth.deviance
    return ramps


def has_slope(of_sums: DynamicModel, record: ScaledRecord) -> Array:
    """A slow lag can pass for an integrator until its sections are fitted.

    Its slope then mostly dies away, so the proof asked of a slope grows once over half of it does.
    Drift can pass for one too, but its model then misses most of what the held-out rows do.
    """
    assert of_sums.misfit is not None
    slopes, errors = (np.abs(g[:, :-1]) * record.u_scale for g in (of_sums.gain, of_sums.gain_sd))
    steps = np.abs(of_sums.step_response(len(record.U))[..., :-1]) * record.u_scale
    steepest = np.maximum(steps[JUMP:].max(axis=0), slopes).max(axis=1, keepdims=True)
    lasting = slopes.max(axis=1, keepdims=True)
    proven: Array = slopes * lasting > PROOF * errors * np.maximum(steepest / 2, lasting)
    return proven.any(axis=1) & (of_sums.misfit <= TIGHT_MISFIT)


def joined(
    record: ScaledRecord, ramps: Array, of_sums: DynamicModel, settling: DynamicModel | None
) -> DynamicModel:
    """One model from that of the `ramps`, which takes the sums, and that of the other outputs."""
    n_inputs, sample_time = len(record.u0), of_sums.sample_time
    slopes, drift = of_sums.gain[:, :-1], of_sums.gain[:, -1]
    moves = record.u_scale[:, None] * np.linalg.qr(record.free / record.u_scale[:, None])[0]
    mean = record.u0 + record.U.mean(axis=0) * record.u_scale
    balance = mean - moves @ np.linalg.lstsq(slopes @ moves, drift)[0]
    place = np.eye(len(ramps))
    blocks = [
        replace(part, C=place[:, ramps] @ part.C).summed()
        for part in of_sums.parts
        if n_inputs not in part.inputs
    ]
    assert of_sums.gain_covariance is not None and of_sums.step_covariance is not None
    to_gains = np.kron(place[:, ramps], np.eye(n_inputs, n_inputs + 1)) / sample_time
    covariance = to_gains @ of_sums.gain_covariance @ to_gains.T
    # The early slope is often known far better than the last one, which a slow tail may change.
    steps = np.zeros((len(COVARIANCE_SAMPLES), len(ramps), n_inputs, n_inputs))
    steps[:, ramps] = (of_sums.step_covariance[..., :-1, :-1].T * COVARIANCE_SAMPLES**2).T
    elements = [[Element(0.0)] * n_inputs for _ in ramps]
    y0, latent, same_row = place[:, ramps] @ (of_sums.y0 - of_sums.gain @ of_sums.u0), None, None
    by_output = {
        name: place[:, ramps] @ getattr(of_sums, name)
        for name in ("noise_sd", "fit", "one_step_fit", "misfit")
    }
    if settling is not None:
        assert settling.elements and settling.latent and settling.gain_covariance is not None
        spread = place[:, ~ramps]
        for i, row in zip(np.flatnonzero(~ramps), settling.elements, strict=True):
            elements[i] = row
        blocks += [replace(block, C=spread @ block.C) for block in settling.blocks or []]
        to_gains = np.kron(spread, np.eye(n_inputs))
        covariance += to_gains @ settling.gain_covariance @ to_gains.T
        steps[:, ~ramps] = settling.step_covariance
        y0 += spread @ (settling.y0 + settling.gain @ (balance - settling.u0))
        for name, values in by_output.items():
            values += spread @ getattr(settling, name)
        channels = settling.latent.channels
        latent = LatentDynamics(
            [replace(one, output_loading=spread @ one.output_loading) for one in channels]
        )
        same_row = None if settling.same_row is None else spread @ settling.same_row
    return DynamicModel(
        sample_time,
        balance,
        y0,
        elements,
        blocks or None,
        latent,
        covariance,
        input_names=record.input_names,
        same_row=same_row,
        step_covariance=steps,
        **by_output,
    )


def check_stable(record: ScaledRecord) -> None:
    """Refuse an output whose ARX model has a real pole outside the unit circle, beyond doubt.

    With A(z) = 1 - Σ aᵢ z⁻ⁱ, that is so if A(z) < 0 at some z > 1. Least squares finds A in closed
    loop too, where no model that settles or integrates can follow the plant.
    """
    lags = np.arange(1, ARX_ORDER + 1)
    inputs = [delayed(record.U, lag) for lag in lags.tolist()]
    powers = np.exp(-GROWTH / len(record.U) * lags)
    for name, y in zip(record.output_names, record.Y.T, strict=True):
        X = np.column_stack([*(delayed(y, lag) for lag in lags.tolist()), *inputs, np.ones(len(y))])
        whole = np.flatnonzero(~np.isnan(X.sum(axis=1) + y))[ARX_ORDER:]
        if len(whole) < 2 * X.shape[1]:
            continue
        X, y = X[whole], y[whole]
        inverse = np.linalg.inv(X.T @ X + FLOOR * len(y) * np.eye(X.shape[1]))
        weights = inverse @ (y @ X)
        # Sandwich errors, so that a few large surprises, such as a load, prove nothing.
        errors = X @ inverse[:, :ARX_ORDER] @ powers * (y - X @ weights)
        if weights[:ARX_ORDER] @ powers - 1 > PROOF * np.linalg.norm(errors):
            pole = np.abs(np.roots(np.append(1, -weights[:ARX_ORDER]))).max()
            raise UnstableError(
                f"the plant is unstable: left alone, {name!r} runs away, doubling about every "
                f"{np.log(2) / np.log(pole):.2g} samples; close a stabilising loop, and "
                "identify that loop from its setpoint"
            )
