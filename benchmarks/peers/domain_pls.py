"""Run diPLSlib, as a black box, on the cases in the .npz file."""

import json
import sys
from contextlib import redirect_stdout
from functools import partial

import numpy as np
from diPLSlib.models import DIPLS

from benchmarks.harness import best_seconds


def run(X, y, target, components, timed):
    automatic = DIPLS(A=components, heuristic=True)
    if not timed:
        return automatic.fit(X, y[:, None], X, target).predict(target).ravel().tolist()
    models = [DIPLS(A=components, l=100.0), automatic]
    return [best_seconds(partial(m.fit, X, y[:, None], X, target), 3) for m in models]


if __name__ == "__main__":
    cases = np.load(sys.argv[1])
    settings = int(cases["components"]), bool(cases["timed"])
    with redirect_stdout(sys.stderr):
        results = [
            run(cases[f"X{i}"], cases[f"y{i}"], cases[f"target{i}"], *settings)
            for i in range(int(cases["count"]))
        ]
    print(json.dumps(results))
