"""Cross-validated r² of PLS for a whole population of column choices at once.

PLS on some of the columns is PLS on all of them with the others' weights held at zero, so each
fold is scaled once and every individual is one row of the same few matrix products.
"""

from collections.abc import Callable

import numpy as np

from latentloop.models.plain import Array
from latentloop.models.pls.products import extract
from latentloop.models.pls.scaling import standardise
from latentloop.models.splits import Folds

# For rows of rotations: the training scores' sums of squares, the test scores, and Zᵀ(scores).
Projection = Callable[[Array], tuple[Array, Array, Callable[[], Array]]]

MOST_GRAM_CELLS = 20_000_000
MOST_BATCH_CELLS = 4_000_000
# A direction with less than this share of the columns' sum of squares is rounding error.
NO_COMPONENT = 1e-13


class Fitness:
    """Scaling is redone inside each fold. Several targets count alike, as in `r2_score`."""

    def __init__(self, X: Array, Y: Array, folds: Folds, n_components: int = 1) -> None:
        rows, columns = X.shape
        self.n_components = n_components
        tall = columns <= 2 * rows and len(folds) * columns**2 <= MOST_GRAM_CELLS
        # Centring on the median keeps the digits of a column that has one huge value.
        self._rows = None if tall else np.ascontiguousarray((X - np.median(X, axis=0)).T)
        if self._rows is None:
            self._folds: list[_Fold] = [_Fold(X, Y, *fold, gram=True) for fold in folds]
        else:
            self._folds = [_Fold(self._rows.T, Y, *fold, gram=False) for fold in folds]
        tested = Y[np.concatenate([test for _, test in folds])]
        spread = ((tested - tested.mean(axis=0)) ** 2).sum(axis=0)
        self._shares = 1 / np.where(spread > 0, spread, np.inf) / Y.shape[1]
        cells = max(columns * (n_components + Y.shape[1]), 0 if tall else rows)
        self._batch = max(MOST_BATCH_CELLS // cells, 1)

    def __call__(self, masks: Array) -> Array:
        """r² for each row of `masks` (rows) with each number of components (columns)."""
        starts = range(0, len(masks), self._batch)
        return np.concatenate([self._r2(masks[start : start + self._batch]) for start in starts])

    def _r2(self, masks: Array) -> Array:
        in_use = np.flatnonzero(masks.any(axis=0))
        used = in_use if len(in_use) < 0.6 * masks.shape[1] else slice(None)
        weights = masks[:, used].astype(float)
        rows = None if self._rows is None else self._rows[used]
        press = sum(fold.press(weights, used, rows, self.n_components) for fold in self._folds)
        return 1 - press @ self._shares


class _Fold:
    """With `gram`, keeps ZᵀZ. That grows with the square of the columns, so wide data does not."""

    def __init__(self, X: Array, Y: Array, train: Array, test: Array, gram: bool) -> None:
        Z, self.mean, self.scale = standardise(X[train])
        V, y_mean, self.y_scale = standardise(Y[train])
        self.train, self.test = train, test
        self.cross = V.T @ Z
        self.truth = ((Y[test] - y_mean) / self.y_scale).T
        if gram:
            self.gram = Z.T @ Z
            tested = np.hstack([(X[test] - self.mean) / self.scale, self.truth.T])
            if len(tested) > 2 * tested.shape[1]:
                # A rotation of the test rows leaves squared errors alone and makes most rows zero.
                tested = np.asarray(np.linalg.qr(tested, mode="r"))
            self.tested, self.truth = np.split(tested.T.copy(), [X.shape[1]])

    def press(self, masks: Array, used: Array | slice, rows: Array | None, count: int) -> Array:
        """Squared test errors: individuals by numbers of components by targets."""
        project = self._by_gram(used) if rows is None else self._by_rows(used, rows)
        cross = masks[:, None, :] * self.cross[:, used]
        if count == cross.shape[1] == 1:
            # The paper's case needs no deflation: the weights are the covariances themselves.
            weights = cross[:, 0]
            squares, test_scores, _ = project(weights)
            slopes = np.vecdot(weights, weights) / np.where(squares > 0, squares, np.inf)
            errors = self.truth - slopes[:, None] * test_scores
            return np.vecdot(errors, errors)[:, None, None] * self.y_scale**2
        scores = []

        def times_gram(rotations: Array) -> Array:
            _, test_scores, back = project(rotations[:, 0])
            scores.append(test_scores[:, None])
            return (back() * masks)[:, None]

        floor = NO_COMPONENT * len(self.train) * masks.sum(axis=1, keepdims=True)
        parts = extract(cross, times_gram, count, floor)
        errors, press = np.tile(self.truth, (len(masks), 1, 1)), []
        for a in range(count):
            # An individual whose columns hold no further component keeps the errors it has.
            if (sound := parts.found > a).any():
                errors[sound] -= parts.y_loadings[sound, a, :, None] * scores[a][sound]
            press.append(np.vecdot(errors, errors))
        return np.stack(press, axis=1) * self.y_scale**2

    def _by_gram(self, used: Array | slice) -> Projection:
        gram, tested = self.gram[used][:, used], self.tested[used]

        def project(rotations: Array) -> tuple[Array, Array, Callable[[], Array]]:
            back = rotations @ gram
            return np.vecdot(rotations, back), rotations @ tested, lambda: back

        return project

    def _by_rows(self, used: Array | slice, rows: Array) -> Projection:
        mean, scale = self.mean[used], self.scale[used]

        def project(rotations: Array) -> tuple[Array, Array, Callable[[], Array]]:
            unscaled = rotations / scale
            scores = unscaled @ rows - (unscaled @ mean)[:, None]
            trained = np.zeros_like(scores)
            trained[:, self.train] = scores[:, self.train]
            squares = np.vecdot(trained, trained)
            return squares, scores[:, self.test], lambda: trained @ rows.T / scale

        return project
