"""Bringing the content of an older file up to the next format version."""

import ast
import math
from contextlib import suppress
from typing import Any

import numpy as np

from xnn.upgrade.plans import plan_from_3
from xnn_data.upgrade import upgrade

Content = dict[str, Any]
Tensors = dict[str, np.ndarray]


def _model_from_1(old: Content, tensors: Tensors) -> Content:
    def arrays(name: str, stage: Content) -> list[str]:
        count = min(stage["arrays"], len(tensors))
        return [f"{name}.{place}" for place in range(count)]

    def member(prefix: str, stages: list[Content]) -> Content:
        layers = [
            {name: f"{prefix}layers.{depth}.{name}" for name in ("weights", "biases")}
            for depth in range(len(old["activations"]))
        ]
        return {
            "network": {"activations": old["activations"]},
            "parameters": {"layers": layers},
            "preprocessing": [
                stage | {"arrays": arrays(f"{prefix}preprocessing.{place}", stage)}
                for place, stage in enumerate(stages)
            ],
        }

    stages, schema = old["preprocessing"], old["metadata"].get("schema")
    if old["feature_names"]:
        schema = {"columns": [{"name": name, "role": "input"} for name in old["feature_names"]]}
    inputs = {
        "width": stages[0]["inputs"] if stages else len(tensors["layers.0.weights"]),
        "schema": schema if isinstance(schema, dict) and "columns" in schema else None,
        "image_shape": old["image_shape"],
        "digits": old["digits"],
    }
    outputs = {"multilabel": old["multilabel"]}
    if classes := old["classes"]:
        outputs["classes"] = classes["values"]
        if classes["dtype"] != "str":
            if np.dtype(classes["dtype"]).kind not in "biuf":
                raise ValueError(f"classes of type {classes['dtype']}")
            tensors["classes"] = np.array(classes["values"], classes["dtype"]).ravel()
            outputs["classes"] = "classes"
    if old["postprocessing"]:
        outputs["scale"] = {"mean": "postprocessing.0.0", "deviation": "postprocessing.0.1"}
    others = (member(f"others.{n}.", one["preprocessing"]) for n, one in enumerate(old["others"]))
    members = [member("", stages), *others]
    return {"inputs": inputs, "members": members, "outputs": outputs, "metadata": old["metadata"]}


def _checkpoint_from_1(old: Content, tensors: Tensors) -> Content:
    depth, slots = min(old["layers"], len(tensors)), min(old["slots"], len(tensors))

    def tree(name: str, first: int, stride: int) -> Content:
        places = range(first, first + 2 * depth * stride, 2 * stride)
        layers = [{"weights": f"{name}.{n}", "biases": f"{name}.{n + stride}"} for n in places]
        return {"layers": layers}

    state = {
        "parameters": tree("state", 0, 1),
        "slots": [tree("state", 2 * depth + slot, slots) for slot in range(slots)],
    }
    progress = {**old["fields"], "state": state, "random": old["random"]}
    progress |= {name: f"{name}.0" for name in ("order", "step_losses") if f"{name}.0" in tensors}
    if "best_layers.0" in tensors:
        progress["best_parameters"] = tree("best_layers", 0, 1)
    metadata = old["metadata"]
    if isinstance(metadata, dict) and metadata.keys() == {"fingerprint", "scores"}:  # xnn train's
        progress["scores"] = metadata["scores"]
        progress["best"] = math.nan if "best_parameters" in progress else progress["best"]
        metadata = _run_from_1(metadata["fingerprint"])
    return {"progress": progress, "metadata": metadata}


def _run_from_1(fingerprint: dict[str, str]) -> Content:
    """The record of a run of `xnn train`, which then trained one network on standardised inputs."""
    recipe: Content = dict(fingerprint)
    for name, text in fingerprint.items():
        with suppress(ValueError, SyntaxError):
            recipe[name] = ast.literal_eval(text)
    identity = ("task", "seed", "data", "validation set", "refit", "class weights", "standardise")
    run = {name: recipe.pop(name) for name in identity}
    return {
        "fingerprint": {name: fingerprint[name] for name in identity},
        "options": {
            "regression": run["task"] == "regression",
            "refit": run["refit"],
            "standardise": run["standardise"],
            "metric": "r2" if run["task"] == "regression" else "brier",
        },
        "scaling": "standard" if run["standardise"] else "none",
        "recipe": recipe,
    }


def _model_from_2(old: Content, tensors: Tensors) -> Content:
    """The inputs' own ways to preprocess become stages, and the outputs get a head."""
    inputs, stages = dict(old["inputs"]), []
    origin, lookups = inputs.pop("origin", None), inputs.pop("lookups", [])
    photographs = {"pooling": inputs.pop("pooling", 1), "backbone": inputs.pop("backbone", None)}
    if origin is not None:
        stages.append({"name": "centre", "options": {}, "arrays": [origin]})
    if photographs["pooling"] > 1:
        stages.append({"name": "photographs", "options": photographs, "arrays": []})
    target_encoding = {
        "name": "target_encoding",
        "options": {"columns": [one["column"] for one in lookups]},
        "arrays": [one[name] for one in lookups for name in ("edges", "table")],
    }
    first = [target_encoding] if lookups else []
    members = [one | {"preprocessing": first + one["preprocessing"]} for one in old["members"]]
    link = members[0]["network"]["activations"][-1]["name"]
    units = len(tensors[members[0]["parameters"]["layers"][-1]["biases"]])
    head = {"name": _usual_loss(link, units, old["outputs"].get("multilabel", False)), "link": link}
    outputs = old["outputs"] | {"head": head}
    return old | {"inputs": inputs | {"stages": stages}, "members": members, "outputs": outputs}


def _usual_loss(link: str, units: int, multilabel: bool) -> str:
    """The loss that is assumed for a model whose file does not name one."""
    if link == "logistic":  # only the squared error gives each of several classes a sigmoid
        return "log_loss" if units == 1 or multilabel else "squared_error"
    return {"softmax": "log_loss", "exp": "poisson"}.get(link, "squared_error")


def _checkpoint_from_2(old: Content, tensors: Tensors) -> Content:
    progress = dict(old["progress"])
    progress["relative_loss"] = progress.pop("unexplained", math.inf)
    return old | {"progress": progress}


def _model_from_3(old: Content, tensors: Tensors) -> Content:
    """The schema is upgraded. It may be of any earlier release, since fine-tuning keeps it."""
    # A model or its inputs may be just a reference to others in the same plan.
    if not (schema := old.get("inputs", {}).get("schema")):
        return old
    return old | {"inputs": old["inputs"] | {"schema": upgrade(schema)}}


def _plan_from_3(old: Content, tensors: Tensors) -> Content:
    """A plan has inputs in its setup, and in any model from which it starts."""
    parts = {key: _model_from_3(old[key], tensors) for key in ("setup", "start") if old.get(key)}
    return plan_from_3(old | parts)


MIGRATIONS = {
    ("model", 1): _model_from_1,
    ("model", 2): _model_from_2,
    ("model", 3): _model_from_3,
    ("plan", 3): _plan_from_3,
    ("checkpoint", 1): _checkpoint_from_1,
    ("checkpoint", 2): _checkpoint_from_2,
}


def migrate(kind: str, content: Content, tensors: Tensors, versions: range) -> Content:
    """Take the `content` of a file of this `kind` on from each of these `versions`."""
    for version in versions:
        if step := MIGRATIONS.get((kind, version)):  # a version may leave a kind as it was
            content = step(content, tensors)
    return content
