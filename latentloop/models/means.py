"""Means over rows with missing values."""

import numpy as np

from latentloop.models.plain import Array


def column_means(rows: Array) -> Array:
    """As `numpy.nanmean` down each column, but quicker, and silent where one has no values."""
    seen = np.isfinite(rows)
    counts = seen.sum(axis=0)
    return np.where(seen, rows, 0).sum(axis=0) / np.where(counts, counts, np.nan)
