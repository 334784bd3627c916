"""A class model of a user's table: a model for each limit of each recipe, saved in one file."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pandas as pd

from latentloop.files.models import SavedModel, digest
from latentloop.files.names import label_key, listing, match_names
from latentloop.files.tables import Table
from latentloop.models.classes.drift import DriftModel, Timeline, fit_drift
from latentloop.models.classes.effects import with_effects
from latentloop.models.classes.fitting import FEWEST_PER_CLASS
from latentloop.models.classes.graded import fit_graded_limits
from latentloop.models.classes.model import ClassModel, Rate
from latentloop.models.classes.numeric import FEWEST_RESULTS, fit_numeric_limits
from latentloop.models.classes.repair import check_margin
from latentloop.models.classes.spec import LimitModel, SpecModel
from latentloop.models.plain import Array, from_plain, to_plain
from latentloop.offline.history import DriftingResult, HistoryFindings, UnpredictedResult
from latentloop.offline.specs import SpecLimits

MOST_RECIPES = 100
MOST_ADJUSTED = 16


@dataclass(frozen=True)
class ClassSettings:
    """How a model was asked for, and how it repairs. Saved under `training["settings"]`.

    It has either `specs`, or a `label` with its `good` grades. `recipe` is a column, if any.
    """

    label: str = ""
    good: list[str] = field(default_factory=list)
    n_components: int | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    confidence: float | None = None
    distribution: str = "auto"
    remove_outliers: bool = False
    fixed: list[str] = field(default_factory=list)
    keep_sum: list[str] = field(default_factory=list)
    margin: float | None = None
    specs: list[SpecLimits] = field(default_factory=list)
    recipe: str = ""
    adjust: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FittedLimit:
    """A limit's model, the rows that it kept, and the lab's numbers or grades for them."""

    model: LimitModel
    rows: pd.DataFrame
    results: pd.Series
    is_good: Array


@dataclass(frozen=True)
class _Aim:
    timeline: Timeline | None
    every_result: bool
    history: HistoryFindings


def fit(
    table: Table,
    settings: ClassSettings,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    tell: Callable[[str], None] = lambda _: None,
    *,
    timeline: Timeline | None = None,
    every_result: bool = True,
    history: HistoryFindings | None = None,
) -> list[FittedLimit]:
    """Every limit of every recipe. Among several recipes, one that cannot be learnt is left out.

    Given the rows' `timeline`, drifts are sought. Unless `every_result`
    is needed, those that no column predicts are left out. Both kinds are added to `history`.
    """
    aim = _Aim(timeline, every_result, HistoryFindings() if history is None else history)
    answers = [settings.label, settings.recipe, *(spec.result for spec in settings.specs)]
    X = table.numbers(columns or None, exclude=[*filter(None, answers), *exclude])
    _check(settings, list(X.columns))
    if not settings.recipe:
        return _fit_recipe(table, X, "", slice(None), settings, aim, tell)
    keys, names = recipe_keys(table, settings), table.text(settings.recipe).dropna()
    recipes = {label_key(name): name for name in names.unique()[::-1]}
    if not 0 < len(recipes) <= MOST_RECIPES:
        raise ValueError(
            f"{settings.recipe!r} has {len(recipes):,} recipes, not 1 to {MOST_RECIPES}"
        )
    if len(names) < len(X):
        tell(f"Left out {len(X) - len(names):,} row(s) with no {settings.recipe!r}.")
    parts = []
    for key, recipe in sorted(recipes.items()):
        try:
            parts += _fit_recipe(table, X, recipe, keys == key, settings, aim, tell)
        except ValueError as error:
            tell(f"Left out recipe {recipe!r}, whose rows will be unknown: {error}")
    if not parts:
        raise ValueError(f"no recipe of {table.source} could be learnt")
    return parts


def to_saved(
    parts: Sequence[FittedLimit], settings: ClassSettings, table: Table, keep_rows: bool = False
) -> SavedModel:
    """One limit is saved as its model, and several as a list of them."""
    models, first = [part.model for part in parts], parts[0]
    names = list(first.rows.columns)
    if keep_rows and (len(parts) > 1 or not settings.label):
        raise ValueError("--keep-rows serves `adapt`, which takes only one limit of pass or fail")
    counts = {(part.model.recipe, part.model.result): len(part.rows) for part in parts}
    rows = sum(max(n for (own, _), n in counts.items() if own == r) for r in {r for r, _ in counts})
    return SavedModel(
        kind="class",
        columns=names,
        units=table.units_of([*names, *(spec.result for spec in settings.specs)]),
        training={
            "file": table.source,
            "rows": rows,
            "digest": digest(first.rows.to_numpy()),
            "settings": to_plain(settings),
        },
        model=to_plain(models if len(models) > 1 or settings.recipe else models[0]),
        rows=first.rows.to_numpy() if keep_rows else None,
        row_labels=first.results.tolist() if keep_rows else None,
    )


def recipes_of(saved: SavedModel) -> dict[str, SpecModel]:
    """Each recipe's limits. A model without recipes has one, whose name is empty."""
    several = isinstance(saved.model, list)
    limits = saved.unpack(list[LimitModel]) if several else [saved.unpack(LimitModel)]
    if not limits or any(len(model.good_mean) != len(saved.columns) for model in limits):
        raise ValueError("the saved class model is damaged: its limits do not fit its columns")
    names = dict.fromkeys(model.recipe for model in limits)
    if ("" in names) == bool(settings_of(saved).recipe):
        raise ValueError("the saved class model is damaged: its recipes do not fit its settings")
    return {name: SpecModel([model for model in limits if model.recipe == name]) for name in names}


def recipe_keys(table: Table, settings: ClassSettings) -> Array:
    """Each row's recipe, without letter case and spacing; empty if it has none."""
    if not settings.recipe:
        return np.full(len(table.frame), "")
    names = table.text(settings.recipe).fillna("")
    return names.map({name: label_key(name) for name in names.unique()}).to_numpy()


def settings_of(saved: SavedModel) -> ClassSettings:
    try:
        return from_plain(saved.training.get("settings"), ClassSettings)
    except ValueError as error:
        raise ValueError(f"the saved class model's settings are damaged: {error}") from error


def training_rows(saved: SavedModel, source: Table | None = None) -> tuple[Array, list[str]]:
    """The rows and grades that a model of pass or fail kept, from itself or from its table."""
    if source is None:
        if saved.rows is None or saved.row_labels is None:
            raise ValueError("the model holds no training rows; give its table with --source")
        return saved.rows, saved.row_labels
    grades = source.text(settings_of(saved).label)
    X, grades = _complete_rows(source.numbers(saved.columns), grades, lambda _: None)
    model = saved.unpack(ClassModel)
    kept = ~np.isin(np.arange(len(X)), model.removed_rows)
    rows = X.to_numpy()[kept]
    saved.check_rows(rows, source.source)
    # An adapted model has moved, and its rows move with it.
    return rows - rows.mean(axis=0) + model.pls.x_mean, grades[kept].tolist()


def summary(model: ClassModel) -> list[str]:
    """The model's figures as sentences."""
    pls, checked = model.pls, model.validation
    numeric = isinstance(model, LimitModel) and model.limit is not None
    lines = [
        f"Fitted {pls.n_components} component(s) to {model.n_good:,} good and "
        f"{model.n_defective:,} defective rows of {len(pls.x_mean):,} variables, explaining "
        f"{pls.explained_x.sum():.2%} of X and {model.explained_y:.2%} of the "
        f"{'results' if numeric else 'labels'}.",
        f"A row is good from a response of {model.threshold:z.4f}: sensitivity "
        f"{model.sensitivity:.2%}, specificity {model.specificity:.2%}.",
    ]
    if checked:
        flagged, bad = model.flagged
        lines += [
            f"On held-out rows: sensitivity {_interval(checked.sensitivity)}, specificity "
            f"{_interval(checked.specificity)}, Q² {checked.q2:z.2%}.",
            f"Of the {flagged:,} held-out rows that the threshold flags, {bad:,} are truly "
            f"defective ({bad / flagged:.0%})." if flagged else "It flags no held-out row.",
        ]  # fmt: skip
    if isinstance(model, LimitModel):
        if numeric:
            lines.append(f"It predicts {model.result} with an RMSE of {model.error_sd:.3g}.")
        lines += _effects(model)
    return lines


def _effects(model: LimitModel) -> list[str]:
    if not (effects := model.effects):
        return []
    unit, of = (1.0, "the response") if model.limit is None else (model.unit, model.result)
    lines = []
    for at, variable in enumerate(effects.variables):
        gain, status = effects.gains[at] * unit, "untested"
        if effects.tested[at] and effects.errors:
            status = f"tested, standard error {effects.errors[at] * abs(unit):.2g}"
        change = f"changes {of} by {gain:+.3g}" if gain else f"has no effect on {of}"
        lines.append(f"One unit more of {model.name_of(variable)} {change} ({status}).")
    return lines


def _interval(rate: Rate) -> str:
    if rate.value is None:
        return "not known (no such rows)"
    return f"{rate.value:.1%} (95% interval {rate.low:.0%} to {rate.high:.0%})"


def _check(settings: ClassSettings, names: list[str]) -> None:
    check_margin(settings.margin or 0)
    named = [*settings.fixed, *settings.keep_sum, *settings.adjust]
    match_names(named, names, "variable", "the model")
    if both := [name for name in settings.adjust if name in settings.fixed]:
        raise ValueError(f"{listing(both)} cannot be both adjusted and fixed")
    if len(settings.adjust) > MOST_ADJUSTED or len(set(settings.adjust)) < len(settings.adjust):
        raise ValueError(f"--adjust takes up to {MOST_ADJUSTED} columns, each once")
    if len(alone := set(settings.adjust) & set(settings.keep_sum)) == 1:
        raise ValueError(f"{listing(alone)} cannot keep the sum alone; adjust another of its parts")
    counts = Counter((spec.result, spec.recipe) for spec in settings.specs)
    if twice := [result for (result, _), count in counts.items() if count > 1]:
        raise ValueError(f"{listing(twice)} has two specs; give both limits in one, as LOW:HIGH")


def _fit_recipe(
    table: Table,
    X: pd.DataFrame,
    recipe: str,
    rows: Any,
    settings: ClassSettings,
    aim: _Aim,
    tell: Callable[[str], None],
) -> list[FittedLimit]:
    names = list(X.columns)
    shared = ("n_components", "sensitivity", "specificity", "confidence", "distribution")
    how: dict[str, Any] = {
        name: getattr(settings, name) for name in (*shared, "remove_outliers")
    } | {"names": names}
    # A recipe's own limits on a result replace the common ones.
    specs = {
        s.result: s
        for own in ("", recipe)
        for s in settings.specs
        if label_key(s.recipe) == label_key(own)
    }
    if not (specs or settings.label):
        raise ValueError("no --spec holds for it")
    parts, of = [], f" for {recipe!r}" if recipe else ""
    for result in specs or [settings.label]:
        lab = table.numbers([result])[result] if specs else table.text(result)
        usable = lab[rows].notna().to_numpy() & np.isfinite(X[rows].to_numpy()).all(axis=1)
        (known, lab), drift = _complete_rows(X[rows], lab[rows], tell), None
        if spec := specs.get(result):
            values, models = lab.to_numpy(), []
            if aim.every_result or (len(values) >= FEWEST_RESULTS and np.ptp(values)):
                models = fit_numeric_limits(
                    known.to_numpy(), values, spec.lower, spec.upper, result=result, **how
                )
            if models and aim.timeline:
                drift = _drift(
                    models[0], known.to_numpy(), values, aim.timeline.of(rows).of(usable)
                )
            if drift:
                aim.history.drifts.append(DriftingResult(recipe, result, drift))
                tell(
                    f"{result!r}{of} drifts for a cause that no tag shows: standard deviation "
                    f"{drift.drift_sd:.3g}, correlation {drift.persistence:z.2f} from lot to lot. "
                    "The effects allow for settings that were trimmed against it."
                )
            elif not (aim.every_result or (models and models[0].informative)):
                share = float(spec.passes(values).mean()) if len(values) else 1.0
                aim.history.unpredicted.append(UnpredictedResult(recipe, result, share))
                tell(
                    f"No tag predicts {result!r}{of} from its {len(values):,} results, so only "
                    f"the share that passed, {share:.0%}, enters the probability."
                )
                continue
        else:
            is_good = _good_rows(lab.tolist(), settings, tell)
            models = fit_graded_limits(known.to_numpy(), is_good, result=result, **how)
            if len(models) > 1:
                tell(f"Rows fail {result!r} on two sides of the good ones, so each has a model.")
        _check_learnt(models[0], table, settings, tell, drift is not None)
        for model in models:
            kept = np.delete(np.arange(len(known)), model.removed_rows)
            own, results = known.iloc[kept], lab.iloc[kept]
            if spec:
                passed = model.passes(results.to_numpy())
            elif len(models) > 1:  # A defect belongs to the side that it is nearer to failing.
                leads = [m.probability(m.response(own.to_numpy())) for m in models]
                passed = is_good[kept] | (np.argmin(leads, axis=0) != (model.side == "upper"))
            else:
                passed = is_good[kept]
            if settings.adjust:
                at = ([names.index(n) for n in each] for each in (settings.adjust, settings.fixed))
                causal = drift.coefficients if drift else None
                model = with_effects(model, own.to_numpy(), next(at), next(at), causal)
            parts.append(FittedLimit(replace(model, recipe=recipe), own, results, passed))
        if models[0].removed_rows:
            tell(f"Left out as outliers: {listing(known.index[models[0].removed_rows], 10)}.")
    if not parts:
        raise ValueError(f"the columns of {table.source} predict none of {listing(specs)}")
    return parts


def _drift(model: LimitModel, X: Array, results: Array, timeline: Timeline) -> DriftModel | None:
    kept = np.delete(np.arange(len(X)), model.removed_rows)
    X, results, timeline = X[kept], results[kept], timeline.of(kept)
    drift = fit_drift(X, results, timeline.turns)
    return drift and drift.blended(X, model.estimate(X), results, timeline)


def _check_learnt(
    model: LimitModel,
    table: Table,
    settings: ClassSettings,
    tell: Callable[[str], None],
    drifts: bool,
) -> None:
    if not (model.informative or drifts):
        causes = "check that the results belong to their rows, add rows, or leave out that spec"
        if settings.label:
            causes = (
                "check that the labels belong to their rows, or add rows; if rows fail on both "
                "sides of a spec, give the lab's numbers with --spec"
            )
        raise ValueError(
            f"the columns of {table.source} predict {model.result!r} no better than chance on "
            f"held-out rows; {causes}"
        )
    constant = [
        model.name_of(at)
        for at in np.flatnonzero(model.domain_lower == model.domain_upper).tolist()
    ]
    if stuck := [name for name in settings.adjust if name in constant]:
        raise ValueError(f"{listing(stuck)} never changed in {table.source}, so no effect is known")
    if constant:
        tell(f"These columns are constant, and add nothing to the model: {listing(constant)}.")


def _complete_rows(
    X: pd.DataFrame, grades: pd.Series, tell: Callable[[str], None]
) -> tuple[pd.DataFrame, pd.Series]:
    graded, gaps = grades.notna().to_numpy(), ~np.isfinite(X.to_numpy())
    if not graded.all():
        tell(f"Left out {(~graded).sum():,} row(s) with no {grades.name!r}.")
    incomplete = graded & gaps.any(axis=1)
    if incomplete.any():
        counts = gaps[graded].sum(axis=0)
        worst = listing(X.columns[(-counts).argsort(kind="stable")[: np.count_nonzero(counts)]], 5)
        if 2 * incomplete.sum() > graded.sum():
            raise ValueError(f"most rows lack a value in {worst}; drop columns with --exclude")
        tell(f"Left out {incomplete.sum():,} row(s) that lack a value in {worst}.")
    keep = graded & ~incomplete
    return X[keep], grades[keep]


def is_good_grade(grades: Sequence[str], good: Sequence[str]) -> Array:
    keys = {label_key(grade) for grade in good}
    wanted = {grade for grade in set(grades) if label_key(grade) in keys}
    return np.array([grade in wanted for grade in grades], dtype=bool)


def _good_rows(grades: list[str], settings: ClassSettings, tell: Callable[[str], None]) -> Array:
    """Which rows are good. Any other grade counts as defective, so a slip of the pen must not."""
    is_good = is_good_grade(grades, settings.good)
    others = Counter(grade for grade, good in zip(grades, is_good, strict=True) if not good)
    for grade, count in others.most_common()[1:]:
        for good in settings.good:
            alike = SequenceMatcher(None, label_key(grade), label_key(good)).ratio() >= 0.75
            rare = count < max(FEWEST_PER_CLASS, is_good.sum() / 20)
            if alike and rare and not any(map(str.isdigit, grade)):
                raise ValueError(
                    f"{count} row(s) have {settings.label} {grade!r}, which looks like {good!r} "
                    "misspelt; correct them, or give a defective grade a more distinct name"
                )
    if len(others) > 1:
        tell(f"Counted as defective: {listing(others, 10)}.")
    return is_good
