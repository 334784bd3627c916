"""A run's figures. Each follows from its two tables, so anyone can recompute it."""

import numpy as np
import pandas as pd

from latentloop.bus.messages import Unit

METRICS = {
    "batches_scored": "Batches that ended after scoring began",
    "off_spec_rate": "Share of them that were truly off spec",
    "off_spec_rate_uncorrected": "The same share with no correction",
    "flagged_rate": "Share of the off-spec ones that were not called good",
    "wrong_verdict_rate": "Share called good when off spec, or defective when on spec",
    "unknown_rate": "Share with the verdict unknown",
    "batches_to_recover": "Batches before the first five in a row on spec",
    "corrections": "Corrective setpoints published",
    "iae": "Integral of the absolute error from scheduled setpoints, summed over outputs",
    "limit_violations": "Samples at which the control law asked for more than the limits allow",
}
RECOVERED_RUN = 5


def measure(unit: Unit, samples: pd.DataFrame, batches: pd.DataFrame) -> dict[str, float]:
    """The metrics that apply to this run."""
    metrics = {"limit_violations": samples["clipped"].sum()}
    metrics |= _tracking(unit, samples[samples["scheduled"] == 1])
    if len(batches):
        metrics |= _quality(batches[batches["scored"] == 1])
    return {name: float(metrics[name]) for name in METRICS if name in metrics}


def _tracking(unit: Unit, samples: pd.DataFrame) -> dict[str, float]:
    if samples.empty:
        return {}
    names = unit.measurement_names
    wanted = samples[[f"setpoint_{name}" for name in names]].to_numpy()
    errors = wanted - samples[[f"true_{name}" for name in names]].to_numpy()
    return {"iae": np.nansum(np.abs(errors)) * unit.sample_time}


def _quality(batches: pd.DataFrame) -> dict[str, float]:
    if batches.empty:
        return {}
    off_spec, verdict = batches["on_spec"] == 0, batches["verdict"]
    wrong = np.where(off_spec, verdict == "good", verdict == "defective")
    good_runs = np.convolve(~off_spec, np.ones(RECOVERED_RUN))[RECOVERED_RUN - 1 :]
    recovered = np.flatnonzero(good_runs == RECOVERED_RUN)
    metrics = {
        "batches_scored": len(batches),
        "off_spec_rate": off_spec.mean(),
        "off_spec_rate_uncorrected": (batches["on_spec_uncorrected"] == 0).mean(),
        "wrong_verdict_rate": wrong.mean(),
        "unknown_rate": (verdict == "unknown").mean(),
        "batches_to_recover": recovered[0] if len(recovered) else len(batches),
        "corrections": batches["correction"].isin(["repair", "step_back", "forecast"]).sum(),
    }
    if off_spec.any():
        metrics["flagged_rate"] = (verdict[off_spec] != "good").mean()
    return metrics
