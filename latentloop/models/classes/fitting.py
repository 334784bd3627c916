"""Fitting a class model: Ruiz, Sarabia, Ortiz and Sánchez's PLS-CM."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from latentloop.models.classes.distributions import (
    PARAMETER_COUNTS,
    choose_threshold,
    fit_distribution,
    spread,
)
from latentloop.models.classes.folds import Folds, chance_of_ranking, class_folds, rate
from latentloop.models.classes.model import ClassModel, Validation
from latentloop.models.plain import Array
from latentloop.models.pls.model import PLSModel, fit_pls
from latentloop.models.pls.validation import cross_validate

FEWEST_PER_CLASS = 3
MOST_COMPONENTS = 10


def fit_class_model(
    X: Array,
    is_good: Array,
    n_components: int | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    confidence: float = 0.95,
    *,
    distribution: str = "auto",
    remove_outliers: bool = False,
    cv: Any = 10,
    groups: Any = None,
    names: Sequence[str] | None = None,
) -> ClassModel:
    """Fit finite rows `X` to the booleans `is_good`. Too few of either class raise `ValueError`.

    With neither `sensitivity` nor `specificity`, the two are made equal. `confidence` is that of
    each of the box's two limits. `cv=None` skips cross-validation, and needs `n_components`.
    Check `.informative` before acting on the result.
    """
    is_good = np.asarray(is_good, dtype=bool)
    _check_settings(sensitivity, specificity, confidence, distribution)
    _check_classes(X, is_good)
    y = np.where(is_good, 1.0, -1.0)
    folds = None if cv is None else class_folds(X, is_good, cv, groups)
    if n_components is None:
        if folds is None:
            raise ValueError("Give n_components, or cv to choose it by.")
        n_components = choose_components(X, y, folds)
    pls = fit_pls(X, y, n_components)
    settings: dict[str, Any] = {"distribution": distribution, "names": names}
    model = class_model_from_pls(pls, X, is_good, sensitivity, specificity, confidence, **settings)
    if remove_outliers:
        found = pls.diagnose(X)
        if (outlying := (found.t2 > model.t2_limit) & (found.spe > model.spe_limit)).any():
            kept = np.flatnonzero(~outlying)
            model = fit_class_model(
                X[kept], is_good[kept], n_components, sensitivity, specificity, confidence,
                cv=folds and _restrict(folds, ~outlying), **settings,
            )  # fmt: skip
            return replace(model, removed_rows=np.flatnonzero(outlying).tolist())
    return model if folds is None else _validated(model, X, y, folds, sensitivity, specificity)


def class_model_from_pls(
    pls: PLSModel,
    X: Array,
    is_good: Array,
    sensitivity: float | None = None,
    specificity: float | None = None,
    confidence: float = 0.95,
    *,
    distribution: str = "auto",
    domain_rows: Array | None = None,
    names: Sequence[str] | None = None,
) -> ClassModel:
    """A class model around a PLS model that predicts higher for good rows; it is not validated.

    `X` must be rows that `pls` applies to as they stand: for a model centred on a new recipe,
    shift the old recipe's rows by the difference of the means. The box is that of `pls`, and the
    domain is the range of `domain_rows`, or else of `X`.
    """
    is_good = np.asarray(is_good, dtype=bool)
    _check_settings(sensitivity, specificity, confidence, distribution)
    _check_classes(X, is_good)
    response = (pls.predict(X)[:, 0] - pls.y_mean[0]) / pls.y_scale[0]
    high, low = response[is_good], response[~is_good]
    if not high.mean() > low.mean():
        raise ValueError("No variable tells the good rows from the defective ones.")
    good, defective = fit_distribution(high, distribution), fit_distribution(low, distribution)
    squares = (len(high) - 1) * spread(high) ** 2 + (len(low) - 1) * spread(low) ** 2
    domain = X if domain_rows is None else domain_rows
    return ClassModel(
        pls=pls,
        good=good,
        defective=defective,
        threshold=choose_threshold(good, defective, sensitivity, specificity),
        response_sd=math.sqrt(squares / (len(X) - 2)),
        t2_limit=pls.t2_limit(confidence),
        # With as many components as variables, residuals are rounding error and must not count.
        spe_limit=max(pls.spe_limit(confidence), 1e-6 * float(pls.score_variances.sum())),
        confidence=confidence,
        domain_lower=domain.min(axis=0),
        domain_upper=domain.max(axis=0),
        good_mean=X[is_good].mean(axis=0),
        n_good=len(high),
        n_defective=len(low),
        names=None if names is None else list(names),
    )


def choose_components(X: Array, Y: Array, folds: Folds) -> int:
    """The fewest components, from two, whose held-out error is within 1% of the least.

    One component leaves so much in the residuals that the box lets plainly odd rows through.
    """
    most = min(MOST_COMPONENTS, X.shape[1], min(len(train) for train, _ in folds) - 2)
    press = cross_validate(X, Y, max(most, 1), folds).press[1:]
    return int(np.argmax(press <= 1.01 * press.min())) + 2 if len(press) else 1


def _validated(
    model: ClassModel,
    X: Array,
    y: Array,
    folds: Folds,
    sensitivity: float | None,
    specificity: float | None,
) -> ClassModel:
    """Add held-out figures, and widen the SPE limit by as much as new rows' residuals exceed."""
    results = []
    for train, test in folds:
        pls = fit_pls(X[train], y[train], min(model.pls.n_components, len(train) - 1))
        fitted = pls.predict(X[train])[:, 0]
        good = fit_distribution(fitted[y[train] > 0], model.good.kind)
        defective = fit_distribution(fitted[y[train] < 0], model.defective.kind)
        threshold = choose_threshold(good, defective, sensitivity, specificity)
        found = pls.diagnose(X[test])
        predicted = found.prediction[:, 0]
        results.append((test, predicted, predicted - threshold, found.spe))
    rows, predicted, lead, spe = map(np.concatenate, zip(*results, strict=True))
    is_good = y[rows] > 0
    if is_good.all() or not is_good.any():
        raise ValueError("The held-out rows of cv must include both classes.")
    once = np.unique(rows, return_index=True)[1]
    validation = Validation(
        sensitivity=rate(lead[is_good] >= 0),
        specificity=rate(lead[~is_good] < 0),
        q2=float(1 - np.mean((predicted - y[rows]) ** 2) / y.var()),
        chance=chance_of_ranking(lead[once], is_good[once]),
        folds=len(folds),
    )
    # Medians, because one wild row is far wilder to the fold that did not see it.
    growth = np.median(spe) / max(np.median(model.pls.diagnose(X).spe), 1e-6 * model.spe_limit)
    return replace(model, validation=validation, spe_limit=model.spe_limit * max(float(growth), 1))


def _restrict(folds: Folds, keep: Array) -> Folds:
    number = keep.cumsum() - 1
    pairs = ((number[train[keep[train]]], number[test[keep[test]]]) for train, test in folds)
    return [(train, test) for train, test in pairs if len(test)]


def _check_settings(
    sensitivity: float | None, specificity: float | None, confidence: float, distribution: str
) -> None:
    if sensitivity is not None and specificity is not None:
        raise ValueError("Give a sensitivity or a specificity, not both: each fixes the other.")
    shares = {"sensitivity": sensitivity, "specificity": specificity, "confidence": confidence}
    for name, share in shares.items():
        if share is not None and not 0 < share < 1:
            raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, not {share}.")
    if distribution not in ("auto", *PARAMETER_COUNTS):
        raise ValueError(
            f"distribution must be auto, normal, triangular or beta, not {distribution!r}."
        )


def _check_classes(X: Array, is_good: Array) -> None:
    if is_good.shape != (len(X),):
        raise ValueError(f"There are {len(X)} rows, but the labels have shape {is_good.shape}.")
    good = int(is_good.sum())
    if min(good, len(X) - good) < FEWEST_PER_CLASS:
        raise ValueError(
            f"A class model needs at least {FEWEST_PER_CLASS} samples of each class, "
            f"but there are {good} good and {len(X) - good} defective."
        )
    if not np.isfinite(X).all():
        raise ValueError("A class model cannot be fitted to rows with NaN or infinite values.")
    if not np.ptp(X, axis=0).any():
        raise ValueError("Every column is constant, so none tells good rows from defective ones.")
