"""scikit-learn's MLPs; and for a single unit, its compiled SGDClassifier."""

import warnings

from workloads import ADAM_RATE, CLASSIC_RATE


def settings(workload, epochs):
    """The options that scikit-learn's MLPs and xnn's share."""
    shared = {
        "hidden_layer_sizes": workload.sizes[1:-1],
        "batch_size": workload.batch,
        "shuffle": workload.shuffle,
        "max_iter": epochs,
        "n_iter_no_change": epochs + 1,
        "alpha": 0,
        "random_state": 0,
    }
    if workload.kind == "classic":
        sgd = {"solver": "sgd", "momentum": 0, "learning_rate_init": CLASSIC_RATE}
        return shared | sgd | {"activation": "logistic"}
    activation = "tanh" if workload.kind == "regression" else "relu"
    return shared | {"activation": activation, "learning_rate_init": ADAM_RATE}


def fitted(model, x, y):
    # The fixed number of epochs is no fault. Other warnings may say that a slower path ran.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(x, y)
    return getattr(model, "predict_proba", model.predict)


def prepare(workload, device):
    from sklearn.linear_model import SGDClassifier
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    def fit(x, y, epochs):
        if len(workload.sizes) == 2:
            rate = {"learning_rate": "constant", "eta0": CLASSIC_RATE}
            return fitted(
                SGDClassifier("log_loss", penalty=None, max_iter=epochs, tol=None, **rate), x, y
            )
        kind = MLPRegressor if workload.kind == "regression" else MLPClassifier
        return fitted(kind(**settings(workload, epochs)), x, y)

    return fit if device == "cpu" else None
