"""Repairs of many rows at once, where several limits or the models' boxes hold them back.

This is sequential quadratic programming on the problem of `repair`. Each limit is a quadratic whose
curvature is a diagonal plus a part of low rank, so a step costs a small system for each row. The
problem is convex, and a row counts only once it meets the conditions for the optimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from latentloop.models.classes.program import INSIDE
from latentloop.models.classes.spec import SpecModel
from latentloop.models.plain import Array

_ROUNDS = 25
_TOLERANCE = INSIDE / 100
# A multiplier grows without end where there is no repair.
_HOPELESS = 1e6


@dataclass
class _Limits:
    """Limit i is `z @ (diag(diagonals[i]) + basis @ curves[i] @ basis.T) @ z / 2 + slopes[i] @ z +
    levels[i] <= 0`, on a row z in the first model's scaled units. The last is a sum, held equal."""

    basis: Array
    diagonals: Array
    curves: Array
    slopes: Array
    levels: Array


def boxed_repairs(
    spec: SpecModel, X: Array, margins: Array, fixed: Sequence[int], summed: Array
) -> Array:
    """What `repair` makes of each row, or NaN where it must be asked.

    The variables at `fixed` stay, and so does the sum of those that are 1 in `summed`.
    """
    models, pls = spec.limits, spec.limits[0].pls
    if not len(X) or not all(model.informative for model in models):
        return np.full(X.shape, np.nan)
    stays = np.isin(np.arange(X.shape[1]), fixed)
    lower = np.where(stays, X, np.max([model.domain_lower for model in models], axis=0))
    upper = np.where(stays, X, np.min([model.domain_upper for model in models], axis=0))
    start, low, high = ((each - pls.x_mean) / pls.x_scale for each in (X, lower, upper))
    nearest = _nearest(_limits(spec, margins, summed), start, low, high)
    rows = (X + (nearest - start) * pls.x_scale).clip(lower, upper)
    good = [model.is_valid(rows) & (model.response(rows) >= model.threshold) for model in models]
    return np.where(np.all(good, axis=0)[:, None], rows, np.nan)


def _limits(spec: SpecModel, margins: Array, summed: Array) -> _Limits:
    mean, scale = spec.limits[0].pls.x_mean, spec.limits[0].pls.x_scale
    # The two limits of one lab result share their box.
    boxes = {(model.t2_limit, model.spe_limit): model for model in spec.limits}.values()
    spans = [
        part * (scale / model.pls.x_scale)[:, None]
        for model in boxes
        for part in (model.pls.rotations, model.pls.loadings)
    ]
    basis = orth(np.hstack(spans), 1e-10)
    none, flat, parts = 0 * scale, np.zeros(2 * basis.shape[1:]), []
    for model in boxes:
        pls = model.pls
        ratio, offset = scale / pls.x_scale, (mean - pls.x_mean) / pls.x_scale
        scores = pls.rotations.T / np.sqrt(pls.score_variances)[:, None]
        residuals = np.eye(len(scale)) - pls.loadings @ pls.rotations.T
        for rows, whole, limit in [(scores, 0, model.t2_limit), (residuals, 1, model.spe_limit)]:
            radius = limit**0.5 - INSIDE
            centre, turned = rows @ offset, rows @ (ratio[:, None] * basis)
            diagonal = whole * ratio**2
            curve = turned.T @ turned - basis.T * diagonal @ basis
            ball = diagonal, curve, centre @ rows * ratio, (centre @ centre - radius**2) / 2
            parts.append([each / radius for each in ball])
    for model, margin in zip(spec.limits, margins, strict=True):
        short = (model.threshold - model.response(mean)) / model.response_sd + margin + INSIDE
        parts.append([none, flat, -model.coefficients * scale / model.response_sd, short])
    parts.append([none, flat, summed * scale / (np.linalg.norm(summed * scale) or 1.0), 0.0])
    return _Limits(basis, *map(np.array, zip(*parts, strict=True)))


def _nearest(limits: _Limits, start: Array, low: Array, high: Array) -> Array:
    """The nearest points within the limits and bounds, or NaN."""
    basis, rank = limits.basis, limits.basis.shape[1]
    pairs = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    found, pending = np.full(start.shape, np.nan), np.arange(len(start))
    z, pulls = start.clip(low, high), np.zeros((len(start), len(limits.levels)))
    for _ in range(_ROUNDS):
        curved = (z @ basis @ limits.curves @ basis.T).swapaxes(0, 1)
        normals = curved + limits.diagonals * z[:, None] + limits.slopes
        excess = (np.vecdot(normals, z[:, None]) + z @ limits.slopes.T) / 2 + limits.levels
        excess[:, -1] -= start @ limits.slopes[-1]
        uphill = z - start + (pulls[:, None] @ normals)[:, 0]
        free = ((z > low) | (uphill < 0)) & ((z < high) | (uphill > 0))
        missed = np.where(pulls != 0, np.abs(excess), excess).max(axis=1)
        met = np.maximum(missed, np.abs(uphill * free).max(axis=1)) < _TOLERANCE
        found[pending[met]] = z[met]
        go = ~met & (np.abs(pulls).max(axis=1) < _HOPELESS)
        if not go.any():
            break
        pending, z, start, low, high, pulls, normals, excess, free = (
            each[go] for each in (pending, z, start, low, high, pulls, normals, excess, free)
        )

        # Woodbury's identity inverts the Lagrangian's curvature along the free variables.
        ease = free / (1 + pulls @ limits.diagonals)
        curve = np.tensordot(pulls, limits.curves, 1)
        forces = np.concatenate([normals, (z - start)[:, None]], axis=1)
        eased = forces * ease[:, None]
        within = eased @ basis
        inner = np.eye(rank) + curve @ (ease @ pairs).reshape(curve.shape)
        back = np.linalg.solve(inner, curve @ within.mT)
        yields = forces @ eased.mT - within @ back
        pulls = _multipliers(yields[:, :-1, :-1], excess - yields[:, :-1, -1], pulls != 0)
        shares = np.column_stack([pulls, np.ones(len(pulls))])[:, None]
        step = (shares @ eased)[:, 0] - np.vecdot(back, shares) @ basis.T * ease
        z = (z - step).clip(low, high)
    return found


def _multipliers(yields: Array, excess: Array, binding: Array) -> Array:
    """Pulls p >= 0 with `yields @ p >= excess`, equal where p > 0. The last has either sign."""
    count, rows = excess.shape[1], np.arange(len(excess))
    binding[:, -1] = True
    for _ in range(2 * count):
        system = yields * (binding[:, :, None] & binding[:, None]) + 1e-12 * np.eye(count)
        pulls = np.linalg.solve(system, (excess * binding)[..., None])[..., 0]
        wrong = np.where(binding, -pulls, excess - np.vecdot(yields, pulls[:, None]))[:, :-1]
        worst = wrong.argmax(axis=1)
        if not (flip := wrong[rows, worst] > 1e-12).any():
            break
        binding[rows, worst] ^= flip
    pulls[:, :-1] = np.maximum(pulls[:, :-1], 0)
    return pulls
