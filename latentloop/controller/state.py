"""All that the controller knows of one unit. It is plain data, so it can be stored."""

from dataclasses import dataclass, field

from latentloop.bus.messages import Batch, Event, Lab, Message, Model, Sample, Unit, Verdict
from latentloop.controller.correction import Correction
from latentloop.controller.experiment import Experiment
from latentloop.controller.knowledge import Knowledge
from latentloop.controller.midcourse import MidCourse
from latentloop.controller.pilot import PilotState
from latentloop.models.plain import Array


@dataclass
class ControllerState:
    unit: Unit
    experiment: Experiment
    u: Array
    target: Array  # NaN for a measurement with no setpoint
    correcting: bool
    known: Knowledge = field(default_factory=Knowledge)
    correction: Correction = field(default_factory=Correction)
    mid_course: MidCourse = field(default_factory=MidCourse)
    step: int = -1
    scheduled: int = 0
    samples: list[Sample] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    grades: list[Lab] = field(default_factory=list)
    news: list[Model | Verdict | Event] = field(default_factory=list)
    alarms: list[str] = field(default_factory=list)
    stuck: dict[int, float] = field(default_factory=dict)  # where, by actuator
    distrusted_at: dict[str, int] = field(default_factory=dict)  # the latest step, by measurement
    pilot: PilotState = field(default_factory=PilotState)

    @property
    def holding(self) -> bool:
        """Every alarm holds the plant, except the law's own word that it moves with care."""
        return bool(self.alarms) and self.alarms != ["safe_move"]

    def alarm(self, code: str, active: bool, text: str) -> list[Message]:
        """Raise or clear an alarm. The result has its event, if that changed anything."""
        if active == (code in self.alarms):
            return []
        self.alarms = [*self.alarms, code] if active else [c for c in self.alarms if c != code]
        text = text if active else f"Cleared: {code.replace('_', ' ')}."
        return [Event(code=code, text=text, level="alarm", active=int(active))]
