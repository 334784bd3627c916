"""One cross-validated comparison of methods on a user's table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentloop.files.names import listing, spelled
from latentloop.files.tables import Table
from latentloop.models.calibration.comparison import compare_regressions
from latentloop.models.calibration.projections import Projections
from latentloop.models.inputs import check_count
from latentloop.models.plain import Array
from latentloop.models.sensors.design import blocks, shuffled, standard_normal_variate
from latentloop.models.sensors.fitting import MIN_LAB_ROWS
from latentloop.models.sensors.search import Progress, Search

MIN_CLASS_ROWS = 5
MOST_CLASSES = 30


@dataclass(frozen=True)
class FoldPlan:
    """Folds are blocks of neighbouring rows, unless `shuffle` says that rows are independent."""

    folds: int = 5
    shuffle: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("the number of folds", self.folds, 2, 100)
        check_count("the seed", self.seed, 0, 2**32 - 1)

    def order(self, X: Array) -> Array:
        return shuffled(X, np.random.default_rng(self.seed)) if self.shuffle else np.arange(len(X))

    def __str__(self) -> str:
        return f"{self.folds} {'random folds' if self.shuffle else 'blocks of neighbouring rows'}"


@dataclass(frozen=True)
class MethodRanking:
    """`scores` is ranked. `truth` and the `best` method's held-out answers share their shape."""

    scores: pd.DataFrame
    truth: pd.DataFrame
    best: pd.DataFrame
    finding: str


def readings_of(
    table: Table, columns: Sequence[str], exclude: Sequence[str], snv: bool = False
) -> pd.DataFrame:
    X = table.numbers(columns or None, exclude)
    if len(X) < MIN_LAB_ROWS:
        raise ValueError(f"a comparison needs {MIN_LAB_ROWS} rows, but {table.source} has {len(X)}")
    return pd.DataFrame(standard_normal_variate(X.to_numpy()), X.index, X.columns) if snv else X


def regressions(
    X: pd.DataFrame,
    Y: pd.DataFrame,
    validation: FoldPlan,
    search: Search,
    progress: Progress | None = None,
) -> MethodRanking:
    """Rows that lack a target or every reading are left out."""
    usable = (Y.notna().all(axis=1) & X.notna().any(axis=1)).to_numpy()
    if usable.sum() < MIN_LAB_ROWS:
        raise ValueError(f"a comparison needs {MIN_LAB_ROWS} rows with targets, not {usable.sum()}")
    x, Y = X.to_numpy()[usable], Y[usable]
    if constant := [name for name in Y if Y[name].nunique() == 1]:
        raise ValueError(f"{listing(constant)} never varies, so nothing can be learnt")
    order = validation.order(x)
    y, folds = Y.to_numpy()[order], blocks(np.arange(len(x)), validation.folds)
    trials = compare_regressions(x[order], y, folds, search, validation.seed, progress)
    rows = {}
    for name, trial in trials.items():
        rmse = np.sqrt(np.mean((y - trial.predictions) ** 2, axis=0))
        r2 = 1 - rmse**2 / y.var(axis=0)
        errors = {"rmse": rmse[0]}
        if len(r2) > 1:
            errors = dict(
                zip([*Y.add_prefix("r2_"), *Y.add_prefix("rmse_")], [*r2, *rmse], strict=True)
            )
        size = {"variables": trial.variables, "components": trial.components}
        rows[name] = {"r2": r2.mean(), **errors, **size}
    scores = _ranked(rows).astype({"components": "Int64"})
    best, r2 = scores.index[0], scores["r2"].iloc[0]
    finding = (
        f"{best} predicts {listing(Y)} best, with r² {r2:z.3f} on held-out rows "
        f"({len(x):,} rows in {validation})."
    )
    if r2 < 0.05:
        finding += " That is about as good as the mean: no method is of use."
    predictions = trials[best].predictions[np.argsort(order)]
    return MethodRanking(scores, Y, pd.DataFrame(predictions, Y.index, Y.columns), finding)


def class_names(table: Table, label: str, good: str | None) -> pd.Series:
    """Each row's class as text. With `good`, every other class is one."""
    names = table.text(label)
    if good is None:
        return names
    chosen = spelled(table.value(label, good))
    others = names.notna() & (names != chosen)
    return names if names.nunique() <= 2 else names.mask(others, f"not {chosen}")


def classifiers(
    X: pd.DataFrame, names: pd.Series, validation: FoldPlan, tell: Callable[[str], None]
) -> MethodRanking:
    """Rows that lack a class or every reading are left out, and so are classes of a few rows."""
    from sklearn.model_selection import StratifiedKFold  # slow to import

    from latentloop.models.calibration.classification import UNKNOWN, compare_classifiers

    usable = (names.notna() & X.notna().any(axis=1)).to_numpy()
    counts = names[usable].value_counts()
    if len(counts) > MOST_CLASSES:
        raise ValueError(f"{names.name!r} has {len(counts):,} classes; for numbers use --target")
    kinds = counts.index[counts >= MIN_CLASS_ROWS]
    if len(kinds) < 2:
        raise ValueError(
            f"a comparison needs two classes of {MIN_CLASS_ROWS} rows, but {names.name!r} has "
            f"{len(kinds)}"
        )
    if len(kinds) < len(counts):
        tell(f"Left out {listing(counts.index[len(kinds) :])}: fewer than {MIN_CLASS_ROWS} rows.")
    usable = usable & names.isin(kinds).to_numpy()
    x, names = X.to_numpy()[usable], names[usable]
    order = validation.order(x)
    classes = kinds.get_indexer(pd.Index(names))[order]
    check_count("the number of folds", validation.folds, 2, int(counts[kinds].min()))
    folds = list(StratifiedKFold(validation.folds).split(x, classes))
    found = compare_classifiers(x[order], classes, folds)
    scores = _ranked(
        {name: _class_scores(classes, got, got == UNKNOWN, kinds) for name, got in found.items()}
    )
    best = scores.index[0]
    finding = (
        f"{best} tells the classes of {names.name} apart best: on held-out rows it recognises "
        f"{scores['balanced_accuracy'].iloc[0]:.1%} of the average class, where guessing gives "
        f"{1 / len(kinds):.0%} ({len(x):,} rows in {validation})."
    )
    # Two standard errors of the balanced accuracy of a guess.
    doubt = 2 * np.sqrt((len(kinds) - 1) * (1 / counts[kinds]).sum()) / len(kinds) ** 2
    if scores["balanced_accuracy"].iloc[0] < 1 / len(kinds) + doubt:
        finding += " That may be chance: no method is shown to be of use."
    answers = np.array([*kinds, "(unknown)"])[found[best][np.argsort(order)]]
    truth = names.to_frame()
    return MethodRanking(scores, truth, pd.DataFrame(answers, truth.index, truth.columns), finding)


def outcome(
    X: pd.DataFrame, comparison: MethodRanking | None, found: Projections | None
) -> tuple[pd.DataFrame, str]:
    """The table to print and the finding: of the comparison if there is one, else of the views."""
    if comparison:
        return comparison.scores, comparison.finding
    if found is None:
        raise ValueError("the rows lie on one line, so there is nothing to view; give --target")
    places = pd.DataFrame(np.c_[found.scores, found.pursuit], X.index, ["pc1", "pc2", "pp1", "pp2"])
    return places.assign(group=found.groups), (
        f"Two principal components hold {found.explained.sum():.0%} of the variance. k-means gives "
        f"{found.groups.max()} groups, with a silhouette of {found.silhouette:z.2f}. To compare "
        "methods, give --target or --label."
    )


def _class_scores(
    classes: Array, answers: Array, unknown: Array, kinds: pd.Index
) -> dict[str, float]:
    right = answers == classes
    recalls = np.bincount(classes, right) / np.bincount(classes)
    return {
        "balanced_accuracy": recalls.mean(),
        "accuracy": right.mean(),
        "unknown": unknown.mean(),
        **{f"recall_{kind}": recall for kind, recall in zip(kinds, recalls, strict=True)},
    }


def _ranked(rows: dict[str, dict]) -> pd.DataFrame:
    scores = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
    return scores.sort_values(scores.columns[0], ascending=False, kind="stable")
