import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import cross_val_predict

from latentloop.models.pls.estimator import PLS
from latentloop.models.pls.validation import cross_validate


def test_matches_scikit_learn():
    X = np.random.default_rng(0).normal(size=(30, 6))
    y = X[:, 0] + X[:, 1] ** 2
    assert np.allclose(PLS(3).fit(X, y).predict(X), PLSRegression(3).fit(X, y).predict(X))
    held_out = cross_val_predict(PLSRegression(3), X, y, cv=5)
    assert np.allclose(cross_validate(X, y, 3, 5).predictions[2], held_out)
