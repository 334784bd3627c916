"""What happens to a plant from outside: upsets, drifting gains and changes of recipe."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

import numpy as np
import simpy

from latentloop.bus.messages import Event, Message, Operate, Rejected
from latentloop.models.plain import Array
from latentloop.simulator.plant import Plant
from latentloop.simulator.settings import PlantSettings

MAX_UPSET = 100.0


class Disturbances:
    def __init__(
        self,
        environment: simpy.Environment,
        plant: Plant,
        settings: PlantSettings,
        emit: Callable[[Message], None],
    ) -> None:
        unit = plant.description
        self.loads = np.zeros(len(unit.upsets))
        self.effectiveness = np.ones(len(unit.actuators))
        self.recipe = self.announced_recipe = unit.recipes[0] if unit.recipes else ""
        self._environment = environment
        self._plant = plant
        self._emit = emit
        at = partial(between_samples, environment)
        for upset in settings.upsets:
            load = position(upset.name, unit.upsets, "upset")
            at(upset.at, partial(self._ramp, self.loads, load, upset.size, upset.over))
            if upset.until is not None:
                at(upset.until, partial(self._ramp, self.loads, load, 0.0, upset.over))
        for drift in settings.drifts:
            index = position(drift.actuator, unit.actuator_names, "actuator")
            at(drift.at, partial(self._ramp, self.effectiveness, index, drift.factor, drift.over))
        for change in settings.recipes:
            position(change.name, unit.recipes, "recipe")
            at(change.at, partial(self._change_recipe, change.name, change.announced))

    def operate(self, order: Operate) -> None:
        unit = self._plant.description
        if order.action == "upset":
            if abs(order.value) > MAX_UPSET:
                raise Rejected(f"an upset's size must be within ±{MAX_UPSET:g}, not {order.value}")
            self.loads[position(order.name, unit.upsets, "upset")] = order.value
        elif order.action == "recipe":
            position(order.name, unit.recipes, "recipe")
            self._change_recipe(order.name, announced=True)

    def _ramp(self, values: Array, index: int, target: float, over: int) -> None:
        def move() -> Generator[Any, Any, None]:
            for level in np.linspace(values[index], target, max(over, 1) + 1)[1:]:
                values[index] = level
                yield self._environment.timeout(1)

        self._environment.process(move())

    def _change_recipe(self, name: str, announced: bool) -> None:
        self._plant.change_recipe(name)
        self.recipe = name
        if announced:
            self.announced_recipe = name
            self._emit(Event(code="recipe_change", text=f"The recipe is now {name}.", tag=name))


def between_samples(environment: simpy.Environment, step: int, action: Callable[[], None]) -> None:
    """Act between the samples `step` and `step + 1`."""
    schedule(environment, step + 0.5, action)


def schedule(environment: simpy.Environment, time: float, action: Callable[[], None]) -> None:
    """simpy's clock stands at its last event, which may be long before the present sample."""
    environment.timeout(time - environment.now).callbacks.append(lambda _: action())


def position(name: str, names: Sequence[str], what: str) -> int:
    if name not in names:
        raise Rejected(f"the plant has no {what} {name!r}; it has {', '.join(names) or 'none'}")
    return names.index(name)
