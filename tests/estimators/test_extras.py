"""What the estimators offer beyond scikit-learn's, each against something independent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss, recall_score

import xnn
from xnn_backends import Plain
from xnn_backends.cpu.backend import Cpu

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = load_iris(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
HELD = {"X_val": X[1::2], "y_val": Y[1::2]}


def classifier(**parameters):
    common = {"hidden_layer_sizes": 8, "max_iter": 10, "learning_rate_init": 0.03}
    return xnn.MLPClassifier(**{**common, "random_state": 0, **parameters})


@pytest.mark.parametrize("weight", [None, np.linspace(0.5, 2.5, len(Y))])
def test_perceptron_follows_the_delta_rule(weight):
    y = Y == 0
    unit = xnn.Perceptron(max_iter=3, shuffle=False, random_state=5).fit(X, y, weight)
    random, bound = np.random.RandomState(5), np.sqrt(2 / 5)
    w, b = random.uniform(-bound, bound, 4), random.uniform(-bound, bound)
    factors = np.ones(len(y)) if weight is None else weight / weight.mean()
    for row in list(range(len(y))) * 3:
        a = expit(X[row] @ w + b)
        move = 0.1 * factors[row] * (y[row] - a) * a * (1 - a)
        w, b = w + move * X[row], b + move
    assert_allclose(unit.coef_, [w])
    assert_allclose(unit.intercept_, [b])
    assert_allclose(unit.decision_function(X), X @ w + b)
    assert_allclose(unit.predict_proba(X)[:, 1], expit(X @ w + b))


def test_squared_error_gives_sigmoid_outputs_and_normalised_probabilities():
    model = classifier(loss="squared_error", hidden_layer_sizes=()).fit(X, Y)
    outputs = expit(X @ model.coefs_[0] + model.intercepts_[0])
    assert model.out_activation_ == "logistic"
    assert_allclose(model.predict_proba(X), outputs / outputs.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("loss", "centre"), [("absolute_error", 0), ("huber", 0.25)])
def test_robust_losses_resist_outliers(loss, centre):
    y = np.array([0, 0, 0, 0, 100] * 4)
    settings = {"learning_rate": "cosine", "learning_rate_init": 0.05, "n_iter_no_change": np.inf}
    model = xnn.MLPRegressor(loss, (), random_state=0, **settings).fit(np.zeros((20, 1)), y)
    assert model.predict([[0]]) == pytest.approx([centre], abs=0.02)


def test_class_weight_is_a_weight_for_each_example():
    by_class = classifier(class_weight={0: 3, 2: 0.5}).fit(X, Y, np.arange(150))
    by_example = classifier().fit(X, Y, np.array([3, 1, 0.5])[Y] * np.arange(150))
    assert_allclose(by_class.coefs_[0], by_example.coefs_[0])


@pytest.mark.parametrize("batch_size", [1, 100])
def test_balancing_finds_the_rare_class(batch_size):
    random = np.random.RandomState(0)
    y = np.arange(300) % 15 == 0
    x = random.randn(300, 1) + y[:, None]
    settings = {"solver": "sgd", "hidden_layer_sizes": (), "batch_size": batch_size}
    settings["learning_rate_init"] = 0.001 * batch_size
    plain, balanced = (
        recall_score(y, classifier(class_weight=how, **settings).fit(x, y).predict(x))
        for how in (None, "balanced")
    )
    assert plain < 0.2 < 0.5 < balanced


def test_validation_curves_match_scikit_learns_metrics_and_leave_training_alone():
    wanted = []

    def note(model):
        x, y = HELD.values()
        wanted.append((model.score(x, y), log_loss(y, model.predict_proba(x))))

    model = classifier(callback=note).fit(X[::2], Y[::2], **HELD)
    assert len(wanted) == 10
    assert_allclose(np.transpose([model.validation_scores_, model.validation_loss_curve_]), wanted)
    assert_array_equal(model.coefs_[0], classifier().fit(X[::2], Y[::2]).coefs_[0])


def test_early_stopping_on_own_data_holds_nothing_out_and_keeps_the_best_epoch():
    model = classifier(early_stopping=True, max_iter=200).fit(X[::2], Y[::2], **HELD)
    assert model.t_ == 75 * model.n_iter_ < 75 * 200
    best = classifier(max_iter=int(np.argmax(model.validation_scores_)) + 1).fit(X[::2], Y[::2])
    assert_allclose(model.coefs_[0], best.coefs_[0])


def test_faulty_validation_data_is_refused():
    for held, message in [
        ({"X_val": X}, "together"),
        ({"X_val": X[:, :2], "y_val": Y}, "2 features"),
        ({"X_val": X, "y_val": Y + 1}, "label 3 is not one of the classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier().fit(X, Y, **held)


@pytest.mark.filterwarnings("error")
def test_a_callback_stops_training():
    model = classifier(callback=lambda model: model.n_iter_ == 4).fit(X, Y)
    assert model.n_iter_ == len(model.loss_curve_) == 4


def test_ctrl_c_keeps_what_was_learnt():
    def interrupt(model):
        if model.n_iter_ == 3:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        model = classifier(callback=interrupt).fit(X, Y)
    assert_allclose(model.coefs_[0], classifier(max_iter=3).fit(X, Y).coefs_[0])


def test_verbose_prints_every_epoch(capsys):
    model = classifier(verbose=True).fit(X, Y)
    lines = [f"Iteration {n}, loss = {loss:.8f}" for n, loss in enumerate(model.loss_curve_, 1)]
    assert capsys.readouterr().out.splitlines() == lines


def test_an_activation_for_each_layer():
    model = xnn.MLPRegressor("huber", (5, 3), ("tanh", "relu"), max_iter=2).fit(X, Y)
    (w1, w2, w3), (b1, b2, b3) = model.coefs_, model.intercepts_
    wanted = np.maximum(np.tanh(X @ w1 + b1) @ w2 + b2, 0) @ w3 + b3
    assert_allclose(model.predict(X), wanted[:, 0])


def test_an_own_activation_trains_like_the_one_it_imitates():
    own = xnn.Activation(
        "mine", lambda xp, z: 2 / (1 + xp.exp(-2 * z)) - 1, lambda xp, z, a: (1 - a) * (1 + a)
    )
    mine, built_in = (classifier(activation=g).fit(X, Y) for g in (own, "tanh"))
    assert_allclose(mine.coefs_[0], built_in.coefs_[0], atol=1e-9)


def test_weight_decay_shrinks_weights_that_get_no_gradient():
    x = np.column_stack([X, np.zeros(len(X))])
    decayed, kept = (classifier(alpha=0, weight_decay=rate).fit(x, Y) for rate in (2, 0))
    assert_allclose(decayed.coefs_[0][-1], kept.coefs_[0][-1] * (1 - 0.03 * 2) ** 10)


def test_label_smoothing_sets_the_confidence():
    model = classifier(solver="lbfgs", max_iter=99, alpha=0, tol=1e-8, label_smoothing=0.3)
    probabilities = model.fit(np.eye(3), [0, 1, 2]).predict_proba(np.eye(3))
    assert_allclose(probabilities, 0.1 + 0.7 * np.eye(3), atol=1e-3)


def test_dropout_follows_the_seed_and_stays_out_of_prediction():
    first, second, without = (classifier(dropout=rate).fit(X, Y) for rate in (0.5, 0.5, 0))
    assert_array_equal(first.coefs_[0], second.coefs_[0])
    assert not np.allclose(first.coefs_[0], without.coefs_[0])
    without.coefs_, without.intercepts_ = first.coefs_, first.intercepts_
    assert_allclose(first.predict_proba(X), without.predict_proba(X))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_dropout_draws_new_masks_in_each_further_call(method):
    settings = {"warm_start": True, "max_iter": 1, "learning_rate_init": 1e-12}
    model = xnn.MLPRegressor(dropout=0.5, random_state=0, **settings)
    losses = [getattr(model, method)(X, Y).loss_ for _ in range(4)]
    assert len(set(np.round(losses, 6))) == 4


@pytest.mark.parametrize("rows", [150, 4500])
@pytest.mark.parametrize(
    "functions",
    [
        (lambda xp, z: xp.tanh(np.sqrt(0.6) * z), lambda xp, z, a: np.sqrt(0.6) * (1 - a * a)),
        (lambda xp, z: xp.maximum(z, 0), lambda xp, z, a: xp.where(z > 0, 1.0, 0.0)),
    ],
)
def test_an_own_activation_that_promotes_still_trains_in_float32(functions, rows):
    x, y = np.resize(X, (rows, 4)).astype(np.float32), np.resize(Y, rows)
    model = classifier(activation=xnn.Activation("own", *functions), max_iter=60).fit(x, y)
    assert [w.dtype for w in model.coefs_] == [np.float32] * 2 and model.score(x, y) > 0.9


def test_partial_fit_sees_what_an_own_activation_reads_now():
    slope = [0.01]
    own = xnn.Activation(
        "leaky",
        lambda xp, z: xp.where(z > 0, z, slope[0] * z),
        lambda xp, z, a: xp.where(z > 0, xp.ones_like(z), slope[0]),
    )
    models = [classifier(activation=own, device=device) for device in (Cpu(always=True), Plain())]
    for slope[0] in (0.01, 0.01, 0.5, 0.9):
        compiled, plain = (model.partial_fit(X, Y, classes=[0, 1, 2]) for model in models)
        assert_allclose(compiled.coefs_[0], plain.coefs_[0], atol=1e-9)


def test_weights_too_small_for_float32_are_refused():
    with pytest.raises(ValueError, match="beyond float32"):
        classifier().fit(X.astype(np.float32), Y, np.full(150, 1e-40))
