"""Solves the target problem as the batches run, and says each new target and its reason."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from latentloop.bus.messages import Message, Setpoint, Unit
from latentloop.bus.tags import to_tags
from latentloop.controller.actuators import Actuators
from latentloop.controller.batches.estimate import BatchFilter
from latentloop.controller.batches.target import LimitForecast, TargetProblem
from latentloop.controller.batches.trial import EffectTrial
from latentloop.controller.output_limits import OutputLimits
from latentloop.controller.published import PublishedModels
from latentloop.controller.settings import CorrectionSettings
from latentloop.models.plain import Array

# A move is not worth making below this share of each excitation, unless it changes some room by
# this many standard deviations. That much shortfall is also let pass.
DEADBAND, UNFELT = 0.1, 0.3


class Situation(NamedTuple):
    """The plant is at `u`. It is `testing` while its dynamics are being found."""

    unit: Unit
    models: PublishedModels
    actuators: Actuators
    settings: CorrectionSettings
    u: Array
    commands: bool
    testing: bool
    seed: int


@dataclass
class Corrector:
    """`move` is from the nominal inputs, while a correction lasts."""

    filter: BatchFilter = field(default_factory=BatchFilter)
    trial: EffectTrial = field(default_factory=EffectTrial)
    move: Array | None = None
    needed: int = 0  # how many batches in a row were in real danger without it
    provisional: bool = False  # whether the last verdict was
    rejected: bool = False  # by an operator, until a batch is not good

    def goal(self, actuators: Actuators) -> Array | None:
        if self.move is None and self.trial.move is None:
            return None
        goal = actuators.nominal + (0 if self.move is None else self.move)
        return goal if self.trial.move is None else goal + self.trial.move * actuators.excitation

    def end(self, reason: str, actuators: Actuators) -> list[Message]:
        if self.goal(actuators) is None:
            return []
        self.move = self.trial.move = None
        u = to_tags(actuators.names, actuators.nominal)
        return [Setpoint(cause="relax", reason=reason, u=u)]

    def decide(self, now: Situation, between: bool) -> list[Message]:
        """At a batch's end, which is `between` two, or in its course."""
        actuators, mid_course = now.actuators, now.settings.mid_course and now.commands
        held = self.provisional or self.rejected or now.models.dynamics is None
        if held or not (between or mid_course):
            return []
        excitation, free = actuators.excitation, actuators.free_directions
        rooms = self.filter.rooms(now.models, actuators, now.commands)
        loads = [i for i, tag in enumerate(now.unit.measurements) if tag.disturbance]
        forecasts = self.filter.forecasts(rooms, now.models, excitation, mid_course, loads)
        if not forecasts:
            return []
        said: list[Message] = []
        if between and now.commands:
            said += self.trial.review(forecasts, free)
        planned = np.zeros(len(excitation)) if self.move is None else self.move / excitation
        problem = TargetProblem(forecasts, now.settings.sds, actuators, *self._output_limits(now))
        # A test's own moves are sized for their risk already.
        actual = planned if now.commands else (now.u - actuators.nominal) / excitation
        # A correction that stands is solved again in any case.
        at_risk = not (now.commands and self.move is not None) and (
            problem.shortfalls(actual[None]).max() > UNFELT
        )
        trying = self.trial.move is not None
        if between and now.commands and not now.testing:
            self.trial.plan(forecasts, planned, free, problem.margin, now.seed)
        move = planned
        if at_risk or self.move is not None or actuators.stuck.any():
            move = problem.solve(planned)
        if between:
            self.needed = self.needed + 1 if _saves_a_batch(forecasts, move) else 0
        changed = _worth_making(forecasts, move - planned)
        if at_risk and self.move is None and not now.commands:
            changed = _worth_making(forecasts, move - actual)
        may_end = between and self.trial.move is None and (now.commands or not at_risk)
        if may_end and not _worth_making(forecasts, move):
            if trying and self.move is None:
                self.move = 0 * move
            why = "the trial is over" if trying else "the nominal settings keep the spec again"
            return said + self.end(why, actuators)
        if changed:
            self.move = move * excitation
        if changed or (between and (trying or self.trial.move is not None)):
            said.append(self._setpoint(now, problem, actual, between, changed))
        return said

    def _setpoint(
        self, now: Situation, problem: TargetProblem, before: Array, between: bool, changed: bool
    ) -> Setpoint:
        unit, models, actuators, dynamics = now.unit, now.models, now.actuators, now.models.dynamics
        goal = self.goal(actuators)
        assert dynamics is not None and goal is not None
        move, analysed = goal - actuators.nominal, self.filter.analysed
        shortfalls = problem.shortfalls(np.array([before, move / actuators.excitation]))
        worst = int(shortfalls[0].argmax()) // 2
        feasible = bool(shortfalls[1, 1::2].max() <= UNFELT)
        free = self.filter.measured.level(len(dynamics.y0) + worst)
        x_free = analysed.level(worst) + models.feature_map @ np.nan_to_num(free)
        y = to_tags(unit.measurement_names, free + dynamics.gain @ move)
        cause: Literal["trial", "forecast", "repair", "step_back"]
        cause = "forecast" if not between else "repair" if feasible else "step_back"
        reason = f"{problem.forecasts[worst].room.name} has room for a smaller move"
        if not changed:
            cause, reason = "trial", "a random move, for the lab to show what the inputs do"
        elif shortfalls[0].max() > 0:
            reason = _cause(problem.forecasts[worst], x_free, before, now)
        tested = now.commands and problem.forecasts[worst].room.name in self.trial.found
        change = models.feature_gain @ (goal - now.u)
        return Setpoint(
            cause=cause,
            reason=reason if tested or not changed else f"{reason}; the effects are untested",
            batch=self.filter.batch + (not between),
            feasible=int(feasible),
            y={
                tag.name: y[tag.name]
                for tag, ramps in zip(unit.measurements, dynamics.integrating, strict=True)
                if tag.controlled and not ramps
            },
            u=to_tags(actuators.names, goal),
            x=to_tags(unit.feature_names, x_free + models.feature_gain @ move),
            change=to_tags(unit.feature_names, change),
            tested=dict.fromkeys(actuators.names, float(tested)),
        )

    def _output_limits(self, now: Situation) -> tuple[Array, Array]:
        """Rows and upper ends that keep the settled outputs within their backed-off limits."""
        limits, dynamics = OutputLimits(now.unit), now.models.dynamics
        assert dynamics is not None
        gain = dynamics.gain * now.actuators.excitation
        kept = np.flatnonzero(limits.stated & gain.any(axis=1) & ~dynamics.integrating)
        if not len(kept):
            return gain[:0], np.zeros(0)
        free = np.full(len(gain), np.nan)
        low, high = limits.backed_off(limits.low, limits.high, dynamics.noise_sd, free)
        free[kept] = [self.filter.measured.level(output)[output] for output in kept.tolist()]
        rows, ends = np.vstack([gain, -gain]), np.concatenate([high - free, free - low])
        rows, ends = rows[np.isfinite(ends)], ends[np.isfinite(ends)]
        sizes = np.linalg.norm(rows, axis=1)
        return rows / sizes[:, None], ends / sizes


def _worth_making(forecasts: list[LimitForecast], move: Array) -> bool:
    felt = (
        (each.room.gain @ move) ** 2 > UNFELT**2 * (each.room.bias.noise_sd**2 + each.surprise)
        for each in forecasts
    )
    return bool(np.abs(move).max() > DEADBAND or any(felt))


def _saves_a_batch(forecasts: list[LimitForecast], move: Array) -> bool:
    """Whether the next batch is in real danger, which this move would mostly remove."""
    found = [each.at(np.array([0 * move, move])) for each in forecasts]
    without, with_it = np.min([mean[:, 1] / sd[:, 1] for mean, sd in found], axis=0)
    return bool(without < 0.5 and with_it > without + 1.5)


def _cause(forecast: LimitForecast, x_free: Array, move: Array, now: Situation) -> str:
    """Whichever takes most of the room: a feature, the lab's bias, or the settings themselves."""
    room, unit = forecast.room, now.unit
    parts, moves = room.weights * (x_free - room.centre), room.gain * move
    feature, valve = int(parts.argmin()), int(moves.argmin())
    side = "high" if x_free[feature] > room.centre[feature] else "low"
    causes = {
        f"{unit.features[feature].name} is {side}": parts.sum(),
        "the lab finds less room than the model does": room.bias.mean[0],
        "the usual batch is too near it": min(
            room.usual - now.settings.sds * room.bias.noise_sd, 0
        ),
    }
    if not now.commands:
        causes[f"{unit.actuators[valve].name} has been moved from nominal"] = moves.sum()
    return f"{room.name} is at risk, because {min(causes, key=causes.__getitem__)}"
