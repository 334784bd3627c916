"""One scenario's simulator, monitor and controller, wired onto a bus."""

from pathlib import Path
from typing import cast

import pandas as pd

from latentloop.bus.connect import Bus
from latentloop.bus.service import Service, new_id
from latentloop.controller.other_laws import LawFactory
from latentloop.controller.service import Controller
from latentloop.monitor.jobs import fitting
from latentloop.monitor.service import Monitor, MonitorState
from latentloop.runtime.clock import PATIENCE, Clock
from latentloop.runtime.config import ModelFiles
from latentloop.runtime.governor import Governor
from latentloop.runtime.local_unit import LocalUnit
from latentloop.runtime.saved import SavedModels
from latentloop.scenarios.metrics import COMMISSIONING_PHASES, CONTROLLED_PHASES, Record
from latentloop.scenarios.recorder import Recorder
from latentloop.scenarios.result import Result
from latentloop.scenarios.run_data import UNUSED
from latentloop.scenarios.schema import Scenario
from latentloop.scenarios.tables import batch_table, sample_table, with_truth
from latentloop.simulator.batches import BatchTruth
from latentloop.simulator.plants.catalogue import PlantFactory, build_plant
from latentloop.simulator.service import Simulator, Truth


class Loop:
    """Lock-step unless `speed`, in samples a second, is given.

    With `served`, the monitor and the controller are other processes.
    """

    def __init__(
        self,
        scenario: Scenario,
        speed: float | None = None,
        controller: LawFactory | None = None,
        plant: PlantFactory = build_plant,
        served: bool = False,
    ) -> None:
        self.scenario = scenario
        self.run_id = new_id()
        self._speed, self._served = speed, served
        self._plant = plant
        self._own_controller = controller is not None
        self._truth = Truth()
        self.simulator = self._simulator(self._truth)
        scenario.controller.check(self.simulator.unit)
        scenario.monitor.check(self.simulator.unit)
        for expectation in scenario.expect:
            expectation.check_signal(self.simulator.unit)
        self.recorder = Recorder(self.simulator.unit)
        monitored = scenario.monitor.enabled
        self.services: list[Service] = [self.recorder]
        if not served:
            self.services += [self._monitor()] if monitored else []
            self.services += [Controller(scenario.controller, scenario.seed, controller, monitored)]

    def attach(self, bus: Bus, patience: float = PATIENCE) -> LocalUnit:
        """The unit to drive. Lock-step waits `patience` seconds for each answer."""
        bus.subscribe(self.scenario.name)
        clock = Clock(self.simulator, self._speed, patience)
        if self._speed is not None and not self._served:
            clock.governor = Governor(fitting)
        return LocalUnit(self.scenario.name, self.run_id, clock, self.services)

    def result(self, problem: str = "") -> Result:
        """Score the run so far against the ground truth."""
        unit, heard = self.simulator.unit, self.recorder
        samples = sample_table(unit, heard, self._truth.outputs)
        samples["disturbed"] = (samples.index > self._first_disturbance()).astype(int)
        batches = with_truth(
            batch_table(heard), self._truth.batches, self._uncorrected(samples), self._score_from()
        )
        record = Record(unit, samples, batches, heard.events)
        if self._own_controller and not problem and not self._steered():
            problem = UNUSED
        return Result(
            scenario=self.scenario,
            unit=unit,
            limits=list(self.simulator.spec.limits),
            metrics=record.metrics(),
            checks=[expectation.check(record) for expectation in self.scenario.expect],
            samples=samples,
            batches=batches,
            setpoints=heard.setpoints,
            events=heard.events,
            model=heard.model,
            problem=problem,
            specs={batch.recipe: batch.limits for batch in self._truth.batches},
            law=next((each.law for each in self.services if isinstance(each, Controller)), None),
        )

    def _monitor(self) -> Monitor:
        monitor, files = Monitor(self.scenario.monitor), self.scenario.models
        if files != ModelFiles():
            monitor.handle(self.simulator.unit)
            SavedModels.load(files, Path()).install(cast(MonitorState, monitor.state))
        return monitor

    def _simulator(self, truth: Truth) -> Simulator:
        scenario, lockstep = self.scenario, self._speed is None
        return Simulator(
            scenario.plant, scenario.samples, scenario.seed, lockstep, truth, self._plant
        )

    def _first_disturbance(self) -> int:
        """An operator's upsets and faults count too."""
        planned = self.scenario.plant.first_disturbance
        operated = [
            step
            for step, order in self._truth.operations
            if order.action in ("upset", "fault", "recipe")
        ]
        return min([self.scenario.samples if planned is None else planned, *operated])

    def _score_from(self) -> int:
        if self.scenario.score_from is not None:
            return self.scenario.score_from
        phases = self.recorder.phases.items()
        running = (step for step, phase in phases if phase not in COMMISSIONING_PHASES)
        first = self.scenario.plant.first_disturbance
        return next(running, self.scenario.samples) if first is None else first

    def _steered(self) -> list[int]:
        """The samples at which the control law took over."""
        return [step for step, phase in self.recorder.phases.items() if phase in CONTROLLED_PHASES]

    def _uncorrected(self, samples: pd.DataFrame) -> list[BatchTruth]:
        """The batches of a twin plant, with the same lots and upsets, that nothing ever moves."""
        if not self.recorder.phases or not self._truth.batches:
            return self._truth.batches
        truth = Truth()
        twin, operations = self._simulator(truth), list(self._truth.operations)
        for step in range(samples.index[-1] + 1):
            twin.tick()
            while operations and operations[0][0] <= step:
                twin.handle(operations.pop(0)[1])
        return truth.batches
