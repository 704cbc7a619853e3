"""Saving and loading models. docs/model-format.md describes the file."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import numpy as np

from xnn.digit_model import DigitModel
from xnn.errors import XnnError
from xnn.files import StrPath
from xnn.maths.activations import ACTIVATIONS, Activation
from xnn.maths.network import Layer, Network
from xnn.model import Member, Model
from xnn.prediction import Parameters, Prediction
from xnn.preprocessing import TRANSFORMS, Stage
from xnn.tensor_file import Description, Tensors, reading_tensors, write_tensors
from xnn_backends import Backend

FLOATS = (np.float32, np.float64)
# A file holds no code, so it knows a user's own activation by its name and its values here.
PROBES = (-7.0, -2.5, -1.0, -0.3, 0.0, 0.4, 1.0, 3.0, 8.0)


def save(model: Model, path: StrPath) -> None:
    write_tensors(path, "model", *take_apart(model))


def load(
    path: StrPath, device: str | Backend = "auto", *, activations: Collection[Activation] = ()
) -> Model:
    """Read a saved model. If it uses activations of your own, pass them in `activations`."""
    with reading_tensors(path, "model") as (description, tensors):
        return put_together(description, tensors, device, activations)


def take_apart(model: Model) -> tuple[Description, Tensors]:
    """All of a model but its device, as JSON-able data and named arrays."""
    tensors: Tensors = {}

    def stages(name: str, stages: tuple[Stage, ...]) -> list[Description]:
        for place, stage in enumerate(stages):
            tensors.update({f"{name}.{place}.{n}": array for n, array in enumerate(stage.arrays)})
        return [_describe_stage(stage) for stage in stages]

    def member(prefix: str, member: Member) -> Description:
        for depth, layer in enumerate(member.layers):
            tensors.update({f"{prefix}layers.{depth}.{k}": x for k, x in layer._asdict().items()})
        return {"preprocessing": stages(f"{prefix}preprocessing", member.preprocessing)}

    description: Description = {
        "activations": [_describe_activation(g) for g in model.network.activations],
        "classes": None if model.classes is None else _describe_classes(model.classes),
        "multilabel": model.multilabel,
        **member("", model.members[0]),
        "postprocessing": stages("postprocessing", model.postprocessing),
        "others": [member(f"others.{n}.", other) for n, other in enumerate(model.others)],
        "digits": isinstance(model, DigitModel),
        "image_shape": model.image_shape,
        "feature_names": model.feature_names,
        "metadata": model.metadata,
    }
    return description, tensors


def put_together(
    description: Description, tensors: Tensors, device: str | Backend, own: Collection[Activation]
) -> Model:
    """The inverse of `take_apart`."""
    activations = tuple(_find_activation(entry, own) for entry in description["activations"])

    def stages(name: str, entries: list[Description]) -> tuple[Stage, ...]:
        return tuple(_build_stage(entry, tensors, f"{name}.{n}") for n, entry in enumerate(entries))

    def member(prefix: str, entry: Description) -> Member:
        layers = tuple(
            Layer(*(tensors[f"{prefix}layers.{depth}.{name}"] for name in Layer._fields))
            for depth in range(len(activations))
        )
        return Member(stages(f"{prefix}preprocessing", entry["preprocessing"]), layers)

    first = member("", description)
    model = (DigitModel if description["digits"] else Model)(
        Network(activations),
        first.layers,
        description["classes"] and _build_classes(**description["classes"]),
        device,
        multilabel=bool(description["multilabel"]),
        preprocessing=first.preprocessing,
        postprocessing=stages("postprocessing", description["postprocessing"]),
        others=tuple(member(f"others.{n}.", x) for n, x in enumerate(description["others"])),
        image_shape=_tuples(description["image_shape"]),
        feature_names=_tuples(description["feature_names"]),
        metadata=dict(description["metadata"]),
    )
    for prediction in model.predictions:
        _check_parts_fit(model, *prediction)
    return model


def _describe_activation(activation: Activation) -> Description:
    if activation == ACTIVATIONS.get(activation.name):
        return {"name": activation.name}
    return {"name": activation.name, "values": _probe(activation).tolist()}


def _probe(activation: Activation) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(activation.forward(np, np.array([PROBES]))[0])


def _find_activation(entry: Description, own: Collection[Activation]) -> Activation:
    name = entry["name"]
    if "values" not in entry:
        return _look_up("activation", name, ACTIVATIONS)
    namesakes = [activation for activation in own if activation.name == name]
    for activation in namesakes:
        if np.allclose(_probe(activation), entry["values"], rtol=1e-9, atol=1e-12):
            return activation
    if namesakes:
        raise XnnError(f"was trained with a different activation under the name {name!r}")
    raise XnnError(
        f"uses the custom activation {name!r}, and a model file holds no code; "
        "load it in Python with xnn.load(path, activations=[your_activation])"
    )


def _describe_classes(classes: np.ndarray) -> Description:
    if classes.dtype == object:
        classes = np.array(classes.tolist())
    if classes.dtype.kind not in "biufU":
        raise XnnError(f"classes must be numbers or text to be saved, not {classes.dtype}")
    kind = "str" if classes.dtype.kind == "U" else classes.dtype.name
    return {"dtype": kind, "values": classes.tolist()}


def _build_classes(dtype: str, values: list[Any]) -> np.ndarray:
    if dtype != "str" and np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"classes of type {dtype}")
    return np.array(values, dtype).reshape(len(values))


def _describe_stage(stage: Stage) -> Description:
    names = {kind: name for name, kind in TRANSFORMS.items()}
    transform: Any = stage.transform
    if type(transform) not in names:
        raise XnnError(f"{transform!r} is not one of xnn's transforms, so it cannot be saved")
    return {
        "name": names[type(transform)],
        "options": asdict(transform),
        "inputs": stage.inputs,
        "arrays": len(stage.arrays),
    }


def _build_stage(entry: Description, tensors: Tensors, prefix: str) -> Stage:
    options = {name: _tuples(value) for name, value in entry["options"].items()}
    transform = _look_up("transform", entry["name"], TRANSFORMS)(**options)
    arrays = tuple(tensors[f"{prefix}.{n}"] for n in range(entry["arrays"]))
    return Stage(transform, arrays, entry["inputs"])


def _tuples(value: Any) -> Any:
    """Undo JSON's turning of tuples into lists."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _look_up(kind: str, name: str, table: dict[str, Any]) -> Any:
    if name not in table:
        raise XnnError(f"uses the {kind} {name!r}, which this xnn does not have; update xnn")
    return table[name]


def _check_parts_fit(model: Model, prediction: Prediction, parameters: Parameters) -> None:
    """A checksum shows only that a file is as written, so try the parts on an empty batch."""
    for weights, biases in parameters.layers:
        if weights.ndim != 2 or biases.shape != weights.shape[1:] or not weights.size:
            raise ValueError("a layer's weights and biases do not match")
        if {weights.dtype, biases.dtype} != {model.dtype} or model.dtype not in FLOATS:
            raise ValueError("the layers are not all float32 or all float64")
        if not (np.isfinite(weights).all() and np.isfinite(biases).all()):
            raise ValueError("a layer is not finite")
    outputs = prediction.outputs(np, parameters, np.zeros((0, model.inputs), model.dtype))
    if outputs.dtype != model.dtype:
        raise ValueError("a transform's arrays are not of the layers' type")
    if outputs.shape[1] != len(model.layers[-1].biases):
        raise ValueError("the members have different numbers of outputs")
    if model.classes is not None:
        count = len(model.classes)
        if outputs.shape[1] != count and (model.multilabel or (count, outputs.shape[1]) != (2, 1)):
            raise ValueError("the classes do not match the outputs")
