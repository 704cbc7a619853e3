"""An estimator's private state as plain data, so that a pickle names none of its classes."""

import sys
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

from xnn.errors import XnnError
from xnn.estimators.last_run import LastRun
from xnn.maths.activations import ACTIVATIONS
from xnn.maths.network import Layer, Parameters
from xnn.model import Inputs, Member, Model, Outputs
from xnn.model.container import VERSION
from xnn.model.serialization import deserialize, serialize
from xnn.upgrade.files import migrate

CACHES = ("_latest", "_generator")


class Fitted(NamedTuple):
    model: Model
    last_run: LastRun | None


def to_plain(attributes: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes as they are pickled."""
    state = {name: value for name, value in attributes.items() if name not in CACHES}
    if model := state.pop("_model", None):
        # Classes may be any objects, and `classes_` holds them already.
        bare = replace(model, outputs=replace(model.outputs, classes=None))
        content, tensors = serialize(Fitted(bare, state.pop("_last_run", None)))
        used = (g for member in model.all_members for g in member.network.activations)
        custom = [g for g in used if g != ACTIVATIONS.get(g.name)]
        state["_fitted"] = {
            "version": VERSION,
            "content": content,
            "tensors": tensors,
            "custom": custom,
        }
    return state


def from_plain(state: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `to_plain`, which also takes what any earlier release pickled."""
    state = {name: value for name, value in state.items() if name not in CACHES}
    if saved := state.pop("_fitted", None):
        if saved["version"] > VERSION:
            raise XnnError("this estimator was pickled by a later xnn; update xnn")
        content, tensors = saved["content"], saved["tensors"]
        current = migrate("model", content["model"], tensors, range(saved["version"], VERSION))
        content = content | {"model": current}
        model, last_run = deserialize(Fitted, content, tensors, saved["custom"])
    elif "_model" in state:
        model, last_run = _from_version_1(vars(state["_model"]), *state["_last_run"])
    else:
        return state
    outputs = replace(model.outputs, classes=state.get("classes_"))
    state["_model"] = replace(model, outputs=outputs, device=state["device"])
    return state | ({"_last_run": last_run} if last_run else {})


def _from_version_1(
    model: dict[str, Any], recipe: Any, progress: Any, stopped_early: bool
) -> Fitted:
    """Version 1 pickled its objects, which arrive here with the attributes that they had then."""
    names, layers = model["feature_names"], model["layers"]
    inputs = Inputs.named(list(names)) if names else Inputs(len(layers[0].weights))
    member = Member(model["network"], Parameters(layers))
    _, by_layer = progress.state
    each = (zip(weights, biases, strict=True) for weights, biases in by_layer)
    slots = tuple(Parameters(tuple(map(Layer._make, slot))) for slot in zip(*each, strict=True))
    last_run = LastRun.of(recipe, progress, stopped_early)._replace(slots=slots)
    return Fitted(Model(inputs, (member,), Outputs(multilabel=model["multilabel"])), last_run)


class Version1Object(tuple):
    """Takes the place, while a version 1 pickle loads, of a class that no longer exists."""

    def __new__(cls, *fields: Any) -> "Version1Object":
        return super().__new__(cls, fields)


VERSION_1_CLASSES = {
    "xnn.estimators.watch": ["LastRun"],
    "xnn.prediction": ["Prediction", "Parameters"],
}
for _module, _names in VERSION_1_CLASSES.items():
    sys.modules[_module] = ModuleType(_module)
    vars(sys.modules[_module]).update(dict.fromkeys(_names, Version1Object))
