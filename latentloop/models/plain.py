"""Fitted models and service state as plain data, for messages and files. Nothing is pickled."""

from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")


def to_plain(value: object) -> Any:
    """Turn dataclasses of arrays, numbers and text into dicts and lists."""
    return msgspec.to_builtins(value, enc_hook=_from_numpy)


def from_plain(plain: Any, kind: type[T]) -> T:
    """Rebuild a `kind` from `to_plain`'s result. Data of another shape raises `ValueError`."""
    return msgspec.convert(plain, kind, dec_hook=_to_array)


def _from_numpy(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be stored as plain data")


def _to_array(_kind: type, plain: Any) -> Array:
    array = np.array(plain)
    # JSON spells NaN as null, which numpy reads back only when told to make floats.
    return array if array.dtype.kind in "bif" else np.array(plain, dtype=float)
