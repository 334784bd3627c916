"""One verdict on a batch from the class models of all its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from latentloop.bus.messages import Verdict
from latentloop.bus.tags import to_tags
from latentloop.models.classes.model import DEFECTIVE, GOOD, UNKNOWN, ClassModel, Judgement
from latentloop.models.plain import Array

# A limit that is surely broken settles the matter, even if another is in doubt.
_SEVERITY = {DEFECTIVE: 0, UNKNOWN: 1, GOOD: 2}


@dataclass
class Lot:
    batch: int
    name: str
    x: Array
    recipe: str = ""
    graded: bool = False


def judge(lot: Lot, models: Mapping[str, ClassModel], names: Sequence[str]) -> Verdict:
    verdict = Verdict(batch=lot.batch, name=lot.name, verdict="unknown", x=to_tags(names, lot.x))
    if not models:
        verdict.reason = "there is no class model yet"
        return verdict
    if not np.isfinite(lot.x).all():
        verdict.reason = f"{names[int(np.argmin(np.isfinite(lot.x)))]} is missing"
        return verdict
    found = {limit: model.judge(lot.x) for limit, model in models.items()}
    limit = min(found, key=lambda name: (_SEVERITY[found[name].verdict], found[name].probability))
    model, worst = models[limit], found[limit]
    verdict.verdict, verdict.limit = worst.verdict, limit
    verdict.good, verdict.defective = int(worst.verdict == GOOD), int(worst.verdict == DEFECTIVE)
    verdict.reason = _reason(model, worst, lot.x, names)
    verdict.probability = None if worst.verdict == UNKNOWN else float(worst.probability)
    verdict.response, verdict.threshold = float(worst.response), float(model.threshold)
    verdict.t2, verdict.spe = float(worst.t2), float(worst.spe)
    verdict.score = to_tags([str(k + 1) for k in range(len(worst.scores))], worst.scores)
    verdict.contribution = to_tags(names, worst.contributions)
    return verdict


def withhold(verdict: Verdict, why: str, provisional: bool) -> None:
    """Take back a `good` that cannot be vouched for. Its response and probability stay."""
    verdict.provisional = int(provisional)
    if verdict.good:
        verdict.verdict, verdict.good, verdict.reason = "unknown", 0, f"it looks good, but {why}"


def _reason(model: ClassModel, found: Judgement, x: Array, names: Sequence[str]) -> str:
    if found.verdict == GOOD:
        return ""
    if not model.informative:
        return "the class model tells the classes apart no better than chance"
    if found.verdict == DEFECTIVE:
        blamed = int(np.argmin(found.contributions))
        return f"{names[blamed]} is {'high' if x[blamed] > model.good_mean[blamed] else 'low'}"
    t2_parts, spe_parts = model.box_contributions(x)
    blamed = int(np.argmax(t2_parts / model.t2_limit + spe_parts / model.spe_limit))
    return f"{names[blamed]} puts it outside the model"
