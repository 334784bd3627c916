"""Messages outside the sequence: heartbeats, requests to send again, and operators' actions."""

from typing import Literal

from latentloop.bus.messages.base import Count, Message, Role


class Status(Message, kw_only=True):
    """A service's heartbeat and counters. It can still send `first_seq` to `last_seq` again.

    The `heard_` fields are the last `seq` that it knows of, where a new service has to carry on.
    """

    state: Literal["running", "stopped"] = "running"
    first_seq: Count = 0
    last_seq: Count = 0
    heard_monitor: Count = 0
    heard_controller: Count = 0
    received: Count = 0
    malformed: Count = 0
    duplicates: Count = 0
    lost: Count = 0
    problem: str = ""


class Resend(Message, kw_only=True):
    """Asks the service `of` to send its messages `first_seq` to `last_seq` again."""

    of: Role
    first_seq: Count
    last_seq: Count


class Operate(Message, kw_only=True):
    """An operator's action on a simulated unit.

    `pause` and `correction` take `value` 1 or 0, `speed` samples a second, and `upset` the size of
    the upset `name`. `fault` puts the fault `name` on `tag`, and `recipe` changes to `name`.
    """

    action: Literal["pause", "speed", "upset", "fault", "recipe", "correction"]
    name: str = ""
    tag: str = ""
    value: float = 1.0
