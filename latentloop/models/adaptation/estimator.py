"""The scikit-learn fronts of domain-invariant PLS and PCA."""

import copy
from typing import Any, Self

import numpy as np

from latentloop.models.adaptation.domains import domain_distance
from latentloop.models.adaptation.fitting import Adaptation, adapt_pca, adapt_pls
from latentloop.models.adaptation.penalty import Penalty
from latentloop.models.inputs import as_matrix, column_names, fit_input, target_input
from latentloop.models.plain import Array
from latentloop.models.pls.estimator import LatentEstimator, LatentRegressor
from latentloop.models.pls.latent import LatentModel
from latentloop.models.pls.model import fit_pls
from latentloop.models.pls.pca import fit_pca


class _DomainInvariant(LatentEstimator):
    def __init__(
        self, n_components: int = 2, *, penalty: Penalty = "auto", scale: bool = True
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.scale = scale

    def for_domain(self, domain: int | str) -> Self:
        """This fit as an estimator for "source" or for the target of that number, from 0."""
        targets = self.adaptation_.targets
        if domain not in ["source", *range(len(targets))]:
            raise ValueError(f"domain must be 'source' or 0 to {len(targets) - 1}, not {domain!r}.")
        other = copy.copy(self)
        other.model_ = self.adaptation_.source if isinstance(domain, str) else targets[domain]
        return other

    def _targets(self, X_target: Any, X: Array) -> list[Array]:
        if X_target is None:
            return [X]
        names = getattr(self, "feature_names_in_", None)
        return [
            as_matrix(table, "X_target", names=names, width=X.shape[1], missing=True)
            for table in (X_target if _is_several(X_target) else [X_target])
        ]

    def _adopt(
        self, adaptation: Adaptation[Any], plain: LatentModel, X: Array, targets: list[Array]
    ) -> None:
        self.adaptation_ = adaptation
        self.penalties_ = np.array(adaptation.penalties)
        before, after = plain.transform(X), adaptation.source.transform(X)
        distances = [
            (domain_distance(before, plain.transform(t)), domain_distance(after, m.transform(t)))
            for t, m in zip(targets, adaptation.targets, strict=True)
        ]
        self.distance_before_, self.distance_after_ = np.mean(distances, axis=0).tolist()


def _is_several(tables: Any) -> bool:
    return isinstance(tables, list | tuple) and len(tables) > 0 and np.ndim(tables[0]) == 2


class DiPLS(_DomainInvariant, LatentRegressor):
    """Domain-invariant PLS: fitted on a labelled source, it predicts for a target domain.

    `penalty` is λ, free of units: a number, one for each component, or "auto". After fitting,
    `penalties_` holds those used, and `distance_before_` and `distance_after_` the distance between
    the domains' scores under plain PLS and under this model, averaged over the targets.
    """

    def fit(self, X: Any, y: Any, X_target: Any = None, y_target: Any = None) -> Self:
        """`X_target` is a table or a list of them; `predict` serves the first (see `for_domain`).

        `y_target` matches it row for row, with NaN where there is no label. With no labels the
        target's mean prediction is the source's, even if its real mean has moved.
        """
        X = fit_input(self, X, missing=True)
        Y = target_input(y, len(X))
        self._flat = Y.ndim == 1
        targets, labels = self._targets(X_target, X), None
        if y_target is not None:
            if X_target is None:
                raise ValueError("y_target was given without X_target.")
            names = None if self._flat else column_names(y)
            labels = [
                as_matrix(grades, "y_target", names=names, vector="column", missing=True)
                for grades in (y_target if _is_several(X_target) else [y_target])
            ]
        adaptation = adapt_pls(X, Y, targets, self.n_components, labels, self.penalty, self.scale)
        self._adopt(adaptation, fit_pls(X, Y, self.n_components, self.scale), X, targets)
        return self._keep(adaptation.targets[0])


class DiPCA(_DomainInvariant):
    """Domain-invariant PCA: the source's components, turned to vary alike in a target domain.

    Its settings and results are those of `DiPLS`.
    """

    def fit(self, X: Any, y: Any = None, X_target: Any = None) -> Self:
        """`X_target` is a table or a list of them; `transform` serves the first."""
        X = fit_input(self, X, missing=True)
        targets = self._targets(X_target, X)
        adaptation = adapt_pca(X, targets, self.n_components, self.penalty, self.scale)
        self._adopt(adaptation, fit_pca(X, self.n_components, self.scale), X, targets)
        return self._keep(adaptation.targets[0])
