"""A unit's alarms as ISA-18.2 has them: each asks for an action, and is acknowledged or shelved."""

from typing import Any

from latentloop.bus.messages import Action, Event, Health, Message

KEPT_ALARMS = 200
_ANY_ALARM = "Check the unit."
_RESPONSES = {
    "abnormal": "Look for a change in the feed or equipment near this tag. Hold unknown batches.",
    "sensor_fault": "Have the sensor checked, and hold the batches that it leaves unknown.",
    "sensor_suspect": "Compare the reading with a sample from the lab. Hold unknown batches.",
    "lab_overrules": "Hold the batches until the lab has passed them.",
    "stuck_valve": "Have the actuator checked.",
    "unknown_batch": "Hold the batch until the lab has graded it.",
    "output_limit": "Bring the measurement back within its limits.",
    "test_backed_off": "Look for an upset. The test resumes by itself.",
    "control_held": "Run the unit by hand, or commission it again.",
    "safe_move": "Check that the limits and setpoints can all be met.",
    "monitor_silent": "Check the monitor's process and its connection.",
    "no_measurements": "Run the unit by hand, and have the sensors checked.",
    "invalid_model": "Replace the model, or commission the unit again.",
    "command_refused": "Check the controller's settings against the unit's limits.",
    "stale_data": "Check the plant's connection.",
    "stale_tag": "Check the tag's sender.",
    "service_failed": "Read the service's log, and run the unit by hand meanwhile.",
}
_OF_ONE_TAG = ("sensor_fault", "sensor_suspect", "stuck_valve")

Key = tuple[str, str]


class AlarmList:
    """A cleared alarm is kept too, so that a repeat of its raising cannot bring it back."""

    def __init__(self) -> None:
        self._events: dict[Key, Event] = {}
        self._acknowledged: dict[Key, Action] = {}
        self._shelved: dict[Key, Action] = {}

    def take(self, event: Event) -> None:
        events, key = self._events, (event.code, event.tag)
        if is_newer(event, events.get(key)):
            events[key] = event
            if len(events) > KEPT_ALARMS:
                del events[min(events, key=lambda key: (events[key].active, events[key].step))]

    def act(self, action: Action) -> None:
        key = action.code, action.tag
        kept = self._acknowledged if action.action == "acknowledge" else self._shelved
        earlier = kept.pop(key, action)
        late = action.action == "acknowledge" and _about(earlier) > _about(action)
        kept[key] = earlier if late else action
        if len(kept) > KEPT_ALARMS:
            del kept[next(iter(kept))]

    def standing(self, health: Health | None, since: int, now_ms: float) -> list[dict[str, Any]]:
        """The unacknowledged first, then the newest. `health` has been in alarm `since` a step.

        Events may have been missed, but each sample's health repeats what the monitor holds.
        """
        events = [each for each in self._events.values() if self._stands(each, health)]
        if health and health.alarm and not any(each.source == "monitor" for each in events):
            events.append(_implied(health, since))
        rows = [self._row(event, now_ms) for event in events]
        return sorted(rows, key=lambda row: (row["state"] != "new", -row["step"]))

    def _stands(self, event: Event, health: Health | None) -> bool:
        # Some services name the tag only as they raise an alarm.
        all_clear = self._events.get((event.code, ""), event)
        if not event.active or (not all_clear.active and is_newer(all_clear, event)):
            return False
        if health is None or health.step < event.step:
            return True
        if event.code in _OF_ONE_TAG:
            return event.tag in health.distrusted
        return event.code != "abnormal" or bool(health.alarm)

    def _row(self, event: Event, now_ms: float) -> dict[str, Any]:
        key = event.code, event.tag
        row = {name: getattr(event, name) for name in ("code", "tag", "text", "step", "ts")}
        row |= {"response": _RESPONSES.get(event.code, _ANY_ALARM), "state": "new"}
        if (seen := self._acknowledged.get(key)) and _about(seen) >= event.step:
            row |= {"state": "acknowledged", "who": seen.who}
        shelf = self._shelved.get(key)
        if shelf and shelf.action == "shelve" and now_ms < (end := shelf.ts + 6e4 * shelf.minutes):
            row |= {"state": "shelved", "who": shelf.who, "until": end}
        return row


def is_newer(message: Message, kept: Message | None) -> bool:
    return kept is None or (message.step, message.seq) >= (kept.step, kept.seq)


def _about(action: Action) -> int:
    return action.step if action.about is None else action.about


def _implied(health: Health, since: int) -> Event:
    tag = health.suspect
    if tag in health.distrusted:
        return Event(code="sensor_fault", tag=tag, step=since, text=f"{tag} is not trusted.")
    text = f"The measurements are abnormal, {tag or 'an unknown tag'} most of all."
    return Event(code="abnormal", tag=tag, step=since, text=text)
