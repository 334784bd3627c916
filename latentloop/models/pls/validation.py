"""Cross-validation of PLS over every number of components at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentloop.models.inputs import as_matrix, target_input
from latentloop.models.plain import Array
from latentloop.models.pls.model import fit_pls


@dataclass(frozen=True)
class CrossValidation:
    """Entry `a - 1` of each array is for `a` components. Errors are in the units of y."""

    predictions: Array
    """Held-out predictions: components by rows, and by responses if y is 2-D."""
    press: Array
    rmse: Array
    q2: Array

    @property
    def best_components(self) -> int:
        return int(self.press.argmin()) + 1


def cross_validate(
    X: Any,
    y: Any,
    max_components: int = 10,
    cv: Any = 10,
    *,
    scale: bool = True,
    groups: Any = None,
) -> CrossValidation:
    """`cv` is a number of folds, a scikit-learn splitter or (train, test) pairs of row numbers."""
    from sklearn.model_selection import GroupKFold, check_cv

    X = as_matrix(X)
    y = target_input(y, len(X))
    splitter = GroupKFold(cv) if isinstance(cv, int) and groups is not None else check_cv(cv)
    predictions = np.full((max_components, *y.shape), np.nan)
    for train, test in splitter.split(X, y, groups):
        model = fit_pls(X[train], y[train], max_components, scale)
        scores = model.transform(X[test])
        for a in range(1, max_components + 1):
            fitted = scores[:, :a] @ model.y_loadings[:, :a].T * model.y_scale + model.y_mean
            predictions[a - 1, test] = fitted.reshape(y[test].shape)
    press = np.nansum((predictions - y).reshape(max_components, -1) ** 2, axis=1)
    q2 = 1 - press / ((y - y.mean(axis=0)) ** 2).sum()
    return CrossValidation(predictions, press, np.sqrt(press / y.size), q2)
