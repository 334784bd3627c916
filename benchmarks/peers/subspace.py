"""SIPPY's methods on recorded rows: free runs on other inputs, and the time of each fit."""

import contextlib
import io
import json
import sys
import time
import warnings

import numpy as np
from sippy_unipi import system_identification


def free_run(model, inputs):
    state, outputs = np.zeros(len(model.A)), []
    for u in inputs:
        outputs.append(model.C @ state + model.D @ u)
        state = model.A @ state + model.B @ u
    return np.array(outputs)


def main():
    given = np.load(sys.argv[1])
    warnings.simplefilter("ignore")
    results = []
    for U, Y in zip(given["U"], given["Y"], strict=True):
        results.append([])
        for method, options in json.loads(str(given["settings"])):
            start = time.process_time()
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    model = system_identification(Y.T.copy(), U.T.copy(), method, **options)
                seconds = time.process_time() - start
                outputs = free_run(model, given["fresh"]).tolist()
            except (np.linalg.LinAlgError, ValueError):
                seconds, outputs = None, None
            results[-1].append({"seconds": seconds, "outputs": outputs})
    print(json.dumps(results))


if __name__ == "__main__":
    main()
