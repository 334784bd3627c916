"""The check at the edge of every estimator: arrays or DataFrames in, float arrays out."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from latentloop.models.plain import Array


def column_names(table: Any) -> list[str] | None:
    """A DataFrame's column names as text, or those of one row given as a Series or dict.

    The numbers 0, 1, 2, ... that pandas gives to unnamed columns are no names.
    """
    labels = _labels(table)
    if labels is None or labels == list(range(len(labels))):
        return None
    return [str(label) for label in labels]


def as_matrix(
    table: Any,
    what: str = "X",
    *,
    names: Sequence[str] | None = None,
    width: int | None = None,
    vector: str | None = None,
    missing: bool = False,
    scan: bool = True,
) -> Array:
    """`table` as a 2-D float array, which may share its memory and so must not be written to.

    A table with named columns is put in the order of `names`, and its other columns are left out.
    `vector` says whether 1-D input is a "row" or a "column"; by default it is refused.
    `missing` lets NaN through. Without `scan`, finding NaN and infinities is left to the caller.
    """
    values = _floats(table, what, names)
    if values.ndim == 1 and vector:
        values = values[None, :] if vector == "row" else values[:, None]
    if values.ndim != 2:
        raise ValueError(
            f"{what} must be a table of rows and columns, not of shape {values.shape}. "
            "Reshape your data to one row for each sample."
        )
    if 0 in values.shape:
        kind = "feature" if len(values) else "sample"
        raise ValueError(
            f"{what} has 0 {kind}(s) (shape={values.shape}) while a minimum of 1 is required."
        )
    width = width if names is None else len(names)
    if width is not None and values.shape[1] != width:
        raise ValueError(f"{what} has {values.shape[1]} columns, but the model needs {width}.")
    if names is None and hasattr(table, "columns"):
        names = column_names(table)
    if scan:
        _check_finite(values, what, names, missing)
    return values


def fit_input(estimator: Any, X: Any, *, missing: bool = False, scan: bool = True) -> Array:
    """Check training rows, and note `n_features_in_` and `feature_names_in_` on the estimator."""
    names = column_names(X)
    values = as_matrix(X, names=names, missing=missing, scan=scan)
    estimator.n_features_in_ = values.shape[1]
    if names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return values


def new_input(estimator: Any, X: Any, *, one_row: bool = False, missing: bool = False) -> Array:
    """Check rows for a fitted estimator. With `one_row`, a 1-D row is taken and stays 1-D."""
    if not hasattr(estimator, "model_"):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet; call fit first.")
    names = getattr(estimator, "feature_names_in_", None)
    if names is None and (labels := _labels(X)) and set(labels) == set(range(len(labels))):
        names = [str(position) for position in range(len(labels))]
    values = _floats(X, "X", names)
    single = one_row and values.ndim == 1
    if (single or values.ndim == 2) and values.shape[-1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {values.shape[-1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    if single:
        _check_finite(values, "X", names, missing)
        return values
    return as_matrix(values, names=None if names is None else list(names), missing=missing)


def target_input(y: Any, rows: int, what: str = "y", *, missing: bool = False) -> Array:
    """Check the numeric responses of `rows` samples. 1-D stays 1-D."""
    if y is None:
        raise ValueError(f"Fitting requires {what} to be passed, but the target {what} is None.")
    values = _floats(y, what, None)
    names = column_names(y) if values.ndim == 2 else None
    as_matrix(values, what, names=names, vector="column", missing=missing)
    if len(values) != rows:
        raise ValueError(f"{what} has {len(values)} rows, but there are {rows} samples.")
    return values


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


def check_share(name: str, share: float) -> None:
    if not 0 < share < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, not {share}.")


def all_finite(values: Array) -> bool:
    """A quick look at a large array; it also says no to numbers too large to square."""
    flat = values.ravel("K")
    return math.isfinite(np.vdot(flat, flat))


def _labels(table: Any) -> list[Any] | None:
    if isinstance(table, dict) and not hasattr(table, "toarray"):
        return list(table)
    return table.keys().tolist() if hasattr(table, "to_numpy") and hasattr(table, "keys") else None


def _floats(table: Any, what: str, names: Any) -> Array:
    if type(table) is np.ndarray and table.dtype == float:
        return table
    if hasattr(table, "toarray"):
        raise ValueError(f"{what} is sparse, which is not supported; pass {what}.toarray().")
    if names is not None and (labels := _labels(table)) is not None:
        table = _in_order(table, what, list(names), labels)
    if isinstance(table, dict):
        table = np.transpose(list(table.values()))
    values = table.to_numpy() if hasattr(table, "to_numpy") else np.asarray(table)
    if values.dtype.kind in "cmM":
        kind = "Complex data" if values.dtype.kind == "c" else "Dates and durations are"
        raise ValueError(f"{kind} not supported in {what}.")
    if values.dtype == object and hasattr(table, "isna"):
        values = np.where(table.isna(), np.nan, values)
    try:
        return values.astype(float, copy=False)
    except (ValueError, TypeError) as error:
        if isinstance(error, TypeError) and not hasattr(table, "columns"):
            raise
        raise ValueError(f"{what} must hold only numbers{_culprit(table)}: {error}.") from None


def _culprit(table: Any) -> str:
    if not hasattr(table, "select_dtypes"):
        return ""
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        try:
            column.dropna().to_numpy(dtype=object).astype(float)
        except (ValueError, TypeError):
            return f", unlike column {name!r}"
    return ""


def _in_order(table: Any, what: str, names: list[str], labels: list[Any]) -> Any:
    present = [str(label) for label in labels]
    known = dict(zip(present, labels, strict=True))
    if len(known) < len(present):
        for name in names:
            if present.count(name) > 1:
                raise ValueError(f"{what} has more than one column named {name!r}.")
    if present == names:
        return table
    if absent := [name for name in names if name not in known]:
        if column_names(table) is None:
            return table
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        raise ValueError(f"{what} lacks the column {', '.join(map(repr, absent[:5]))}{more}.")
    wanted = [known[name] for name in names]
    return {label: table[label] for label in wanted} if isinstance(table, dict) else table[wanted]


def _check_finite(values: Array, what: str, names: Any, missing: bool) -> None:
    if all_finite(values):
        return
    bad = np.isinf(values) if missing else ~np.isfinite(values)
    if np.count_nonzero(bad):
        row, column = np.argwhere(np.atleast_2d(bad))[0]
        value = np.atleast_2d(values)[row, column]
        found = "a missing value (NaN)" if np.isnan(value) else str(value)
        label = column if names is None else repr(names[column])
        raise ValueError(f"{what} has {found} in row {row}, column {label}.")
