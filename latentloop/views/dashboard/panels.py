"""The content of each panel of the page, as plain data."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import to_builtins

from latentloop.bus.messages import Action, Event, Health, Message, Model, Setpoint, Unit, Verdict
from latentloop.views.charts import loop
from latentloop.views.charts.theme import TEMPLATE, decimate
from latentloop.views.dashboard import harm, log
from latentloop.views.dashboard.archive import Archive
from latentloop.views.dashboard.lots import largest
from latentloop.views.dashboard.record import (
    LAG_SAMPLES,
    SECONDS,
    STALE_SECONDS,
    UnitRecord,
    now_ms,
)

MAPPED_BATCHES = 72
SHOWN_RUNS = 50
CARD_SAMPLES = 600
CARD_POINTS = 120
MOST_ROWS = 8
_NOT_OF_MODELS = ("plant_", "sensor_", "unknown_", "upset_")  # how such events' codes begin

Panel = dict[str, Any]
Drawing = Callable[[], Panel | None]


def present(record: UnitRecord, now: float) -> Panel:
    """The unit's state at this moment."""
    health, sample, command = record.health, record.sample, record.command
    plant, control = record.simulation, record.supervision
    offer, limits = record.offer, record.limits
    services = {
        role: "silent" if now - at > 2 * STALE_SECONDS and said.state == "running" else said.state
        for role, (said, at) in record.services.items()
    }

    def is_current(message: Message) -> bool:
        behind = record.step - message.step
        lost = behind > 1 and services.get(message.source, "running") != "running"
        return behind <= LAG_SAMPLES and not lost

    state = {
        "name": record.unit.unit,
        "title": record.unit.title,
        "simulated": record.unit.simulated,
        "freshness": record.freshness(now),
        "age": sample and min(now - record.heard_at, (now_ms() - sample.ts) / 1000),
        "step": record.step,
        "ts": sample and sample.ts,
        "time": sample and sample.step * record.unit.sample_time,
        "time_unit": record.unit.time_unit,
        "rate": record.rate,
        "phase": command and (command.phase if is_current(command) else "silent"),
        "health": health and (health.state if is_current(health) else "silent"),
        "measured": bool(record.outputs),
        "index": health and health.index,
        "suspect": health and health.suspect,
        "t2": health and [health.t2, health.t2_limit],
        "spe": health and [health.spe, health.spe_limit],
        "forecast": health and health.forecast,
        "distrusted": [tag for tag, flag in health.distrusted.items() if flag] if health else [],
        "estimates": list(health.estimate.items())[:MOST_ROWS] if health else [],
        "blame": record.onset and _blame(record.onset, record.named),
        "alarms": record.alarms.standing(
            health, record.onset.step if record.onset else 0, now_ms()
        ),
        "recipe": (plant and plant.recipe) or record.recipe,
        "provisional": bool(record.model and record.model.provisional),
        "simulation": to_builtins(plant),
        "supervision": to_builtins(control),
        "commissioning": bool(control and control.stage != "done" and not control.probing),
        "undecided": bool(control and not control.commands and _awaits_decision(record)),
        "offer": log.line(offer) if offer and offer.active else None,
        "batch": next(iter(_marks(record, 1)), None),
        "manual": record.in_manual(),
        "binding": limits.binding if limits else {},
        "given_up": limits.conceded if limits else {},
        "plant": sample and sample.state,
        "refusal": record.refusal,
        "services": services,
        "problem": next((s.problem for s, _ in record.services.values() if s.problem), ""),
    }
    lots = record.last_lots(harm.RECENT_BATCHES)
    product = harm.product(state, lots)._asdict() if len(lots) > 1 else None
    return state | {"harm": harm.assess(state, lots)._asdict(), "product": product}


def card(record: UnitRecord, now: float) -> Panel:
    """The unit in the overview."""
    rows = record.indices.last(CARD_SAMPLES).reshape(-1, 4)
    steps, index = decimate(rows[:, 0], rows[:, 2], CARD_POINTS)
    return present(record, now) | {
        "batches": _marks(record, harm.RECENT_BATCHES),
        "spark": [steps.tolist(), index.tolist()],
    }


def description(record: UnitRecord) -> Panel:
    unit, archive = record.unit, record.archive
    runs = Archive.stored(archive.store, unit.unit, SHOWN_RUNS)
    return to_builtins(unit) | {
        "described": record.described,
        "theme": TEMPLATE,
        "seconds": unit.sample_time * SECONDS.get(unit.time_unit, 0),
        "number": archive.run,
        "runs": [(each.run, each.unit.ts) for each in runs],
    }


def advice(record: UnitRecord) -> Panel | None:
    setpoint = record.setpoint
    if setpoint is None:
        return None
    decision = _decision(record)
    lot = None if setpoint.batch is None else record.lot(setpoint.batch)
    more = {"decision": decision and log.line(decision), "name": lot and lot.name}
    return change(setpoint, record.unit, record.recipe) | more


def change(setpoint: Setpoint, unit: Unit, recipe: str) -> Panel:
    """A setpoint as rows of a tag, its unit, its value before and the value wanted."""
    inputs = [
        (tag.name, tag.unit, nominal, wanted)
        for tag, nominal in zip(unit.actuators, unit.nominal_of(recipe), strict=True)
        if (wanted := setpoint.u.get(tag.name)) is not None
    ]
    features = [
        (tag.name, tag.unit, wanted - change, wanted)
        for tag in unit.features
        if (wanted := setpoint.x.get(tag.name)) is not None
        and (change := setpoint.change.get(tag.name))
        and (tag.mean_of in setpoint.y or not unit.actuators)
    ]
    outputs = [
        (tag.name, tag.unit, None, wanted)
        for tag in unit.measurements
        if (wanted := setpoint.y.get(tag.name)) is not None
    ]
    if len(features) > MOST_ROWS:
        features.sort(key=lambda row: -abs(setpoint.change[row[0]] or 0))
    return {
        **{key: getattr(setpoint, key) for key in ("cause", "reason", "batch", "step", "ts")},
        "title": log.cause(setpoint),
        "feasible": setpoint.feasible,
        "untested": [name for name, tested in setpoint.tested.items() if not tested],
        "inputs": inputs,
        "features": features[:MOST_ROWS],
        "outputs": [] if features else outputs[:MOST_ROWS],
        "more": max(len(features or outputs) - MOST_ROWS, 0),
    }


def adaptation(record: UnitRecord) -> Panel:
    model = record.model or Model()
    steps = [
        event
        for event in sorted(record.events.values(), key=lambda event: event.step)[::-1]
        if event.level != "alarm"
        and (event.source == "monitor" or "recipe" in event.code)
        and not event.code.startswith(_NOT_OF_MODELS)
    ]
    return {
        "recipe": model.recipe,
        "provisional": model.provisional,
        "grades": model.grades,
        "dynamics": model.dynamics_revision,
        "classes": model.classes_revision,
        "limits": [
            (limit, model.sensitivity.get(limit), model.specificity.get(limit))
            for limit in model.classes or model.threshold
        ],
        "steps": [log.line(event) for event in steps[:MOST_ROWS]],
    }


# Each panel, with the kinds of message that can change it.
TABLES: dict[str, tuple[list[type[Message]], Callable[[UnitRecord], object]]] = {
    "unit": ([], description),
    "advice": ([Setpoint, Action], advice),
    "adaptation": ([Model, Event], adaptation),
}


def drawings(record: UnitRecord, limit: str) -> dict[str, tuple[object, Drawing]]:
    """For each chart, a key that changes when it does and a way to draw it without the record."""
    model, unit = record.model or Model(), record.unit
    recent, features = record.last_lots(MAPPED_BATCHES), record.features
    lots = [lot for lot in recent if lot.batch in features and lot.recipe in ("", model.recipe)]
    if limit not in model.classes:
        flagged = (lot.limit for lot in reversed(lots) if lot.verdict != "good")
        limit = next((name for name in (*flagged, *model.classes) if name in model.classes), "")
    batch_rows = [(lot.name or str(lot.batch), lot.verdict, features[lot.batch]) for lot in lots]
    changes = [record.changes[kind] for kind in (Model, Verdict, Setpoint)]
    setpoint = record.setpoint
    repair = setpoint if setpoint and any(lot.batch == setpoint.batch for lot in lots) else None
    latent_map = partial(loop.latent_map, unit, model, limit, batch_rows, repair)
    return {
        "map": ((limit, changes), latent_map),
        "responses": (
            (model.dynamics_revision, bool(model.dynamics)),
            partial(loop.step_responses, unit, model),
        ),
    }


def drawn(drawing: Drawing) -> Panel | None:
    try:
        return drawing()
    except (ValueError, TypeError, IndexError) as error:
        return {"problem": f"The model cannot be drawn: {error}"}


def _marks(record: UnitRecord, count: int) -> list[Panel]:
    return [lot.tile for lot in record.last_lots(count)]


def _decision(record: UnitRecord) -> Action | None:
    """On the setpoint in force."""
    setpoint, decision = record.setpoint, record.decision
    if setpoint is None or decision is None:
        return None
    about = decision.step if decision.about is None else decision.about
    return decision if about >= setpoint.step else None


def _awaits_decision(record: UnitRecord) -> bool:
    advised = record.setpoint and record.setpoint.cause not in ("relax", "schedule")
    return bool(advised) and _decision(record) is None


def _blame(onset: Health, named: Event | None) -> Panel:
    """What the alarm rested on as it was raised. One tag's own fault is not shared out."""
    own = onset.suspect in onset.distrusted
    parts = {onset.suspect: 1.0} if own else onset.contribution
    total = sum(abs(part or 0) for part in parts.values()) or 1
    shares = [(tag, abs(part) / total) for tag, part in largest({**parts})]
    raised = named if named and named.tag == onset.suspect else onset
    return {"step": raised.step, "ts": raised.ts, "shares": shares}
