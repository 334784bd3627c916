"""Scoring a table with a saved model of any kind.

Each kind's module has `score(saved: SavedModel, table: Table) -> DataFrame`, whose result has one
row for each row of `table.frame`, in that order, and only the new columns.
"""

from importlib import import_module

import pandas as pd

from latentloop.files.models import SavedModel
from latentloop.files.names import listing
from latentloop.files.tables import Table

MODULES = {
    "class": "classes",
    "dynamics": "dynamics",
    "faults": "faults",
    "batches": "batches",
    "sensor": "sensor",
    "line": "line",
}


def score_table(saved: SavedModel, table: Table) -> pd.DataFrame:
    """The model's answer for each row, indexed by the row labels."""
    if saved.kind not in MODULES:
        raise ValueError(f"cannot score a {saved.kind!r} model, only {listing(MODULES)}")
    scores = import_module(f"latentloop.offline.{MODULES[saved.kind]}").score(saved, table)
    return scores.set_axis(table.frame.index) if len(scores) == len(table.frame) else scores
