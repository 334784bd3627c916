"""The baseline file: a run's metrics, and each signal's low, mean and high per stretch."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta, Struct

from latentloop.atomic import atomic_write
from latentloop.bus.tags import LARGEST_READING
from latentloop.models.plain import Array
from latentloop.scenarios.result import Result

MOST_STRETCHES = 200
MAX_FILE_BYTES = 64 * 2**20
STATISTICS = ("low", "mean", "high")
_DIGITS = 6


class Baseline(Struct, kw_only=True, dict=True):
    """A row is a stretch's first sample, then the low, mean and high of each of `signals`."""

    format: Literal[1] = 1
    scenario: str
    seed: int
    samples: int
    metrics: dict[str, float]
    signals: list[str]
    stretch: Annotated[int, Meta(ge=1)]
    rows: list[list[float]]

    def __post_init__(self) -> None:
        shape = [1 + len(STATISTICS) * len(self.signals)] * min(
            self.samples // self.stretch + 1, 10**6
        )
        if [len(row) for row in self.rows] != shape:
            raise ValueError("its rows do not match its samples and signals")

    @classmethod
    def of(cls, result: Result) -> Self:
        signals = signals_of(result)
        values = result.samples[signals].to_numpy()
        if not (np.abs(values) < LARGEST_READING).all():
            raise ValueError("a run whose signals grow without bound cannot be a baseline")
        stretch = math.ceil(len(values) / MOST_STRETCHES)
        # Digits that differ between machines would only clutter a diff.
        decimals = [_DIGITS - 2 - math.floor(math.log10(size)) for size in _sizes(values)]
        rows = [
            [
                round(value, places) + 0.0
                for statistics, places in zip(row, decimals, strict=True)
                for value in statistics
            ]
            for row in profile(values, stretch).tolist()
        ]
        figures = {name: value for name, value in result.figures.items() if value is not None}
        return cls(
            scenario=result.scenario.name,
            seed=result.scenario.seed,
            samples=result.scenario.samples,
            metrics={name: float(f"{value:.{_DIGITS}g}") for name, value in figures.items()},
            signals=signals,
            stretch=stretch,
            rows=[[index * stretch, *row] for index, row in enumerate(rows)],
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        try:
            return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=cls)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a baseline ({error}); record it again") from None

    def save(self, path: Path) -> None:
        """JSON with a line for each metric and each stretch, so that it diffs well."""
        head = json.dumps(msgspec.to_builtins(self) | {"rows": None}, indent=2, ensure_ascii=False)
        rows = ",\n".join(f"    {json.dumps(row)}" for row in self.rows)
        with atomic_write(path) as file:
            file.write(head.removesuffix("null\n}") + f"[\n{rows}\n  ]\n}}\n")

    @cached_property
    def profile(self) -> Array:
        return np.array(self.rows)[:, 1:].reshape(len(self.rows), len(self.signals), -1)

    @cached_property
    def sizes(self) -> Array:
        return _sizes(np.concatenate(self.profile.transpose(2, 0, 1)))


def profile(values: Array, stretch: int) -> Array:
    """Stretches x signals x `STATISTICS`."""
    starts = np.arange(0, len(values), stretch)
    low, total, high = (way.reduceat(values, starts) for way in (np.minimum, np.add, np.maximum))
    return np.stack((low, total / np.diff(starts, append=len(values))[:, None], high), axis=2)


def signals_of(result: Result) -> list[str]:
    """The columns of samples.csv that a baseline keeps."""
    unit = result.unit
    return [
        *(f"u_{n}" for n in unit.actuator_names),
        *(f"true_{n}" for n in unit.measurement_names),
    ]


def _sizes(values: Array) -> Array:
    """Each column's range, or for one that hardly moves a size well above its rounding errors."""
    return np.maximum(np.ptp(values, axis=0), 1e-6 * np.abs(values).max(axis=0) + 1e-9)
