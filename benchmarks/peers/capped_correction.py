"""process-improve's mid-course correction with T² and SPE caps: seconds for each row."""

import json
import sys
from functools import partial

import numpy as np
import pandas as pd
from process_improve.batch import BatchPLS
from process_improve.batch.control import midcourse_correction

from benchmarks.harness import best_seconds


def time_case(X, y, rows, components, target, t2_limit, spe_limit):
    """A row is a batch of two samples: the first half is observed, and the second is free."""
    tags = [f"tag{number}" for number in range(X.shape[1] // 2)]
    batches = {at: pd.DataFrame(row.reshape(2, -1), columns=tags) for at, row in enumerate(X)}
    model = BatchPLS(int(components)).fit(batches, pd.DataFrame({"y": y}))
    observed, free = ([(tag, sample) for tag in tags] for sample in (0, 1))
    ranges = zip(X.min(axis=0)[len(tags) :], X.max(axis=0)[len(tags) :], strict=True)
    shared = {
        "free_columns": free,
        "y_target": float(target),
        "weights": {"target": 100.0, "movement": 0.1},
        "bounds": dict(zip(tags, ranges, strict=True)),
        "t2_cap": float(t2_limit),
        "spe_cap": float(spe_limit) ** 0.5,
    }
    seconds = []
    for row in rows:
        correct = partial(
            midcourse_correction,
            model,
            observed=pd.Series(row[: len(tags)], pd.MultiIndex.from_tuples(observed)),
            nominal_remaining=pd.Series(row[len(tags) :], pd.MultiIndex.from_tuples(free)),
            **shared,
        )
        found = correct()
        # Its target is a cost and not a limit, so it stops somewhat short.
        if abs(found.y_hat.iloc[0] - target) > abs(found.y_hat_no_change.iloc[0] - target) / 2:
            raise RuntimeError("The peer came nowhere near the target, so the problems differ.")
        seconds.append(best_seconds(correct, repeats=3))
    return seconds


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    parts = ("X", "y", "rows", "components", "target", "t2_limit", "spe_limit")
    cases = [[given[f"{part}_{case}"] for part in parts] for case in given["cases"]]
    print(json.dumps([time_case(*case) for case in cases]))
