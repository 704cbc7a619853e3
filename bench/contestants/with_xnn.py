"""xnn, through the estimators that users call."""

import xnn
from contestants.with_sklearn import fitted, settings


def prepare(workload, device):
    def fit(x, y, epochs):
        options = settings(workload, epochs) | {"device": device}
        if workload.kind == "classic":
            options["loss"] = "squared_error"
        if workload.source == "gestures":
            options["initial_range"] = 0.01
        kind = xnn.MLPRegressor if workload.kind == "regression" else xnn.MLPClassifier
        return fitted(kind(**options), x, y)

    return fit
