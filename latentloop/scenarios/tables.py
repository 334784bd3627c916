"""A run's two tables: what the bus carried, beside the simulator's ground truth."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from latentloop.bus.messages import Unit
from latentloop.bus.tags import to_array
from latentloop.scenarios.recorder import HEALTH_COLUMNS, Recorder
from latentloop.simulator.batches import BatchTruth


def sample_table(unit: Unit, heard: Recorder, true_outputs: Sequence[float] = ()) -> pd.DataFrame:
    """A row for each sample. `u_` acted up to it, and `phase` and `setpoint_` hold from it on."""
    outputs = unit.measurement_names
    columns = ["step", *(f"u_{n}" for n in unit.actuator_names), *(f"y_{n}" for n in outputs)]
    table = _by_step(heard.samples, columns)
    steps = table.index.to_numpy()
    added = {
        "time": steps * unit.sample_time,
        "phase": np.array(["", *heard.phases.values()])[_latest(list(heard.phases), steps)],
    }
    in_force = _latest([setpoint.step for setpoint in heard.setpoints], steps)
    targets = [to_array(tags, outputs) for tags in [{}, *(each.y for each in heard.setpoints)]]
    scheduled = [0, *(int(setpoint.cause == "schedule") for setpoint in heard.setpoints)]
    parts = [
        pd.DataFrame(added, index=table.index),
        table,
        pd.DataFrame(np.array(targets)[in_force], table.index, outputs).add_prefix("setpoint_"),
    ]
    if len(true_outputs):
        truth = np.reshape(true_outputs, (-1, len(outputs)))[steps]
        parts.append(pd.DataFrame(truth, table.index, outputs).add_prefix("true_"))
    table = pd.concat(parts, axis=1).join(_by_step(heard.health, HEALTH_COLUMNS))
    if heard.estimates:
        estimates = pd.DataFrame(heard.estimates, columns=["step", "name", "value"])
        wide = estimates.pivot(index="step", columns="name", values="value")
        table = table.join(wide.astype(float).add_prefix("estimate_"))
    return table.assign(
        scheduled=np.array(scheduled)[in_force], clipped=np.isin(steps, heard.clipped).astype(int)
    )


def batch_table(heard: Recorder) -> pd.DataFrame:
    """A row for each batch: its features, verdict, lab grade and the correction that it led to."""
    rows: dict[int, dict[str, object]] = {
        batch.batch: {
            "batch": batch.batch,
            "name": batch.name,
            "first_step": batch.first_step,
            "last_step": batch.step,
            **dict.fromkeys(["verdict", "reason", "correction"], ""),
            **dict.fromkeys(["provisional", "probability", "response", "lab_good", "lab_step"]),
            **{f"x_{name}": value for name, value in batch.x.items()},
        }
        for batch in heard.batches
    }
    for verdict in heard.verdicts:
        fields = ("verdict", "reason", "provisional", "probability", "response")
        rows.get(verdict.batch, {}).update({name: getattr(verdict, name) for name in fields})
    for grade in heard.grades:
        values = {f"lab_{name}": value for name, value in grade.value.items()}
        rows.get(grade.batch, {}).update(values, lab_good=grade.good, lab_step=grade.step)
    for setpoint in heard.setpoints:
        if setpoint.batch in rows:
            repaired = {f"repair_{name}": value for name, value in setpoint.x.items()}
            rows[setpoint.batch].update(repaired, correction=setpoint.cause)
    return pd.DataFrame(rows.values()).set_index("batch") if rows else pd.DataFrame()


def with_truth(
    batches: pd.DataFrame,
    truth: Sequence[BatchTruth],
    uncorrected: Sequence[BatchTruth],
    score_from: int,
) -> pd.DataFrame:
    if batches.empty:
        return batches
    rows = {
        real.batch: {
            "recipe": real.recipe,
            **{f"true_{name}": value for name, value in real.qualities.items()},
            **{f"uncorrected_{name}": value for name, value in twin.qualities.items()},
            "on_spec": int(real.good),
            "on_spec_uncorrected": int(twin.good),
            "scored": int(real.last_step > score_from),
        }
        for real, twin in zip(truth, uncorrected, strict=False)
    }
    return batches.join(pd.DataFrame.from_dict(rows, orient="index"), how="inner").rename_axis(
        "batch"
    )


def _by_step(values: Sequence[float], columns: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(np.reshape(values, (-1, len(columns))), columns=columns)
    return table.astype({"step": int}).set_index("step")


def _latest(starts: Sequence[int], steps: np.ndarray) -> np.ndarray:
    """For each step, how many of `starts` have come."""
    return np.searchsorted(starts, steps, side="right")
