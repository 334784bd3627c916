"""Classifiers on the same folds. All tuning is redone inside each fold."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from latentloop.models.calibration.comparison import scaled_fold
from latentloop.models.calibration.pnn import fit_pnn
from latentloop.models.classes.classifier import PLSClassifier
from latentloop.models.classes.fitting import fit_class_model
from latentloop.models.plain import Array
from latentloop.models.splits import Folds

UNKNOWN = -1

# Takes scaled training rows, their classes and new rows; gives the new rows' classes.
Method = Callable[[Array, Array, Array], Array]


def compare_classifiers(X: Array, classes: Array, folds: Folds) -> dict[str, Array]:
    """Each method's held-out class for each row. Classes are numbered from 0.

    Only PLS-CM may answer `UNKNOWN`.
    """
    methods: dict[str, Method] = {
        "PLS-CM": _class_models,
        "PLS classifier": partial(_estimated, PLSClassifier),
        "LDA": partial(_estimated, LinearDiscriminantAnalysis),
        "PNN": lambda Z, known, new: fit_pnn(Z, known).predict(new),
    }
    predictions = {name: np.empty(len(X), dtype=int) for name in methods}
    for train, test in folds:
        Z, new = scaled_fold(X, train, test)
        for name, method in methods.items():
            predictions[name][test] = method(Z, classes[train], new)
    return predictions


def _estimated(estimator: type, Z: Array, classes: Array, new: Array) -> Array:
    return estimator().fit(Z, classes).predict(new)


def _class_models(Z: Array, classes: Array, new: Array) -> Array:
    """Of two classes, 0 is the good one. Of more, the surest model that takes a row has it."""
    if classes.max() == 1:
        verdicts = fit_class_model(Z, classes == 0).judge(new).verdict
        return np.select([verdicts == "good", verdicts == "defective"], [0, 1], UNKNOWN)
    models = [fit_class_model(Z, classes == number) for number in range(classes.max() + 1)]
    judged = [model.judge(new) for model in models]
    claims = np.array([np.where(one.verdict == "good", one.probability, -1) for one in judged])
    return np.where(claims.max(axis=0) >= 0, claims.argmax(axis=0), UNKNOWN)
