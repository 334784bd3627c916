"""Between messages' tags and the services' arrays, in which a missing value is NaN."""

from collections.abc import Sequence
from math import hypot, isfinite, nan

import numpy as np
from numpy.typing import NDArray

from latentloop.bus.messages import Tags, Unit

Floats = NDArray[np.float64]

# No instrument reads this high, and the squares of larger values overflow.
LARGEST_READING = 1e100


def to_numbers(tags: Tags, names: Sequence[str]) -> list[float]:
    values: list = list(map(tags.get, names))
    try:
        if hypot(*values) <= LARGEST_READING:
            return values
    except TypeError:
        pass  # one is missing
    return [nan if value is None or abs(value) > LARGEST_READING else value for value in values]


def to_array(tags: Tags, names: Sequence[str]) -> Floats:
    return np.array(to_numbers(tags, names), float)


def to_tags(names: Sequence[str], values: Floats | list[float]) -> Tags:
    numbers: list = values if isinstance(values, list) else values.tolist()
    if not isfinite(sum(numbers)):
        numbers = [value if isfinite(value) else None for value in numbers]
    if len(numbers) != len(names):  # as `strict` would, which takes half as long again
        raise ValueError(f"there are {len(numbers)} values for {len(names)} tags")
    return dict(zip(names, numbers))  # noqa: B905


def constraint_rows(unit: Unit) -> tuple[Floats, Floats, Floats]:
    """The unit's constraints as `(rows, low, high)`, for `low <= rows @ u <= high`."""
    names, constraints = unit.actuator_names, unit.constraints
    rows = np.array([[each.weights.get(name, 0.0) for name in names] for each in constraints])
    return (
        rows.reshape(len(constraints), len(names)),
        np.array([constraint.low for constraint in constraints], dtype=float),
        np.array([constraint.high for constraint in constraints], dtype=float),
    )


def equality_rows(unit: Unit) -> Floats:
    """The combinations of the actuators that must never change."""
    rows, low, high = constraint_rows(unit)
    return rows[low == high]
