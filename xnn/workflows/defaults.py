"""The recipe that `xnn train` and sweeps follow where they are given no settings."""

from collections.abc import Mapping
from typing import Any

from xnn.training import Recipe
from xnn.workflows.problem import Problem

SMALL = 5_000  # examples


def default_recipe(problem: Problem, given: Mapping[str, Any]) -> Recipe:
    """Settings that suit the kind and number of examples, around those that were `given`."""
    data, regression = problem.data, problem.is_regression
    images, small = data.image_shape is not None, len(data) < SMALL
    solver = given.get("solver", "adam")
    settings: dict[str, Any] = {
        "hidden": (256,) if images else (128, 128),
        "activation": "silu" if regression else "relu",
    }
    if solver == "lbfgs":
        return Recipe(**{**settings, "epochs": 500, "alpha": 1e-2, **given})
    epochs = min(max((300_000 if images else 1_000_000) // len(data), 20), 150)
    settings |= {
        "rate": 2e-2 if solver == "sgd" else 3e-3,
        "schedule": "cosine",
        "epochs": epochs,
        "patience": max(given.get("epochs", epochs) // 3, 10),
        "tolerance": 0.0,
        "batch_size": 32 if small else 128,
        "dropout": 0.0 if regression else 0.2 if images else 0.1,
    }
    if images and not regression:
        settings["label_smoothing"] = 0.05
    if not images and solver == "adam":
        settings["weight_decay"] = 0.3 if small else 0.05
    return Recipe(**{**settings, **given})
