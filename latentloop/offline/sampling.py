"""Where a table's rows lie on a regular grid of time, for models that look back over samples."""

import numpy as np
import pandas as pd

from latentloop.files.tables import Table
from latentloop.models.plain import Array

# How far a time may lie from a whole number of samples, and how sparse the rows may be.
JITTER = 0.25
MOST_SAMPLES_PER_ROW = 5


def on_grid(columns: pd.DataFrame, places: Array) -> pd.DataFrame:
    """One row for each sample, with NaN where the table skips one."""
    return columns.set_axis(places).reindex(range(places[-1] + 1))


def even_places(table: Table) -> tuple[Array, float | None, str | None]:
    """Each row's sample number and, if the rows have times, the sample time and its unit."""
    index = table.frame.index
    if len(index) < 2 or isinstance(index, pd.RangeIndex) or index.dtype.kind not in "Mif":
        return np.arange(len(index)), None, None
    if table.times is None:
        times, unit = index.to_numpy(dtype=float), table.units.get(str(index.name), "time units")
    else:
        times, unit = (table.times - table.times[0]).total_seconds().to_numpy(), "s"
    gaps = np.diff(times)
    usual = np.median(gaps)
    counts = np.round(gaps / usual) if usual > 0 else np.zeros(len(gaps))
    if (uneven := (counts < 1) | (np.abs(gaps - counts * usual) > JITTER * usual * counts)).any():
        at = int(np.argmax(uneven))
        raise ValueError(
            f"dynamics need evenly spaced rows, but {table.source} steps by {gaps[at]:g} {unit} "
            f"after {index[at]} and mostly by {usual:g}; resample it"
        )
    if counts.sum() > MOST_SAMPLES_PER_ROW * len(gaps):
        raise ValueError(
            f"{table.source} is mostly gaps, the longest after {index[int(gaps.argmax())]}; "
            "keep one stretch of it"
        )
    step = float(f"{gaps[counts == counts.min()].mean() / counts.min():.6g}")
    return np.append(0, counts.cumsum()).astype(int), step, unit


def sample_seconds(table: Table) -> float | None:
    if table.times is None or len(table.times) < 2:
        return None
    return float(np.median(_steps(table.times)))


def delay_places(table: Table, seconds: float | None, max_delay: int) -> Array:
    """Each row's sample number, with every gap cut to the least that no delay reaches across."""
    if seconds is None or table.times is None:
        return np.arange(len(table.frame))
    steps = np.minimum(_steps(table.times) / (seconds or np.inf), max_delay + 1)
    whole = np.maximum(np.rint(steps), 1)
    if (uneven := np.abs(steps - whole) > JITTER).any():
        raise ValueError(
            f"delays need evenly spaced rows, but {table.times[uneven.argmax() + 1]} in "
            f"{table.source} is off the usual step of {seconds:g} s"
        )
    return np.r_[0, np.cumsum(whole)].astype(int)


def _steps(times: pd.DatetimeIndex) -> Array:
    return (times[1:] - times[:-1]).total_seconds().to_numpy()
