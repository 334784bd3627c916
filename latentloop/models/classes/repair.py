"""The smallest change that makes a row good, and a careful step where there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentloop.models.classes.model import ClassModel
from latentloop.models.classes.program import INSIDE, Ball, Program, Slabs
from latentloop.models.plain import Array

MARGIN = 0.5
# In a step back the good side comes first, then the models' region (priced at 1), then economy.
GOOD_SIDE_PRICE = 30.0
MOVE_COST = 0.2


@dataclass(frozen=True)
class Constraint:
    """`lower <= coefficients @ v <= upper`; `v` is the actuator move, or else the repaired row."""

    coefficients: Any
    lower: float | None = None
    upper: float | None = None
    name: str = ""


@dataclass(frozen=True)
class Repair:
    """`x` is the whole row after `move`. When `repair` finds none, nothing has moved."""

    feasible: bool
    x: Array
    move: Array
    blocked_by: str = ""


def repair(
    models: Sequence[ClassModel], x: Array, *, margin: float = MARGIN, **freedom: Any
) -> Repair:
    """The least move that puts `x` on the good side, in the box and in the domain of each model.

    The response must clear each threshold by `margin` times the model's `response_sd`. A row that
    does so already gets no move. `freedom` takes the fields of `Freedom`.
    """
    moves = _Moves(models, x, Freedom(**freedom))
    if not all(model.informative for model in models):
        return moves.none("the class model tells the classes apart no better than chance")
    program = moves.program(margin)
    if (u := program.shortest()) is not None:
        row, move = moves.result(u)
        if all(model.response(row) >= model.threshold and model.is_valid(row) for model in models):
            return Repair(True, row, move)
    return moves.none(moves.describe(program.conflict()))


def step_back(
    models: Sequence[ClassModel], x: Array, *, max_step: Any, margin: float = MARGIN, **freedom: Any
) -> Repair:
    """A move toward the good side first and the models' region second. It is never `feasible`.

    No part of the move exceeds `max_step` (one number or one for each part, in the move's units).
    It keeps to the bounds and constraints, and is zero if they cannot be met within that step.
    """
    moves = _Moves(models, x, Freedom(**freedom), max_step)
    if (u := moves.program(margin).nearest(MOVE_COST)) is None:
        return moves.none("the bounds and constraints cannot be met within one step")
    return Repair(False, *moves.result(u), "a bounded step, which the models cannot vouch for")


@dataclass(frozen=True)
class Freedom:
    """What may move, how far, and at what cost.

    With `directions` (variables by actuators) the row becomes `x + directions @ move`, and
    `lower`, `upper` and `constraints` bound the move. Without, the variables themselves move, and
    those three bound the repaired row. `fixed` numbers the parts that stay as they are.

    The cost is `sum(weights * (move / scales) ** 2)`. By default the weights are 1, and a scale is
    the move that shifts the row by one standard deviation, so units do not matter.
    `names` are the actuators', for `blocked_by`.
    """

    directions: Array | None = None
    lower: Any = None
    upper: Any = None
    constraints: Sequence[Constraint] = ()
    fixed: Sequence[int] = ()
    weights: Any = None
    scales: Any = None
    names: Sequence[str] | None = None


class _Moves:
    """Turns a request into a program in `u`, the free part of the move at unit cost, and back."""

    def __init__(
        self, models: Sequence[ClassModel], x: Array, freedom: Freedom, max_step: Any = None
    ) -> None:
        self.models, self.freedom = models, freedom
        self.x = x = np.asarray(x, dtype=float)
        if not models or any(model.good_mean.shape != x.shape for model in models):
            raise ValueError(f"A repair needs class models for a row of shape {x.shape}.")
        if not np.isfinite(x).all():
            missing = models[0].name_of(int(np.argmin(np.isfinite(x))))
            raise ValueError(f"A row with a missing value of {missing} cannot be repaired.")
        direct = freedom.directions is None
        self.directions = np.eye(len(x)) if direct else np.asarray(freedom.directions, float)
        size = self.directions.shape[1]
        self.start = x if direct else np.zeros(size)
        self.lower = _each(freedom.lower, -np.inf, size, "lower")
        self.upper = _each(freedom.upper, np.inf, size, "upper")
        step = _each(max_step, np.inf, size, "max_step")
        self.lower = np.maximum(self.lower, self.start - step)
        self.upper = np.minimum(self.upper, self.start + step)
        reach = np.linalg.norm(self.directions / models[0].pls.x_scale[:, None], axis=0)
        scales = _each(freedom.scales, 1 / np.where(reach > 0, reach, 1), size, "scales")
        self.unit = scales / np.sqrt(_each(freedom.weights, 1.0, size, "weights"))
        self.unit[list(freedom.fixed)] = 0

    def program(self, margin: float) -> Program:
        shift = self.directions * self.unit
        slabs, balls = [self._bounds()], []
        for number, constraint in enumerate(self.freedom.constraints):
            row = np.asarray(constraint.coefficients, float)
            size = np.linalg.norm(row * self.unit) or 1.0
            ends = (
                _each(constraint.lower, -np.inf, 1, "lower"),
                _each(constraint.upper, np.inf, 1, "upper"),
            )
            name = constraint.name or f"linear constraint {number + 1}"
            slabs.append(
                Slabs(
                    (row * self.unit / size)[None],
                    *((e - row @ self.start) / size for e in ends),
                    lambda *_, name=name: name,
                )
            )
        for number, model in enumerate(self.models):
            of = f" of model {number + 1}" if len(self.models) > 1 else ""
            pls = model.pls
            scaled, here = shift / pls.x_scale[:, None], (self.x - pls.x_mean) / pls.x_scale
            short = (model.threshold - model.response(self.x)) / model.response_sd + margin
            if model.informative:
                slabs.append(
                    Slabs(
                        (model.coefficients @ shift / model.response_sd)[None],
                        np.array([short + INSIDE]),
                        np.array([np.inf]),
                        lambda *_, of=of: f"the good side{of}",
                        GOOD_SIDE_PRICE,
                    )
                )
            slabs.append(
                Slabs(
                    scaled,
                    (model.domain_lower - self.x) / pls.x_scale,
                    (model.domain_upper - self.x) / pls.x_scale,
                    lambda i, top, m=model: (
                        f"the {'highest' if top else 'lowest'} {m.name_of(i)} in training"
                    ),
                    1.0,
                )
            )
            turn, scores = pls.rotations.T @ scaled, here @ pls.rotations
            sd = np.sqrt(pls.score_variances)
            balls.append(
                Ball(
                    turn / sd[:, None],
                    scores / sd,
                    model.t2_limit**0.5 - INSIDE,
                    f"the T² limit{of}",
                )
            )
            balls.append(
                Ball(
                    scaled - pls.loadings @ turn,
                    here - pls.loadings @ scores,
                    model.spe_limit**0.5 - INSIDE,
                    f"the SPE limit{of}",
                )
            )
        return Program(slabs, balls)

    def _bounds(self) -> Slabs:
        unit = np.where(self.unit > 0, self.unit, 1)
        return Slabs(
            np.diag(self.unit / unit),
            (self.lower - self.start) / unit,
            (self.upper - self.start) / unit,
            lambda i, top: f"the {'upper' if top else 'lower'} bound of {self._name(i)}",
        )

    def _name(self, part: int) -> str:
        if self.freedom.directions is None:
            return self.models[0].name_of(part)
        return self.freedom.names[part] if self.freedom.names else f"actuator {part}"

    def result(self, u: Array) -> tuple[Array, Array]:
        move = np.clip(self.start + u * self.unit, self.lower, self.upper) - self.start
        row = self.x + self.directions @ move
        for model in self.models:
            edge = np.clip(row, model.domain_lower, model.domain_upper)
            row = np.where(np.abs(edge - row) < INSIDE * model.pls.x_scale, edge, row)
        return row, move

    def none(self, reason: str) -> Repair:
        return Repair(False, self.x.copy(), np.zeros(len(self.unit)), reason)

    def describe(self, limits: list[str]) -> str:
        return " and ".join(dict.fromkeys(limits))


def _each(given: Any, default: Any, size: int, what: str) -> Array:
    values = np.asarray(default if given is None else given, dtype=float)
    if values.shape not in ((), (size,)):
        raise ValueError(f"{what} must be one number or {size}, not of shape {values.shape}.")
    return np.where(np.isnan(values), default, values) * np.ones(size)
