"""A repair in the features themselves, for a unit that has no actuators to reach it with."""

from collections.abc import Sequence

import numpy as np

from latentloop.bus.messages import Setpoint, Unit, Verdict
from latentloop.bus.tags import to_array, to_tags
from latentloop.models.classes.model import ClassModel
from latentloop.models.classes.repair import repair, step_back


def advise(verdict: Verdict, models: Sequence[ClassModel], unit: Unit) -> Setpoint | None:
    names = unit.feature_names
    x = to_array(verdict.x, names)
    if not np.isfinite(x).all():
        return None
    fixed = [index for index, feature in enumerate(unit.features) if feature.fixed]
    found = repair(models, x, fixed=fixed)
    reason = verdict.reason
    if not found.feasible:
        reason = f"a full repair is blocked by {found.blocked_by}"
        found = step_back(models, x, fixed=fixed, max_step=models[0].pls.x_scale)
    return Setpoint(
        cause="repair" if found.feasible else "step_back",
        reason=reason,
        batch=verdict.batch,
        feasible=int(found.feasible),
        x=to_tags(names, found.x),
        change=to_tags(names, found.x - x),
    )
