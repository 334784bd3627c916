"""Recipe changes on line.

Each figure is over 20 seeds of a bundled scenario on the simulated blender, none of them used in
tuning. A verdict counts as wrong unless it agrees with the ground truth, so `unknown` is wrong too.

**Wrong verdicts** are those on the batches after the adapted model is confirmed. The baselines
judge the same batches. The frozen model is the last one of the old recipe. The recentred one has
the new recipe's mean and a box that fits it, from all its batches before the upset. Under
correction almost every batch is good, so the comparison is repeated with correction off, when about
two in three are defective. There the baselines are also spared their unknowns and judge by
threshold alone, and recentring is also given every lab grade, even those still to come. That last
one has been fitted to half of the batches that it is scored on and is never unknown, and the
adapted model does not beat it.

**Grades to trust** are those that a model has had when it first gets 80% of 300 fresh batches of
the new recipe right, a third of them defective. A model that never does counts as 100. Retraining
from nothing has no minimum number of grades. It is given either the same grades as the adapted
model, or a designed experiment that spoils a third of its batches on purpose. The adapted model
has only the running production. Under correction that is all good, and passes alone do not show
how low the limit lies, so the model errs toward `defective` on batches poorer than it has seen.
That keeps a real drop from passing, and is why it does not halve the experiment's grades.

**With numeric results** `recipe-change` runs as bundled; the other figures have pass or fail alone.
The lab answers up to four requests at once, so the ninth result may come with others. The model is
scored as it was when confirmed, on the 300 fresh batches. They range more widely than the plant
does, so many are `unknown`, and its threshold is also scored alone.

**A real drop** is `recipe-drop`, and the same with half the drop, which is harder to see. "Before"
is every batch with a verdict on the old recipe, or only those after the learning experiment.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Figure
from latentloop.models.adaptation.classes import adapt_class_model
from latentloop.models.classes.fitting import fit_class_model
from latentloop.models.classes.model import ClassModel
from latentloop.models.plain import Array
from latentloop.scenarios.runner import prepare, run
from tests.monitor.recipes.blends import Blends, class_model, run_keeping_models

SEEDS = range(100, 120)
# These figures count grades, so the lab gives no numbers.
PASS_FAIL = {"plant.lab.numbers": False, "controller.experiment.learn_batches": 120}
TRUSTED = 0.8
MOST_GRADES = 100
RESULTS = 9


def _half(name: str, ours: float, unit: str, peer: str, theirs: float) -> Figure:
    return Figure(name, ours, unit, peer, theirs, "at most half", ours <= theirs / 2)


def _right(model: ClassModel, X: Array, good: Array) -> float:
    return float(np.mean(model.judge(X).verdict == np.where(good, "good", "defective")))


def _grades_to_trust(seed: int, models: Iterable[tuple[int, ClassModel]]) -> int:
    X, _, good = Blends(seed).make("chewable", 300)
    trusted = (grades for grades, model in models if _right(model, X, good) >= TRUSTED)
    return next(trusted, MOST_GRADES)


def _retraining(seed: int, X: Array, good: Array) -> int:
    def models() -> Iterator[tuple[int, ClassModel]]:
        for count in range(6, len(X) + 1):
            with suppress(ValueError):  # Too few of one class so far.
                yield count, fit_class_model(X[:count], good[:count], confidence=0.99)

    return _grades_to_trust(seed, models())


def _experiment(seed: int) -> int:
    X, _, good = Blends(seed + 1000).make("chewable", MOST_GRADES)
    return _retraining(seed, X, good)


def _change(seed: int, correcting: bool) -> dict[str, float]:
    scenario = prepare("recipe-change", seed, PASS_FAIL)
    scenario.controller.correction.enabled = correcting
    result, published = run_keeping_models(scenario)
    batches = result.batches
    X, grades = batches.filter(regex="^x_").to_numpy(), batches["lab_good"].to_numpy(dtype=float)
    new = (batches["recipe"] == "chewable").to_numpy()
    frozen = class_model([each for each in published if each.recipe == "standard"][-1])
    ours = [each for each in published if each.recipe == "chewable" and not each.provisional]
    source = ~new & ~np.isnan(grades)
    given = frozen, X[source], grades[source] > 0
    calm = new & (batches["last_step"] <= scenario.plant.upsets[0].at).to_numpy()
    baselines = {
        "frozen": frozen,
        "recentred": adapt_class_model(*given, X[calm], penalty=0),
        "recentred with all grades": adapt_class_model(
            *given, X[new], grades[new], penalty=0, wary=True
        ),
    }
    own = new & ~np.isnan(grades)
    retraining = _retraining(seed, X[own], grades[own] > 0)
    after = (batches["last_step"] >= ours[0].step).to_numpy()
    X, good = X[after], batches["on_spec"].to_numpy()[after]
    figures = {
        "ours": 100 * np.mean(batches["verdict"][after].map({"good": 1, "defective": 0}) != good),
        "confirmed": ours[0].grades,
        "trusted": _grades_to_trust(seed, ((each.grades, class_model(each)) for each in ours)),
        "retraining": retraining,
        "off spec": 100 * result.metrics["off_spec_rate"],
        "uncorrected": 100 * result.metrics["off_spec_rate_uncorrected"],
    }
    for name, model in baselines.items():
        figures[name] = 100 * (1 - _right(model, X, good))
        by_threshold = model.response(X) >= model.threshold
        figures[f"{name}, by threshold alone"] = 100 * np.mean(by_threshold != good)
    return figures


def _changes() -> Iterator[Figure]:
    designed = float(np.median([_experiment(seed) for seed in SEEDS]))
    for correcting in (True, False):
        runs = pd.DataFrame([_change(seed, correcting) for seed in SEEDS])
        mean, case = runs.mean(), "recipe-change" + ("" if correcting else " with correction off")
        peers = ["frozen", "recentred"]
        if not correcting:
            peers = [
                f"{name}, by threshold alone" for name in (*peers, "recentred with all grades")
            ]
        for peer in peers:
            yield _half(f"{case}: wrong verdicts", mean["ours"], "%", peer, mean[peer])
        trusted = runs["trusted"].median()
        for peer, theirs in [
            ("the same grades", runs["retraining"].median()),
            ("an experiment", designed),
        ]:
            name = f"{case}: median grades to trust"
            yield _half(name, trusted, "", f"retraining on {peer}", theirs)
        if correcting:
            yield Figure(f"{case}: median grades to confirmation", runs["confirmed"].median())
            yield _half(f"{case}: off spec", mean["off spec"], "%", "uncorrected", mean.uncorrected)


def _numeric(seed: int) -> dict[str, float]:
    result, published = run_keeping_models(prepare("recipe-change", seed))
    first = next(each for each in published if each.recipe == "chewable" and not each.provisional)
    arrivals = result.batches.query("recipe == 'chewable'")["lab_step"]
    X, _, good = Blends(seed).make("chewable", 300)
    found = class_model(first).judge(X)
    return {
        "results": first.grades,
        "prompt": first.step <= arrivals.nsmallest(RESULTS).max() + 1,
        "right": 100 * np.mean((found.response >= class_model(first).threshold) == good),
        "unknown": 100 * np.mean(found.verdict == "unknown"),
    }


def _numerics() -> Iterator[Figure]:
    runs, case = pd.DataFrame(map(_numeric, SEEDS)), "recipe-change with numeric results"
    name = f"{case}: seeds of {len(SEEDS)} confirmed as soon as result {RESULTS} is in"
    yield Figure(name, runs["prompt"].sum())
    yield Figure(f"{case}: median results in hand at confirmation", runs["results"].median())
    yield Figure(f"{case}: most results in hand at confirmation", runs["results"].max())
    name, worst = f"{case}: fresh batches", runs["right"].min()
    goal, met = f"{TRUSTED:.0%}", worst >= 100 * TRUSTED
    yield Figure(f"{name} right by threshold alone, worst seed", worst, "%", goal=goal, met=met)
    yield Figure(f"{name} unknown, median", runs["unknown"].median(), "%")


def _drop(size: float) -> Iterator[Figure]:
    spans: dict[str, list[Any]] = defaultdict(list)
    for seed in SEEDS:
        scenario = prepare("recipe-drop", seed, PASS_FAIL)
        scenario.plant.upsets[0].size = size
        result = run(scenario)
        batches = result.batches[result.batches["response"].notna()]
        old = batches["recipe"] == "standard"
        learning = result.samples["phase"].loc[batches["last_step"]].to_numpy() == "learn"
        spans["before"].append(batches[old])
        spans["before, in production"].append(batches[old & ~learning])
        spans["after"].append(batches[~old])
        spans["end"].append(batches.tail(40))
    joined = {name: pd.concat(tables)[["on_spec", "verdict"]] for name, tables in spans.items()}
    off = {name: table["on_spec"] == 0 for name, table in joined.items()}
    passed = {name: off[name] & (table["verdict"] == "good") for name, table in joined.items()}
    case = f"A real drop of {5 * size:g}%"

    def no_more(name: str, ours: float, peer: str, theirs: float) -> Figure:
        return Figure(
            f"{case}: {name}", 100 * ours, "%", peer, 100 * theirs, "no more", ours <= theirs
        )

    shares = {name: passed[name].sum() / off[name].sum() for name in ("before", "after")}
    yield no_more("defective batches called good", shares["after"], "before", shares["before"])
    for span in ("before", "before, in production"):
        name = "all batches, defective yet called good"
        yield no_more(name, passed["after"].mean(), span, passed[span].mean())
    span = "before, in production"
    yield no_more("off spec in the last 40 batches", off["end"].mean(), span, off[span].mean())


def quality() -> Iterator[Figure]:
    yield from _numerics()
    yield from _changes()
    for size in (2.0, 1.0):
        yield from _drop(size)
