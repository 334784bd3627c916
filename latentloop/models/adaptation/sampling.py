"""Which rows of a new domain the lab should grade first."""

import numpy as np
from scipy.special import ndtr, ndtri

from latentloop.models.classes.model import ClassModel
from latentloop.models.plain import Array
from latentloop.models.pls.model import PLSModel

# How many grades' worth is already known of the model's level, and of each slope.
LEVEL_KNOWN, SLOPE_KNOWN = 0.1, 10.0
MOST_TO_PLAN = 50


def rank_rows(model: ClassModel | PLSModel, X: Array, graded: Array | None = None) -> Array:
    """The numbers of the rows of `X` that are not yet `graded` (a mask), most informative first.

    Each pick is the one that most narrows the model's level and slopes, given the picks before it
    (a greedy Bayesian D-optimal design). For a class model, rows count most where the threshold may
    really lie: across a wide range at first, and near the model's own as grades come in.
    """
    waiting = np.ones(len(X), dtype=bool) if graded is None else ~np.asarray(graded, dtype=bool)
    if waiting.shape != (len(X),):
        raise ValueError(f"There are {len(X)} rows, but graded has shape {waiting.shape}.")
    if isinstance(model, ClassModel):
        design, worth = _design(model.pls, X), _nearness(model, X, int((~waiting).sum()))
    else:
        design, worth = _design(model, X), np.ones((1, len(X)))

    # One information matrix for each place where the threshold may lie.
    known = design[~waiting]
    information = np.eye(design.shape[1]) + (worth[:, None, ~waiting] * known.T) @ known
    picks: list[int] = []
    while True:
        rest = np.flatnonzero(waiting)
        doubt = np.vecdot(design[rest] @ np.linalg.inv(information), design[rest])
        gains = np.log1p(worth[:, rest] * doubt).sum(axis=0)
        if len(picks) == MOST_TO_PLAN or not len(rest):
            return np.r_[picks, rest[np.argsort(-gains, kind="stable")]].astype(int)
        picks.append(pick := int(rest[gains.argmax()]))
        waiting[pick] = False
        information += worth[:, pick, None, None] * np.outer(design[pick], design[pick])


def _design(pls: PLSModel, X: Array) -> Array:
    """Each row's pull on the level and the slopes, in units of what is already known of them."""
    found = pls.diagnose(X)
    slopes = found.scores / np.sqrt(SLOPE_KNOWN * pls.score_variances)
    design = np.column_stack([np.full(len(X), LEVEL_KNOWN**-0.5), slopes])
    # A wild row has great leverage, yet says little about the rest.
    wildness = np.maximum(found.t2 / (pls.t2_limit(0.99) or 1), found.spe / pls.spe_limit(0.99))
    return np.nan_to_num(design / np.maximum(wildness, 1)[:, None] ** 2)


def _nearness(model: ClassModel, X: Array, grades: int) -> Array:
    """How open each row's grade would be, for each of nine equally likely thresholds.

    They lie among the rows, since no grade could tell apart those that lie beyond them all.
    """
    slopes = model.pls.y_loadings[0]
    responses = model.pls.transform(X) @ slopes - model.threshold
    doubt = 1.5 * np.sqrt(model.pls.score_variances @ slopes**2 / (1 + grades))
    ends = np.nanmin(responses, initial=0), np.nanmax(responses, initial=0)
    low, high = ndtr(np.array(ends) / doubt)
    thresholds = doubt * ndtri(low + (high - low) * (np.arange(9) + 0.5) / 9)
    leads = (responses - thresholds[:, None]) / model.response_sd
    return np.nan_to_num(1 - np.tanh(1.5 * leads) ** 2)
