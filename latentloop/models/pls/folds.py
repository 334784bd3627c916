"""All folds of a cross-validation at once, each as the whole table less its own rows."""

import numpy as np

from latentloop.models.plain import Array
from latentloop.models.pls.products import GRAM_FLOOR, extract
from latentloop.models.pls.scaling import column_squares, standardise
from latentloop.models.threads import one_thread_if_small

# Numbers held for one stack of folds: enough for quick matrix products, few enough for the cache.
STACK_SIZE = 250_000


@one_thread_if_small
def predict_folds(
    X: Array, Y: Array, tests: list[Array], n_components: int, scale: bool
) -> list[Array | None]:
    """Each fold's predictions (components, rows, responses) from a model of all the other rows.

    A fold gets None if subtracting its rows would lose too many digits; fit it on its own.
    """
    table = _Table(X, Y, scale, len(tests) * n_components)
    step = max(32, STACK_SIZE // (X.shape[1] * (3 * n_components + Y.shape[1])))
    results: list[Array | None] = [None] * len(tests)
    sizes = np.array([len(test) for test in tests])
    for size in np.unique(sizes):
        folds = np.flatnonzero(sizes == size)
        for start in range(0, len(folds), step):
            stack = folds[start : start + step]
            predictions, sound = table.predict(np.array([tests[f] for f in stack]), n_components)
            for fold, prediction in zip(stack[sound], predictions[sound], strict=True):
                results[fold] = prediction
    return results


class _Table:
    """The centred table and its cross-products."""

    def __init__(self, X: Array, Y: Array, scale: bool, products: int) -> None:
        self.scale = scale
        self.X = standardise(X, scale=False)[0]
        self.Y, self.y_mean, _ = standardise(Y, scale=False)
        self.cross = self.Y.T @ self.X
        rows, columns = X.shape
        pays = columns * (rows / 2 + products) < 2 * rows * products
        self.gram = self.X.T @ self.X if pays else None
        self.x_totals, self.y_totals = _totals(self.X), _totals(self.Y)

    def predict(self, tests: Array, n_components: int) -> tuple[Array, Array]:
        """Predictions for a stack of folds of one size, and which of the folds are sound."""
        X, Y, kept = self.X[tests], self.Y[tests], len(self.X) - tests.shape[1]
        x_mean, x_factor, x_sound = self._without(X, self.x_totals, kept)
        y_mean, y_factor, y_sound = self._without(Y, self.y_totals, kept)
        # The training rows' cross-products are the table's less those of these rows.
        x_out = np.concatenate([X, kept**0.5 * x_mean], axis=1)
        y_out = np.concatenate([Y, kept**0.5 * y_mean], axis=1)
        cross = (self.cross - y_out.mT @ x_out) * x_factor * y_factor.mT

        def times_gram(r: Array) -> Array:
            raw = r * x_factor
            flat = raw[:, 0]
            whole = flat @ self.X.T @ self.X if self.gram is None else flat @ self.gram
            pulled = whole[:, None] - (raw @ x_out.mT) @ x_out
            pulled *= x_factor
            return pulled

        floor = GRAM_FLOOR * (x_factor**2 @ self.x_totals[1])
        parts = extract(cross, times_gram, n_components, floor)
        sound = x_sound & y_sound & (parts.found == n_components)
        parts.rotations[~sound] = parts.y_loadings[~sound] = 0
        scores = parts.rotations @ ((X - x_mean) * x_factor).mT
        steps = scores[..., None] * (parts.y_loadings / y_factor)[:, :, None]
        predictions = steps.cumsum(axis=1) + (y_mean + self.y_mean)[:, None]
        return predictions, sound

    def _without(self, held: Array, totals: Array, kept: int) -> tuple[Array, Array, Array]:
        """The means of the other rows, the factors that scale them, and whether digits survive."""
        mean = (totals[0] - held.sum(axis=1)) / kept
        squares = totals[1] - np.einsum("fij,fij->fj", held, held) - kept * mean**2
        lost = squares < 1e-5 * totals[1]
        usable = ~lost & (squares > 0) & self.scale
        factor = np.sqrt((kept - 1) / np.where(usable, squares, kept - 1))
        return mean[:, None], factor[:, None], ~lost.any(axis=1)


def _totals(centred: Array) -> Array:
    return np.array([centred.sum(axis=0), column_squares(centred)])
