"""Growth of PLS, class models, adaptation, soft sensors and calibration.

Each job is timed at a tenth of the size that its row names, at that size, and at ten times it. A
star marks the dimension that varies. Tables are seeded: 15 latent variables plus noise. Time and
memory may grow twice as fast as the job needs, which is tenfold. Two jobs need the square: a repair
solves a dense program in all its free variables, and the PNN among the classifiers measures each
new row against each training row.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.growth import Work, growth
from benchmarks.harness import Figure
from benchmarks.topics.pls import table
from latentloop.models import GAPLS, PCA, PLS, PLSCM, DiPLS, PLSClassifier, cross_validate
from latentloop.models.adaptation.classes import adapt_class_model
from latentloop.models.adaptation.sampling import rank_rows
from latentloop.models.calibration.agreement import check_agreement
from latentloop.models.calibration.classification import compare_classifiers
from latentloop.models.calibration.comparison import compare_regressions
from latentloop.models.calibration.projections import project
from latentloop.models.classes.fitting import fit_class_model
from latentloop.models.plain import Array
from latentloop.models.sensors.design import blocks
from latentloop.models.sensors.fitting import fit_sensor_model
from latentloop.models.sensors.search import Search

Job = Callable[[Array, Array], Work]


def _gaps(X: Array) -> Array:
    return np.where(np.random.default_rng(1).random(X.shape) < 0.05, np.nan, X)


def _classes(Y: Array, count: int = 2) -> Array:
    return Y[:, 0].argsort().argsort() * count // len(Y)


def _pls_with_gaps(X: Array, Y: Array) -> Work:
    return partial(PLS(5).fit, pd.DataFrame(_gaps(X)).add_prefix("tag"), Y)


def _diagnose(X: Array, Y: Array) -> Work:
    return partial(PLS(5).fit(X[:200], Y[:200]).diagnose, _gaps(X))


def _validate(X: Array, Y: Array, cv: int | None = 10) -> Work:
    return partial(cross_validate, X, Y, 10, cv or len(X))


def _class_model(X: Array, Y: Array) -> Work:
    return partial(PLSCM().fit, X, _classes(Y))


def _repair(X: Array, Y: Array) -> Work:
    model = PLSCM(3).fit(X, _classes(Y))
    return partial(model.repair, X[model.judge(X).verdict == "defective"][0])


def _boundary(X: Array, Y: Array) -> Work:
    return partial(PLSCM(3).fit(X, _classes(Y)).boundary_.points, 20)


def _di_pls(X: Array, Y: Array) -> Work:
    return partial(DiPLS(5).fit, X[::2], Y[::2], 1.2 * X[1::2])


def _adapt(X: Array, Y: Array) -> Work:
    good = _classes(Y) > 0
    model = fit_class_model(X[::2], good[::2], 3)
    return partial(adapt_class_model, model, X[::2], good[::2], X[1::2] + 1, good[1::2])


def _rank(X: Array, Y: Array) -> Work:
    return partial(rank_rows, fit_class_model(X[:200], _classes(Y[:200]) > 0, 3), X)


def _search(X: Array, Y: Array) -> Work:
    return partial(GAPLS(generations=20, random_state=0).fit, X, Y)


def _sensor(X: Array, Y: Array) -> Work:
    return partial(fit_sensor_model, _gaps(X), Y, max_delay=4)


def _estimate(X: Array, Y: Array) -> Work:
    return partial(fit_sensor_model(X[:300], Y[:300], max_delay=4).predict, X)


def _regressions(X: Array, Y: Array) -> Work:
    search = Search(population=20, generations=5)
    return partial(compare_regressions, X, Y, blocks(np.arange(len(X)), 3), search)


def _classifiers(X: Array, Y: Array) -> Work:
    return partial(compare_classifiers, X, _classes(Y), blocks(np.arange(len(X)), 3))


def _classifier(X: Array, Y: Array) -> Work:
    return partial(PLSClassifier().fit, X, _classes(Y, 10))


def _agreement(X: Array, Y: Array) -> Work:
    return partial(check_agreement, X[:, 0], X[:, 0] + 0.1 * Y[:, 0])


# A name, the rows, columns and responses with the one that varies marked, and the job.
CASES: list[tuple[str, str, Job]] = [
    ("PLS of a DataFrame with 5% gaps", "2000* 50 1", _pls_with_gaps),
    ("PLS of a DataFrame with 5% gaps", "100 500* 1", _pls_with_gaps),
    ("PLS", "500 100 50*", lambda X, Y: partial(PLS(5).fit, X, Y)),
    ("PCA", "200 1000* 1", lambda X, _: partial(PCA(5).fit, X)),
    ("Diagnosis with 5% gaps", "5000* 50 1", _diagnose),
    ("Cross-validation", "100 1000* 10", _validate),
    ("Leave-one-out", "1000* 50 1", partial(_validate, cv=None)),
    ("Class model", "2000* 30 1", _class_model),
    ("Class model", "100 500* 1", _class_model),
    ("Classifier of 10 classes", "2000* 30 1", _classifier),
    ("Repair", "200 100* 1", _repair),
    ("Points on the boundary", "200 200* 1", _boundary),
    ("di-PLS", "5000* 50 3", _di_pls),
    ("di-PLS", "120 1000* 1", _di_pls),
    ("Adapting a class model, all rows graded", "4000* 20 1", _adapt),
    ("Ranking rows to grade", "3000* 20 1", _rank),
    ("Genetic search", "2000* 50 1", _search),
    ("Genetic search", "100 500* 1", _search),
    ("Sensor with delays and 5% gaps", "500* 6 2", _sensor),
    ("Estimates of a sensor", "20000* 10 2", _estimate),
    ("Comparing regressions", "60 200* 2", _regressions),
    ("Comparing classifiers", "1000* 20 1", _classifiers),
    ("Views of a table", "2000* 20 1", lambda X, _: partial(project, X)),
    ("Analyser against the lab", "2000* 1 1", _agreement),
]
SQUARE = (_repair, _classifiers)


def _prepare(shape: str, job: Job, size: float) -> Work:
    return job(*table(*(round(int(n[:-1]) * size) if "*" in n else int(n) for n in shape.split())))


def speed() -> Iterator[Figure]:
    for name, shape, job in CASES:
        label = "{}, {} x {}, {} response(s)".format(name, *shape.split())
        yield growth(label, partial(_prepare, shape, job), 100 if job in SQUARE else 10)
