import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets, metrics
from sklearn.neural_network import MLPClassifier, MLPRegressor

from xnn.jobs.answers import Answers, in_common
from xnn.jobs.checkpoints import Checkpoints
from xnn.jobs.defaults import looks_like_regression
from xnn.jobs.plan import make_plan
from xnn.jobs.sources import hold_out
from xnn.jobs.train import train
from xnn_data import Dataset, load_mnist


def dataset(y, x=None):
    x = np.arange(len(y))[:, None] if x is None else x
    return Dataset(np.float32(x), np.asarray(y), [str(row) for row in range(len(y))])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=80), st.floats(0, 0.9))
def test_holding_out_divides_every_class_and_empties_none(labels, fraction):
    kept, held = hold_out(dataset(labels), fraction, seed=0)
    parts = [kept] if held is None else [kept, held]
    assert sorted(row for part in parts for row in part.x[:, 0]) == list(range(len(labels)))
    for label in set(labels):
        count = np.sum(kept.y == label)
        assert count >= 1
        assert abs(count - (1 - fraction) * labels.count(label)) <= 1 + 1e-9


def test_scores_agree_with_scikit_learn():
    labels, said, confidence = np.random.default_rng(0).integers(1, 6, (3, 200))
    classes = Answers(dataset(labels), said, confidence, labels)
    np.testing.assert_array_equal(classes.confusion(), metrics.confusion_matrix(labels, said))
    assert list(confidence[classes.mistakes()]) == sorted(confidence[said != labels], reverse=True)
    values = Answers(dataset(labels), said, None, labels)
    assert values.score() == pytest.approx(metrics.r2_score(labels, said))


def test_a_label_is_the_same_class_as_a_number_or_as_text():
    classes, labels = in_common(np.array(["01", "2", "other"]), np.array([2, 1, 3]))
    assert (classes.tolist(), labels.tolist()) == (["01", "2", "other"], ["2", "01", "3"])
    classes, labels = in_common(np.array([1, 2]), np.array(["2.0", "other"]))
    assert (classes.tolist(), labels.tolist()) == (["1", "2"], ["2", "other"])


@pytest.mark.parametrize(
    ("labels", "regression"),
    [
        (np.arange(300) % 10, False),
        (np.arange(3000) % 100, False),
        (np.arange(3000) % 70 + 18, True),
        (np.arange(300), True),
        (np.arange(12) * 1500 + 90_000, True),
        (np.random.default_rng(0).poisson(15, 3000), True),
        (np.arange(300) / 2, True),
        (np.arange(300).astype(str), False),
    ],
)
def test_amounts_are_told_from_class_numbers(labels, regression):
    assert looks_like_regression(dataset(labels)) == regression


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["images", "wine", "friedman"])
def test_the_defaults_match_scikit_learns(name, tmp_path):
    if name == "images":
        mnist = load_mnist("test")
        known, new = mnist.take(slice(300)), mnist.take(slice(300, 3000))
    else:
        x, y = datasets.load_wine(return_X_y=True)
        if name == "friedman":
            x, y = datasets.make_friedman1(600, noise=1, random_state=7)
        known, new = dataset(y[::2], x[::2]), dataset(y[1::2], x[1::2])
    peer = (MLPRegressor if name == "friedman" else MLPClassifier)(random_state=0)
    trained = train(make_plan(known, {}), new, Checkpoints(tmp_path, {}, seconds=60))
    assert trained.answers["test"].score() >= peer.fit(known.x, known.y).score(new.x, new.y)
