"""The scikit-learn front of PLS."""

from typing import Any, Self

from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin

from latentloop.models.inputs import fit_input, new_input, target_input
from latentloop.models.plain import Array
from latentloop.models.pls.model import Diagnosis, fit_pls


class PLS(RegressorMixin, TransformerMixin, BaseEstimator):
    """Partial least squares regression."""

    def __init__(self, n_components: int = 2, *, scale: bool = True) -> None:
        self.n_components = n_components
        self.scale = scale

    def fit(self, X: Any, y: Any) -> Self:
        X = fit_input(self, X)
        y = target_input(y, len(X))
        self._flat = y.ndim == 1
        self.model_ = fit_pls(X, y, self.n_components, self.scale)
        return self

    def predict(self, X: Any) -> Array:
        X = new_input(self, X)
        return self.model_.predict(X)[:, 0] if self._flat else self.model_.predict(X)

    def transform(self, X: Any) -> Array:
        X = new_input(self, X)
        return self.model_.transform(X)

    def diagnose(self, X: Any) -> Diagnosis:
        X = new_input(self, X, one_row=True)
        result = self.model_.diagnose(X)
        if self._flat:
            result.prediction = result.prediction.T[0]
        return result
