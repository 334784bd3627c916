"""Tells a batch of another recipe from one that a process upset has moved."""

from collections.abc import Callable, Mapping

import numpy as np

from latentloop.models.classes.spec import LimitModel
from latentloop.models.plain import Array

# In SPE limits. A recipe's own batches pass the limit now and then, but hardly twice it.
FOREIGN = 2.0


def is_foreign(
    x: Array, models: Mapping[str, LimitModel], feature_map: Callable[[], Array], doubt: float
) -> bool:
    """Whether `x` lies far off a model's plane, in a way that the measurements cannot account for.

    An upset moves a batch along the plane, or as the measurements do. So features that are all
    means of measurements never make a batch foreign. `doubt` is `FeatureMap.doubt`.
    """
    for model in models.values():
        pls, limit = model.pls, FOREIGN * model.spe_limit * (1 + doubt)
        left = pls.residuals(x)
        if left @ left > limit:
            ways = pls.residuals(pls.x_mean + feature_map().T).T
            ways /= np.maximum(np.linalg.norm(ways, axis=0), 1e-300)
            left = left - ways @ np.linalg.lstsq(ways, left)[0]
            if left @ left > limit:
                return True
    return False


def all_inside(rows: Array, models: Mapping[str, LimitModel]) -> bool:
    """Whether these batches lie as near to the models' planes as their own would."""
    far = [model.pls.diagnose(rows).spe / model.spe_limit for model in models.values()]
    return bool(far) and bool(np.median(far) <= 1 and np.max(far) <= FOREIGN)
