"""Fast perceptrons and dense neural networks.

Each name is imported on first use, so that `import xnn` loads neither NumPy nor scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xnn.api import train
    from xnn.errors import DataWarning, DivergenceError, XnnError
    from xnn.estimators import (
        MLPClassifier,
        MLPRegressor,
        Perceptron,
        TabularClassifier,
        TabularRegressor,
    )
    from xnn.maths.activations import Activation
    from xnn.maths.losses import Loss
    from xnn.maths.optimizers import Optimizer
    from xnn.model import Model, load
    from xnn.workflows.combine.sweep import run_sweep
    from xnn.workflows.plan.space import Range
    from xnn_data import load_dataset

__version__ = "0.4.0"

__all__ = [
    "Activation",
    "DataWarning",
    "DivergenceError",
    "Loss",
    "MLPClassifier",
    "MLPRegressor",
    "Model",
    "Optimizer",
    "Perceptron",
    "Range",
    "TabularClassifier",
    "TabularRegressor",
    "XnnError",
    "load",
    "load_dataset",
    "run_sweep",
    "train",
]

_HOMES = {
    "Activation": "xnn.maths.activations",
    "DataWarning": "xnn.errors",
    "DivergenceError": "xnn.errors",
    "Loss": "xnn.maths.losses",
    "MLPClassifier": "xnn.estimators",
    "MLPRegressor": "xnn.estimators",
    "Model": "xnn.model",
    "Optimizer": "xnn.maths.optimizers",
    "Perceptron": "xnn.estimators",
    "Range": "xnn.workflows.plan.space",
    "TabularClassifier": "xnn.estimators",
    "TabularRegressor": "xnn.estimators",
    "XnnError": "xnn.errors",
    "load": "xnn.model",
    "load_dataset": "xnn_data",
    "run_sweep": "xnn.workflows.combine.sweep",
    "train": "xnn.api",
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they still catch a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'xnn' has no attribute {name!r}")
        from xnn_backends.imports import collector_paused

        with collector_paused():
            return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
