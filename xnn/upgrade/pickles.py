"""Opening the models and estimators that earlier releases pickled.

Before format version 4 a `Model` was pickled as its objects, and in version 1 an estimator was too.
They arrive as today's classes with the attributes that they had then. Importing this module gives
a stand-in to each class that has since moved, gone, or changed its fields.
"""

import sys
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import xnn.model
from xnn.encoders.numeric import Ramps
from xnn.maths.network import Layer, Parameters
from xnn.model import inputs as inputs_module
from xnn.model.inputs import Inputs
from xnn.model.member import Member
from xnn.model.outputs import Outputs, TargetScale
from xnn.model.serialization import serialize
from xnn.preprocessing import Stage, Standardise

State = dict[str, Any]


def plain_model(old: State) -> State:
    """The attributes of a pickled `Model`, as its `to_plain` would have been in version 2 or 3."""
    version = 3 if "specialists" in old else 2
    parts = _parts_from_1(old) if "layers" in old else old
    # Not through the constructor, which reads the inputs as today's.
    model = object.__new__(xnn.model.Model)
    vars(model).update({"training": {}} | parts)
    plain: State = model.to_plain() | {"version": version}
    if "lookups" in (inputs := vars(model.inputs)):
        own, tensors = serialize(_Preparation2(*(inputs[name] for name in _Preparation2._fields)))
        plain["content"]["inputs"] |= own
        plain["tensors"] |= tensors
    return plain


def estimator_state(state: State) -> State:
    """The `state` of an estimator that any release pickled, as this release pickles it."""
    if "_model" in state:  # version 1, whose model has been upgraded already
        kept = {name: x for name, x in state.items() if name not in ("_model", "_last_run")}
        last_run = _last_run_from_1(*state["_last_run"])
        return kept | {"_fitted": state["_model"].to_plain(), "_last_run": serialize(last_run)}
    if "_fitted" not in state or (saved := state["_fitted"])["version"] > 3:
        return state
    model, last_run = saved["content"]["model"], saved["content"]["last_run"]
    # The classes were left out, since they may be any objects, and `classes_` holds them.
    model = model | {"outputs": model["outputs"] | {"classes": state.get("classes_")}}
    state = state | {"_fitted": saved | {"content": model}}
    return state | ({"_last_run": (last_run, saved["tensors"])} if last_run else {})


class _Lookup2(NamedTuple):
    column: int
    edges: np.ndarray
    table: np.ndarray


class _Preparation2(NamedTuple):
    """The fields of `Inputs` that version 3 made into stages."""

    origin: np.ndarray | None
    lookups: tuple[_Lookup2, ...]
    pooling: int
    backbone: Any


def _parts_from_1(old: State) -> State:
    """The fields of a version 1 model, in the arrangement of version 2."""
    first, layers, after = old["preprocessing"], old["layers"], old["postprocessing"]
    members = tuple(
        Member(old["network"], Parameters(own), tuple(Stage(*stage[:2]) for stage in stages))
        for stages, own in [(first, layers), *old["others"]]
    )
    schema = old["metadata"].get("schema")
    if old["feature_names"]:
        schema = {"columns": [{"name": name, "role": "input"} for name in old["feature_names"]]}
    inputs = Inputs(
        first[0][2] if first else len(layers[0].weights),
        schema if isinstance(schema, dict) and "columns" in schema else None,  # type: ignore[arg-type]
        old["image_shape"],
        digits=old.get("digits", False),
    )
    scale = TargetScale(*after[0][1]) if after else None
    outputs = Outputs(old["classes"], old["multilabel"], scale=scale)
    return {"inputs": inputs, "members": members, "outputs": outputs, "metadata": old["metadata"]}


def _last_run_from_1(recipe: Any, progress: Any, stopped_early: bool) -> Any:
    """Version 1 grouped the optimizer's slots by layer, where today each slot has all layers."""
    from xnn.estimators.last_run import LastRun

    _, by_layer = progress.state
    each = (zip(weights, biases, strict=True) for weights, biases in by_layer)
    slots = tuple(Parameters(tuple(map(Layer._make, slot))) for slot in zip(*each, strict=True))
    return LastRun.of(recipe, progress, stopped_early)._replace(slots=slots)


class _Fields(tuple):
    """Stands in for a class of which no more than the fields are needed."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)


class _DigitModel1:
    """Stands in for version 1's subclass of `Model` for digits."""

    def __new__(cls) -> Any:
        model = object.__new__(xnn.model.Model)
        vars(model)["digits"] = True
        return model


def _new_stage(cls: type, transform: Any, arrays: Any, *width: int) -> tuple[Any, ...]:
    """In version 1 a stage had a third field, the width of its inputs."""
    return tuple.__new__(_Fields if width else cls, (transform, arrays, *width))


def _new_member(cls: type, *fields: Any, **named: Any) -> Any:
    """In version 1 a member was a named tuple of its stages and its layers."""
    return _Fields(*fields) if fields and isinstance(fields[0], tuple) else object.__new__(cls)


OLD_MODULES = {
    "xnn.digit_model": {"DigitModel": _DigitModel1},
    "xnn.estimators.watch": {"LastRun": _Fields},
    "xnn.maths.scaling": {"Ramps": Ramps, "Rescale": _Fields, "Standardise": Standardise},
    "xnn.prediction": {"Parameters": _Fields, "Prediction": _Fields},
}
for _name, _classes in OLD_MODULES.items():
    sys.modules[_name] = ModuleType(_name)
    vars(sys.modules[_name]).update(_classes)  # type: ignore[call-overload]
vars(inputs_module)["Lookup"] = _Lookup2
Stage.__new__, Member.__new__ = _new_stage, _new_member  # type: ignore[assignment, method-assign]
