import numpy as np
import pytest

from latentloop.models.classes.numeric import fit_numeric_limits
from latentloop.models.classes.repair import Constraint, repair
from latentloop.models.classes.spec import SpecModel
from latentloop.offline.boxed_repairs import boxed_repairs


@pytest.mark.parametrize(("fixed", "kept"), [([], []), ([1], [1, 2, 3]), (list(range(2, 11)), [])])
def test_rows_that_limits_and_boxes_hold_back_are_repaired_as_by_the_solver(fixed, kept):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 4)) @ random.normal(size=(4, 12)) + random.normal(
        0, 0.3, (500, 12)
    )
    one, other = (X[:, at].sum(axis=1) for at in (slice(4), slice(3, 9)))
    one, other, X = one / one.std(), other / other.std(), 50 + X * np.arange(1, 13)
    # The second result is known for other rows, so its model has scales of its own.
    spec = SpecModel(
        fit_numeric_limits(X[:200], one[:200], -0.3, 1, result="one", confidence=0.9)
        + fit_numeric_limits(X[50:300], other[50:300], upper=0.2, result="other", confidence=0.9)
    )
    rows, margins = X[spec.judge(X).verdict == "defective"][:60], np.ones(3)
    summed = np.isin(np.arange(12), kept).astype(float)
    together = boxed_repairs(spec, rows, margins, fixed, summed)
    on_a_box = 0
    for row, repaired in zip(rows, together, strict=True):
        sums = [Constraint(summed, summed @ row, summed @ row)] if kept else []
        alone = repair(spec.limits, row, fixed=fixed, constraints=sums, margin=margins)
        assert np.isfinite(repaired).all() == alone.feasible
        if alone.feasible:
            assert repaired == pytest.approx(alone.x, abs=0.01)
            on_a_box += any(
                m.judge(repaired[None]).spe[0] > 0.999 * m.spe_limit for m in spec.limits
            )
    assert on_a_box
