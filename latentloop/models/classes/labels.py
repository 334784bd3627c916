"""The check of the labels that a classifier is fitted to."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from latentloop.models.plain import Array


def label_input(y: Any, rows: int) -> tuple[Array, Array]:
    """The sorted classes, of which there must be two or more, and each row's place among them."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    # A list is read as objects, or NaN among text would become the label "nan".
    missing = pd.isna(np.array(y, dtype=object) if isinstance(y, list) else np.asarray(y))
    if missing.any():
        raise ValueError(f"y has a missing label (NaN) in row {np.argmax(missing)}.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise ValueError(f"y has {len(labels)} labels, but there are {rows} samples.")
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError("y mixes text and numbers; give labels of one kind.")
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {classes.tolist()[0]!r}, and two are needed.")
    return classes, codes
