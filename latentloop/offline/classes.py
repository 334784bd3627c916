"""`fit class` and its `score`: a class model on users' tables."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from latentloop.files.models import SavedModel
from latentloop.files.names import label_key, listing, match_names
from latentloop.files.tables import Table
from latentloop.models.classes.fitting import FEWEST_PER_CLASS, fit_class_model
from latentloop.models.classes.many import plain_repairs
from latentloop.models.classes.model import DEFECTIVE, UNKNOWN, ClassModel, Judgement, Rate
from latentloop.models.classes.moves import MOST_FREE
from latentloop.models.classes.repair import MARGIN, Constraint, check_margin, repair
from latentloop.models.plain import Array, from_plain, to_plain
from latentloop.offline.scoring import row_blocks

MOST_REASONS = 3
MOST_CHANGES = 12


@dataclass(frozen=True)
class Settings:
    """How a model was asked for, and how it repairs. Saved under `training["settings"]`."""

    label: str
    good: list[str]
    n_components: int | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    confidence: float = 0.95
    distribution: str = "auto"
    remove_outliers: bool = False
    fixed: list[str] = field(default_factory=list)
    keep_sum: list[str] = field(default_factory=list)
    margin: float = MARGIN


def fit(
    table: Table,
    settings: Settings,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    tell: Callable[[str], None] = lambda _: None,
) -> tuple[SavedModel, pd.Index]:
    """The model, which keeps its training rows and their grades, and those rows' names."""
    check_margin(settings.margin)
    X = table.numbers(columns or None, exclude=[settings.label, *exclude])
    names = list(X.columns)
    match_names([*settings.fixed, *settings.keep_sum], names, "variable", "the model")
    X, grades = _complete_rows(X, table.column(settings.label), tell)
    is_good = _good_rows(grades, settings, tell)
    model = fit_class_model(
        X.to_numpy(), is_good, settings.n_components, settings.sensitivity, settings.specificity,
        settings.confidence, distribution=settings.distribution,
        remove_outliers=settings.remove_outliers, names=names,
    )  # fmt: skip
    if not model.informative:
        raise ValueError(
            f"the columns of {table.source} predict {settings.label!r} no better than chance on "
            "held-out rows; check that the labels belong to their rows, or add rows"
        )
    if constant := list(X.columns[model.domain_lower == model.domain_upper]):
        tell(f"These columns are constant, and add nothing to the model: {listing(constant)}.")
    if model.removed_rows:
        tell(f"Left out as outliers: {listing(X.index[model.removed_rows], 10)}.")
    kept = np.delete(np.arange(len(X)), model.removed_rows)
    saved = SavedModel(
        kind="class",
        columns=names,
        units=table.units_of(names),
        training={"file": table.source, "rows": len(kept), "settings": to_plain(settings)},
        model=to_plain(model),
        rows=X.to_numpy()[kept],
        row_labels=[grades[row] for row in kept],
    )
    return saved, X.index[kept]


def settings_of(saved: SavedModel) -> Settings:
    try:
        return from_plain(saved.training.get("settings"), Settings)
    except ValueError as error:
        raise ValueError(f"the saved class model's settings are damaged: {error}") from error


def training_rows(saved: SavedModel) -> tuple[Array, Array]:
    """The rows that the model was fitted to, and whether each was good."""
    if saved.rows is None or saved.row_labels is None:
        raise ValueError("the saved class model holds no training rows")
    return saved.rows, _is_good(saved.row_labels, settings_of(saved).good)


def spelled(grade: Any) -> str:
    """A grade as text; a column of numbers holds floats, but its user wrote 6 and not 6.0."""
    return f"{grade:.15g}" if isinstance(grade, float) else str(grade)


def score(saved: SavedModel, table: Table) -> pd.DataFrame:
    """Verdict, probability and reasons for each row, and a repair for each defective one."""
    return score_rows(saved, table.numbers(saved.columns).to_numpy())


def score_rows(saved: SavedModel, X: Array) -> pd.DataFrame:
    model, settings = saved.unpack(ClassModel), settings_of(saved)
    fixed = [saved.columns.index(name) for name in settings.fixed]
    summed = np.isin(saved.columns, settings.keep_sum).astype(float)
    too_wide = X.shape[1] - len(fixed) > MOST_FREE
    verdict, reasons, advice = (np.full(len(X), "", dtype=object) for _ in range(3))
    probability, response, t2, spe = np.empty((4, len(X)))
    for rows in row_blocks(X):
        found = model.judge(block := np.ascontiguousarray(X[rows]))
        verdict[rows], reasons[rows] = found.verdict, _reasons(model, block, found)
        response[rows], t2[rows], spe[rows] = found.response, found.t2, found.spe
        probability[rows] = found.probability.round(4)
    probability[verdict == UNKNOWN] = np.nan
    scores = {"verdict": verdict, "probability": probability, "response": response}
    scores |= {"t2": t2, "spe": spe, "reasons": reasons, "repair": advice}
    defective = np.flatnonzero(verdict == DEFECTIVE)
    if too_wide:
        advice[defective] = f"not sought: over {MOST_FREE} variables are free to move"
        return pd.DataFrame(scores)
    repaired, spoilt = np.full(X.shape, np.nan), X[defective]
    for part in row_blocks(spoilt):
        at = defective[part]
        repaired[at], advice[at] = _repairs(model, spoilt[part], settings.margin, fixed, summed)
    names = [f"repaired {name}" for name in saved.columns]
    return pd.concat(
        [pd.DataFrame(scores), pd.DataFrame(repaired, None, names, copy=False)], axis=1
    )


def summary(model: ClassModel) -> list[str]:
    """The model's figures as sentences."""
    pls, checked = model.pls, model.validation
    lines = [
        f"Fitted {pls.n_components} component(s) to {model.n_good:,} good and "
        f"{model.n_defective:,} defective rows of {len(pls.x_mean):,} variables, explaining "
        f"{pls.explained_x.sum():.2%} of X and {model.explained_y:.2%} of the labels.",
        f"A row is good from a response of {model.threshold:.4f}: sensitivity "
        f"{model.sensitivity:.2%}, specificity {model.specificity:.2%}.",
    ]
    if checked:
        lines.append(
            f"On held-out rows: sensitivity {_interval(checked.sensitivity)}, specificity "
            f"{_interval(checked.specificity)}, Q² {checked.q2:.2%}."
        )
    return lines


def _interval(rate: Rate) -> str:
    return f"{rate.value:.1%} (95% interval {rate.low:.0%} to {rate.high:.0%})"


def _complete_rows(
    X: pd.DataFrame, grades: pd.Series, tell: Callable[[str], None]
) -> tuple[pd.DataFrame, list[str]]:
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
    return X[keep], [spelled(grade) for grade in grades[keep].tolist()]


def _is_good(grades: Sequence[str], good: Sequence[str]) -> Array:
    keys = {label_key(grade) for grade in good}
    wanted = {grade for grade in set(grades) if label_key(grade) in keys}
    return np.array([grade in wanted for grade in grades], dtype=bool)


def _good_rows(grades: list[str], settings: Settings, tell: Callable[[str], None]) -> Array:
    """Which rows are good. Any other grade counts as defective, so a slip of the pen must not."""
    is_good = _is_good(grades, settings.good)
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


def _reasons(model: ClassModel, X: Array, found: Judgement) -> Array:
    reasons = np.full(len(X), "", dtype=object)
    gaps = ~np.isfinite(X)
    incomplete = gaps.any(axis=1)
    for row in np.flatnonzero(incomplete):
        absent = np.flatnonzero(gaps[row])[:MOST_REASONS]
        reasons[row] = "missing " + ", ".join(map(model.name_of, absent))
    defective = found.verdict == DEFECTIVE
    offsets = X[defective] - model.good_mean
    reasons[defective] = _blame(model, -found.contributions[defective], offsets)
    outside = (found.verdict == UNKNOWN) & ~incomplete
    t2, spe = model.box_contributions(X[outside])
    far = (found.t2[outside] / model.t2_limit > found.spe[outside] / model.spe_limit)[:, None]
    offsets = np.where(far, X[outside] - model.pls.x_mean, model.pls.residuals(X[outside]))
    blamed = _blame(model, np.where(far, t2, spe), offsets)
    reasons[outside] = "outside the model: " + blamed
    return reasons


def _blame(model: ClassModel, shares: Array, offsets: Array) -> Array:
    """For each row, the variables with the largest shares, each called high or low."""
    order = (-shares).argsort(axis=1)[:, :MOST_REASONS]
    largest = np.take_along_axis(shares, order, axis=1)
    counts = 1 + (largest[:, 1:] > np.abs(largest[:, :1]) / 4).sum(axis=1)
    high = np.take_along_axis(offsets, order, axis=1) > 0
    names = map(model.name_of, range(shares.shape[1]))
    words = np.array([[f"{name} low", f"{name} high"] for name in names], dtype=object)
    said = words[order, high.astype(int)]
    text = said[:, 0]
    for place in range(1, order.shape[1]):
        text[counts > place] += ", " + said[counts > place, place]
    return text


def _repairs(
    model: ClassModel, X: Array, margin: float, fixed: list[int], summed: Array
) -> tuple[Array, list[str]]:
    """The repaired rows, NaN where there is none, and each repair or obstacle in words."""
    repaired, blocked = plain_repairs(model, X, margin, fixed, summed), {}
    for row in np.flatnonzero(np.isnan(repaired[:, 0])).tolist():
        total = summed @ X[row]
        sums = [Constraint(summed, total, total, "the fixed sum")] if summed.any() else []
        result = repair([model], X[row], fixed=fixed, constraints=sums, margin=margin)
        if result.feasible:
            repaired[row] = result.x
        else:
            blocked[row] = f"blocked by {result.blocked_by}"
    return repaired, [
        blocked.get(row, text) for row, text in enumerate(_advice(model, repaired - X))
    ]


def _advice(model: ClassModel, moves: Array) -> list[str]:
    """For each row, its largest changes in the order of the variables."""
    size = np.abs(moves) / model.pls.x_scale
    moved = size > 0.01 * size.max(axis=1, keepdims=True)
    named = np.zeros_like(moved)
    np.put_along_axis(named, (-size).argsort(axis=1, kind="stable")[:, :MOST_CHANGES], True, axis=1)
    named &= moved
    names = [model.name_of(at) for at in range(moves.shape[1])]
    pairs = zip(named.nonzero()[1].tolist(), moves[named].tolist(), strict=True)
    changes = (f"{names[at]} {move:+.3g}" for at, move in pairs)
    return [
        ", ".join(islice(changes, min(count, MOST_CHANGES)))
        + (f" and {count - MOST_CHANGES} more" if count > MOST_CHANGES else "")
        for count in moved.sum(axis=1).tolist()
    ]
