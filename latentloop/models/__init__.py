"""The maths: arrays in, arrays out; no bus and no clock."""

from importlib import import_module
from typing import Any

# Loaded on first use, because scikit-learn is slow to import and the services need none of it.
_MODULES = {
    "BatchMonitor": "batches.estimator",
    "DiPCA": "adaptation.estimator",
    "DiPLS": "adaptation.estimator",
    "DynamicModel": "dynamics.model",
    "DynamicPLS": "dynamics.estimator",
    "Element": "dynamics.transfer",
    "FaultDetector": "faults.estimator",
    "GAPLS": "sensors.estimator",
    "PCA": "pls.estimator",
    "PLS": "pls.estimator",
    "PLSCM": "classes.estimator",
    "PLSClassifier": "classes.classifier",
    "cross_validate": "pls.validation",
    "identify": "dynamics.identification",
    "prbs": "experiment.signals",
    "run_experiment": "experiment.run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
