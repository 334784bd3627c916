"""Time ikpls and pyphi on the tables in the .npz file, and return their answers too."""

import io
import json
import sys
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pyphi.calc as pyphi
from ikpls.fast_cross_validation.numpy import PLS as FastValidation
from ikpls.numpy import PLS

from benchmarks.harness import best_seconds

COMPONENTS = 10


def fit(X, Y, count):
    models = [PLS(algorithm, ddof=1) for algorithm in ([1, 2] if X.shape[1] <= 1000 else [1])]
    seconds = min(best_seconds(partial(model.fit, X, Y, count), 7) for model in models)
    return seconds, models[0].predict(X[:20], count).tolist()


def squared_errors(truth, predictions):
    return ((predictions - truth) ** 2).sum(axis=(1, 2))


def validate(X, Y, count):
    folds = np.arange(len(X)) * count // len(X)
    runs = [
        partial(
            FastValidation(algorithm, ddof=1).cross_validate,
            *(X, Y, COMPONENTS, folds, squared_errors),
            n_jobs=1,
            verbose=0,
        )
        for algorithm in (1, 2)
    ]
    seconds = min(best_seconds(run, 7 if count < 50 else 2) for run in runs)
    return seconds, sum(runs[1]().values()).tolist()


def diagnose(X, Y):
    model = pyphi.pls(X, Y, 5, shush=True)
    return best_seconds(partial(pyphi.pls_pred, X[:1], model), 7, 500), None


if __name__ == "__main__":
    tables = np.load(sys.argv[1])
    results = {}
    with redirect_stdout(io.StringIO()):  # ikpls announces each cross-validation.
        for name in (key[2:] for key in tables if key.startswith("X ")):
            job, *options = name.split()
            X, Y = tables[f"X {name}"], tables[f"Y {name}"]
            run = {"fit": fit, "validate": validate, "diagnose": diagnose}[job]
            results[name] = run(X, Y, *map(int, options[:1]))
    print(json.dumps(results))
