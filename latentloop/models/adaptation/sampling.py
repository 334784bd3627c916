"""Which rows of a new domain the lab should grade first."""

import numpy as np

from latentloop.models.classes.model import ClassModel
from latentloop.models.plain import Array
from latentloop.models.pls.model import PLSModel

# How many grades' worth is already known of the model's level, and of each slope.
LEVEL_KNOWN, SLOPE_KNOWN = 0.1, 10.0
MOST_TO_PLAN = 100


def rank_rows(model: ClassModel | PLSModel, X: Array, graded: Array | None = None) -> Array:
    """The numbers of the rows of `X` that are not yet `graded` (a mask), most informative first.

    Each pick is the one that most narrows the model's level and slopes, given the picks before it
    (a greedy D-optimal design). For a class model, rows near the threshold count for most.
    """
    pls = model.pls if isinstance(model, ClassModel) else model
    found = pls.diagnose(X)
    # A wild row has great leverage, yet says little about the rest.
    wildness = np.maximum(found.t2 / (pls.t2_limit(0.99) or 1), found.spe / pls.spe_limit(0.99))
    worth = 1 / np.maximum(wildness, 1) ** 2
    if isinstance(model, ClassModel):
        # Heavy tails, because the threshold's place in the new domain is the very thing in doubt.
        worth /= 1 + ((model.response(X) - model.threshold) / model.response_sd) ** 2
    design = np.column_stack(
        [
            np.full(len(X), LEVEL_KNOWN**-0.5),
            found.scores / np.sqrt(SLOPE_KNOWN * pls.score_variances),
        ]
    )
    design = np.nan_to_num(design * np.sqrt(worth)[:, None])

    waiting = np.ones(len(X), dtype=bool) if graded is None else ~np.asarray(graded, dtype=bool)
    if waiting.shape != (len(X),):
        raise ValueError(f"There are {len(X)} rows, but graded has shape {waiting.shape}.")
    information = np.eye(design.shape[1]) + design[~waiting].T @ design[~waiting]
    picks: list[int] = []
    while True:
        gains = np.vecdot(design @ np.linalg.inv(information), design)
        rest = np.flatnonzero(waiting)
        if len(picks) == MOST_TO_PLAN or not len(rest):
            return np.r_[picks, rest[np.argsort(-gains[rest], kind="stable")]].astype(int)
        picks.append(int(rest[gains[rest].argmax()]))
        waiting[picks[-1]] = False
        information += np.outer(design[picks[-1]], design[picks[-1]])
