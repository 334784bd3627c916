"""How stored state changed from each version to the next.

A migration has a `Change` for each record that changed, under the record's name in the old schema,
`schemas/state<version>.json`. It works on plain trees and imports none of the services' classes,
which move on.
"""

from typing import Any

import numpy as np

from latentloop.files.schema import Record
from latentloop.files.upgrade import Change, Migration

# The digest that version 1 gave a unit with no saved models.
_NO_MODELS = "4713a78c931cfbb41735b335cc52ca097fd71cf856ab2953f05101a2690bf5ef"


def _plant_test(experiment: Record) -> Record:
    """A first test starts again, under control. A probe ends, and what it has seen is fitted."""
    probing = experiment["commissioned"] and experiment["phase"] != "done"
    testing = experiment["phase"] in ("excite", "identify")
    arrays = ["moves", "effects", "rest", "centre", "easing", "low", "high", "spread", "offset"]
    test: dict[str, Any] = {name: np.zeros(0) for name in [*arrays, "load"]}
    test |= dict.fromkeys(["share", "reached", "unplanned"], 0.0)
    test |= dict.fromkeys(["answered", "full", "passed"], False)
    return test | {
        "seed": experiment["seed"],
        "stage": "identify" if probing else "listen" if testing else "done",
        "probing": probing,
        "samples": 0,
        "stages": experiment["stages"],
        "position": 0,
        "heard": [],
        "size": 1.0,
        "trouble": None,
        "safe": None,
        "fitted_at": 0,
        "cut_short": False,
    }


def _supervisor(controller: Record) -> Record:
    alarms = [code for code in controller["alarms"] if code == "safe_move"]
    test = _plant_test(controller["experiment"])
    predictive: Record = {"results": {}, "seen": [{}, {}], "told": [{}, {}]}
    unused = {"predictive": predictive, "manual": [], "surveying": False}
    unused |= {"borne_out": True, "refuted": False}
    return (
        controller["pilot"] | unused | {"test": test, "inside": 0, "outside": 0, "alarms": alarms}
    )


def _varied(controller: Record) -> Record:
    old = controller["experiment"]
    kept = ["seed", "batches", "spread", "overdue", "directions", "failures"]
    goal = old["plan"][0] if old["phase"] == "learn" else None
    return {name: old[name] for name in kept} | {"goal": goal}


def _corrector(controller: Record) -> Record:
    """A standing correction stays. Its class models came from random moves, so they are tested."""
    none = np.zeros(0)
    level = dict.fromkeys(["levels", "variances", "log_variances", "squares"], none)
    own: Record = dict.fromkeys(["nominal", "moved", "settable", "absurd"], none)
    own |= {"run": None, "last_step": -1, "time_constant": 1.0}
    own["samples"] = {"capacity": 10_000, "count": 0, "ring": none}
    limits = controller["known"]["limits"]
    estimate: Record = {"own": own, "results": [], "confirmed": limits, "length": 0}
    estimate |= {name: level | {"weight": 0.0} for name in ("measured", "analysed")}
    estimate |= {name: {} for name in ("awaited", "foreseen", "surprises")}
    return {
        "filter": estimate | dict.fromkeys(["batch", "ended", "read_until"], -1),
        "trial": {
            "batches": 0,
            "move": None,
            "expected": {},
            "found": dict.fromkeys(limits, False),
        },
        "move": controller["correction"]["move"],
        "needed": 0,
        "provisional": False,
        "rejected": False,
    }


def _settable(known: Record) -> Any:
    """Version 1 cleared the feature map's columns for the measurements that cannot be set."""
    columns = known["feature_map"]
    return columns.any(axis=0).astype(float) if columns.ndim == 2 else np.zeros(0)


def _cycling(mpc: Record) -> Record:
    return {"rows": [], "swing": 0.0, "windows": 0, "detuned": int(mpc["swings"]["unstable"])}


def _operation(monitor: Record) -> Record:
    return {
        "state": "running",
        "recipe": monitor["recipe"],
        "pauses": [],
        "stopped_at": -1,
        "enough": 0.0,
        **dict.fromkeys(["last_batch", "start"]),
        **dict.fromkeys(["off_below", "weights"], np.zeros(0)),
        **dict.fromkeys(["levels_from", "levels_due"], 0),
    }


FROM_VERSION_1: Migration = {
    "ControllerState": Change(
        renamed={"known": "models"},
        dropped={
            "correction": "its move is the corrector's, whose filter learns within a few batches",
            "mid_course": "the corrector decides again within the running batch",
            "distrusted_at": "the filter takes its means from the trusted readings",
            "experiment": "now `varied` and the supervisor's test; an open-loop plan is void",
            "pilot": "its MPC and PI states are now the supervisor's",
            "alarms": "the one that does not hold the plant is now the supervisor's",
        },
        computed={
            "supervisor": _supervisor,
            "varied": _varied,
            "corrector": _corrector,
            "production": {"recipe": "", "interrupted_at": -1}
            | dict.fromkeys(["idle", "interrupted", "to_announce"], False),
            "alarms": lambda old: [code for code in old["alarms"] if code != "safe_move"],
        },
    ),
    "MPCState": Change(
        dropped={
            "trial": "a direction of doubtful sign is no longer used, so none is on trial",
            "swings": "cycling is found in another way; that the loop was detuned is kept",
        },
        computed={
            "cycling": _cycling,
            "fastest": 3,
            **dict.fromkeys(["levels", "tested", "measured", "gaps"]),
        },
    ),
    "Unit": Change(computed={"bounds": [], "nominals": {}}),
    "Sample": Change(computed={"state": None, "recipe": ""}),
    "Progress": Change(computed={"recipe": "", "ran_until": lambda old: old["step"]}),
    "Lab": Change(computed={"bound": {}}),
    "Setpoint": Change(computed={"binding": {}, "conceded": {}, "tested": {}}),
    "Verdict": Change(computed={"estimate": {}}),
    "DynamicModel": Change(
        computed=dict.fromkeys(["misfit", "step_covariance", "curves", "feedforward"])
    ),
    "Identification": Change(computed={"in_service": lambda old: old["phase"] != "excite"}),
    "Measurement": Change(computed={"disturbance": False, "every": 1}),
    "MismatchWatch": Change(
        dropped=dict.fromkeys(["missed", "began"], "those moves may have been answers to loads"),
        computed={"moves": [], "spans_to_start": 0, "disturbed": False},
    ),
    "MonitorState": Change(
        renamed={"outlook": "running_batch"},
        computed={
            "new_setpoint": False,
            "on_trial": False,
            "setpoints": {},
            "operation": _operation,
        },
    ),
    "HealthWatch": Change(
        computed={
            "accepted": False,
            "set_aside": {},
            "raised_at": 0,
            "interim": False,
            "upset_mean": None,
            "leeway": None,
        }
    ),
    "ClassModel": Change(
        computed={"result": "", "side": "lower", "recipe": ""}
        | dict.fromkeys(["limit", "chance", "effects"])
    ),
    "Examples": Change(computed={"values": lambda old: [np.nan] * len(old["passed"])}),
    "Knowledge": Change(computed={"settable": _settable}),
    "Lot": Change(computed={"announced": lambda old: old["recipe"], "promised": 0.0, "told": []}),
    "Quality": Change(
        renamed={"book": "library"},
        dropped={"unknown_alarm": "the flag is now a record, with the batches that end the alarm"},
        computed={
            "overruling": {"standing": False, "chances": [], "passes": 0},
            "good_run": 0,
            "unknown_alarm": lambda old: {
                "outside": old["unknown_alarm"],
                "covered": False,
                "to_clear": int(old["unknown_alarm"]),
                "standing": old["unknown_alarm"],
            },
            "offer": None,
        },
    ),
    "Recipe": Change(computed={"bounds": {}, "supplied": False}),
    "Case": Change(computed={"heard": [], "evidence": {}}),
    "Trust": Change(renamed={"arbiter": "lab_check"}, computed={"suspects": []}),
    "Operate": Change(computed={"who": ""}),
    "Status": Change(computed={"simulation": None, "supervision": None}),
    "Stored": Change(
        dropped={"models": "it was a digest of the models' classes, which changed with the code"},
        # With None, the saved models are taken to be those that the unit started from.
        computed={"models": lambda old: "" if old["models"] == _NO_MODELS else None},
    ),
}

MIGRATIONS: dict[int, Migration] = {1: FROM_VERSION_1}
VERSION = max(MIGRATIONS) + 1
