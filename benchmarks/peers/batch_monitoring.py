"""Time pyphi at fitting an unfolded PCA and building its limits for each point in time."""

import io
import json
import sys
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from pyphi import batch

from benchmarks.harness import best_seconds

batches = np.load(sys.argv[1])["batches"]
count, length, width = batches.shape
table = pd.DataFrame(batches.reshape(-1, width), columns=[f"x{at}" for at in range(width)])
table.insert(0, "batch", np.repeat([f"b{at}" for at in range(count)], length))

with redirect_stdout(io.StringIO()):
    seconds = best_seconds(lambda: batch.monitor(batch.mpca(table, 3), table, shush=True), 1)
print(json.dumps(seconds))
