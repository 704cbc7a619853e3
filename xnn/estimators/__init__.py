"""Estimators with scikit-learn's interface, over xnn's training loop."""

from xnn.estimators.classifier import MLPClassifier
from xnn.estimators.perceptron import Perceptron
from xnn.estimators.regressor import MLPRegressor
from xnn.estimators.tabular import TabularClassifier, TabularRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "Perceptron", "TabularClassifier", "TabularRegressor"]
