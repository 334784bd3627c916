"""Questions to a controller or a plant in another process, and its answers.

Step 0 opens a run. An answer repeats the question's `unit`, `run` and `step`. A question that
goes unanswered is asked again, and must then get the same answer without a further step.
"""

from typing import Any, ClassVar

from latentloop.bus.messages.base import Message

Numbers = list[float | None]


class Decide(Message, kw_only=True):
    """Asks an external controller for its inputs, given the measurements `y` and the `setpoint`.

    Step 0 has neither: it holds the `context` to set the controller up with.
    """

    every_tick: ClassVar[bool] = True

    context: dict[str, Any] = {}
    y: Numbers = []
    setpoint: Numbers = []


class Decision(Message, kw_only=True):
    """An external controller's inputs `u`, or the `error` that fails the run."""

    every_tick: ClassVar[bool] = True

    u: Numbers = []
    error: str = ""


class Advance(Message, kw_only=True):
    """Asks an external plant to hold the inputs `u` for one sample.

    Step 0 asks it to start at rest at `u`, and holds the `context`.
    """

    every_tick: ClassVar[bool] = True

    context: dict[str, Any] = {}
    u: Numbers = []


class Response(Message, kw_only=True):
    """An external plant's true outputs `y`, or the `error` that fails the run."""

    every_tick: ClassVar[bool] = True

    y: Numbers = []
    error: str = ""
