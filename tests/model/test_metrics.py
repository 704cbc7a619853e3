"""Metrics against scikit-learn's, and labels that are spelt in two ways."""

import numpy as np
import pytest
from sklearn import metrics

from xnn.model import Outputs
from xnn.model.metrics import scores
from xnn.model.predictions import Predictions, in_common
from xnn_data import Dataset


def dataset(y, x=None):
    x = np.arange(len(y))[:, None] if x is None else x
    return Dataset(np.float32(x), np.asarray(y), [str(row) for row in range(len(y))])


@pytest.mark.parametrize("classes", [2, 5])
def test_class_metrics_agree_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    labels, counts = random.integers(classes, size=200), random.integers(1, 5, (200, classes))
    probabilities = counts / counts.sum(axis=1, keepdims=True)  # with many ties
    parts, said = np.array_split(probabilities, 3), probabilities.argmax(axis=1)
    found = Predictions.gather(dataset(labels), Outputs(np.arange(classes)), parts)
    ranked = probabilities[:, 1] if classes == 2 else probabilities
    assert scores(found) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, said),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, said),
            "log_loss": metrics.log_loss(labels, probabilities),
            "brier": metrics.brier_score_loss(labels, probabilities, scale_by_half=False),
            "auc": metrics.roc_auc_score(labels, ranked, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(labels, ranked),
            "f1": metrics.f1_score(labels, said, average="binary" if classes == 2 else "macro"),
        }
    )
    np.testing.assert_array_equal(found.confusion(), metrics.confusion_matrix(labels, said))
    sure = probabilities.max(axis=1)
    assert list(sure[found.mistakes()]) == sorted(sure[said != labels], reverse=True)


@pytest.mark.parametrize("targets", [1, 3])
def test_regression_metrics_agree_with_scikit_learn(targets):
    labels, said = np.random.default_rng(0).normal(size=(2, 50, targets))
    assert scores(Predictions.gather(dataset(labels), Outputs(), [said])) == pytest.approx(
        {
            "accuracy": None,
            "r2": metrics.r2_score(labels, said),
            "rmse": metrics.root_mean_squared_error(labels, said),
            "mae": metrics.mean_absolute_error(labels, said),
            "deviance": None,
            "pinball": None,
        }
    )


def test_a_label_is_the_same_class_as_a_number_or_as_text():
    classes, labels = in_common(np.array(["01", "2", "other"]), np.array([2, 1, 3]))
    assert (classes.tolist(), labels.tolist()) == (["01", "2", "other"], ["2", "01", "3"])
    classes, labels = in_common(np.array([1, 2]), np.array(["2.0", "other"]))
    assert (classes.tolist(), labels.tolist()) == (["1", "2"], ["2", "other"])
