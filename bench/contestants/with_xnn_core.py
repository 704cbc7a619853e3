"""xnn through `xnn.training`, as its commands use it, which does not import scikit-learn."""

import numpy as np

from workloads import ADAM_RATE, CLASSIC_RATE
from xnn import training

KINDS = {
    "classic": {"activation": "logistic", "loss": "squared_error", "solver": "sgd", "momentum": 0},
    "softmax": {"activation": "relu"},
    "regression": {"activation": "tanh"},
}


def prepare(workload, device):
    regression = workload.kind == "regression"

    def fit(x, y, epochs):
        recipe = training.Recipe(
            hidden=workload.sizes[1:-1],
            rate=CLASSIC_RATE if workload.kind == "classic" else ADAM_RATE,
            epochs=epochs,
            batch_size=workload.batch,
            shuffle=workload.shuffle,
            initial_range=0.01 if workload.source == "gestures" else None,
            **KINDS[workload.kind],
        )
        model, _ = training.fit(recipe, x, y, regression=regression, device=device)
        return lambda x: np.concatenate(list(model.forward(x)))

    return fit
