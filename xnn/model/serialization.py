"""Dataclasses and named tuples as JSON and named tensors, and back by their type hints.

docs/model-format.md describes the result. A field that a file lacks takes its default, so adding
one needs no new format version; renaming one does.
"""

import hashlib
from collections.abc import Collection
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

from xnn.encoders import TRANSFORMS
from xnn.errors import XnnError
from xnn.maths.activations import ACTIVATIONS, Activation
from xnn.maths.losses import Loss
from xnn.maths.optimizers import Optimizer
from xnn.model.container import Description, Tensors
from xnn.preprocessing import Arrays, Stage
from xnn.settings import kinds_of

T = TypeVar("T")

UNSAVED = {"saved": False}  # the metadata of a dataclass field that is left out
SAME_AS = "same as"
AS_PICKLED = (np.ndarray, np.generic, Activation, Stage)  # which no description from a file holds
# A file holds no code, so it knows a user's own activation by its name and its values here.
PROBES = (-7.0, -2.5, -1.0, -0.3, 0.0, 0.4, 1.0, 3.0, 8.0)


def serialize(
    value: Any, shared: bool = False, for_pickle: bool = False
) -> tuple[Description, Tensors]:
    """`value` as JSON-able data, in which each array is the name of one of the tensors.

    Equal arrays of stages are stored once. With `shared`, so is each dataclass object, whose later
    mentions give the path of its first. With `for_pickle`, whatever a file could not give back
    exactly is left as it is: a user's own code, and arrays of anything but numbers.
    """
    tensors: Tensors = {}
    first_paths: dict[Any, str] = {}

    def stage_array(array: np.ndarray, path: str) -> str:
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in first_paths:
            first_paths[key] = describe(array, path)
        return first_paths[key]

    def describe(value: Any, path: str) -> Any:
        if for_pickle and _needs_pickling(value):
            return value
        if isinstance(value, np.ndarray):
            value = np.array(value.tolist()) if value.dtype == object else value
            if value.dtype.kind == "U":
                return value.tolist()
            if value.dtype.kind not in "biuf":
                raise XnnError(f"{path[1:]} must be numbers or text to be saved, not {value.dtype}")
            tensors[path[1:]] = value
            return path[1:]
        if isinstance(value, np.random.RandomState):
            return value.get_state()
        if isinstance(value, Activation):
            return _describe_activation(value)
        if isinstance(value, Loss | Optimizer):
            return {"name": value.name}
        if isinstance(value, Stage):
            return {
                "name": _name_of_transform(value.transform),
                "options": describe_fields(value.transform, f"{path}.options"),
                "arrays": [stage_array(a, f"{path}.{n}") for n, a in enumerate(value.arrays)],
            }
        if shared and is_dataclass(value) and first_paths.setdefault(id(value), path) != path:
            return {SAME_AS: first_paths[id(value)]}
        if _field_names(type(value)):
            return describe_fields(value, path)
        if isinstance(value, tuple | list):
            return [describe(item, f"{path}.{place}") for place, item in enumerate(value)]
        return value

    def describe_fields(value: Any, path: str) -> Description:
        names = _field_names(type(value))
        return {name: describe(getattr(value, name), f"{path}.{name}") for name in names}

    return describe(value, ""), tensors


def deserialize(
    kind: type[T], description: Any, tensors: Tensors, custom: Collection[Any] = ()
) -> T:
    """The inverse of `serialize`. `custom` has the activations, losses and optimizers of a user."""

    built: dict[str, Any] = {}

    def build(hint: Any, entry: Any, path: str) -> Any:
        kinds = kinds_of(hint)
        if isinstance(entry, AS_PICKLED) or (entry is None and NoneType in kinds):
            return entry
        if len(kinds) > 1:
            return build(next((k for k in kinds if _could_be(k, entry)), kinds[0]), entry, path)
        (hint,), origin = kinds, get_origin(kinds[0])
        if not _could_be(hint, entry):
            raise TypeError(f"{entry!r:.40} is no {getattr(hint, '__name__', hint)}")
        if hint in (Any, np.ndarray):
            return tensors[entry] if isinstance(entry, str) else np.array(entry, str).ravel()
        if hint is np.random.RandomState:
            random = np.random.RandomState(0)
            random.set_state(tuple(entry))
            return random
        if hint is Activation:
            return _find_activation(entry, [one for one in custom if isinstance(one, hint)])
        if hint in (Loss, Optimizer):
            return _find_named(entry["name"], [one for one in custom if isinstance(one, hint)])
        if hint is Stage:
            transform = _look_up("transform", entry["name"], TRANSFORMS)
            options = build(transform, entry["options"], f"{path}.options")
            return Stage(options, build(Arrays, entry["arrays"], path))
        if is_dataclass(hint) or _field_names(hint):
            if SAME_AS in entry:
                return built[entry[SAME_AS]]
            hint = _class_of(hint, entry.get("kind")) or hint
            hints = _field_hints(hint)
            built[path] = hint(
                **{
                    n: build(_look_up("field", n, hints), x, f"{path}.{n}")
                    for n, x in entry.items()
                }
            )
            return built[path]
        if origin in (tuple, list):
            items = enumerate(entry)
            return origin(build(get_args(hint)[0], item, f"{path}.{n}") for n, item in items)
        return entry

    return build(kind, description, "")


def _needs_pickling(value: Any) -> bool:
    if isinstance(value, Stage):
        return type(value.transform) not in TRANSFORMS.values()
    if isinstance(value, Activation):
        return value != ACTIVATIONS.get(value.name)
    return isinstance(value, np.ndarray) and value.dtype.kind not in "biuf"


def _class_of(base: Any, kind: str | None) -> Any:
    """The class, `base` or one below it, whose field `kind` has that default; else None."""
    if kind is None or getattr(base, "kind", None) == kind:
        return base
    return next(filter(None, (_class_of(one, kind) for one in base.__subclasses__())), None)


def _field_names(kind: Any) -> tuple[str, ...]:
    if is_dataclass(kind):
        return tuple(one.name for one in fields(kind) if one.metadata.get("saved", True))
    return getattr(kind, "_fields", ())


@cache
def _field_hints(kind: Any) -> dict[str, Any]:
    every = get_type_hints(kind)
    return {name: every[name] for name in _field_names(kind)}


def _could_be(hint: Any, entry: Any) -> bool:
    """Whether `entry` has the JSON type in which a `hint` is written."""
    base = get_origin(hint) or hint
    if hint in (Any, np.ndarray):
        return isinstance(entry, str | list)
    if is_dataclass(base) or _field_names(base) or is_typeddict(base):
        return isinstance(entry, dict)
    if base is Literal:
        return entry in get_args(hint)
    if base in (tuple, list, np.random.RandomState):
        return isinstance(entry, list | tuple)
    return isinstance(entry, int | float if base is float else base)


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


def _find_named(name: str, given: Collection[Any]) -> Any:
    for one in given:
        if one.name == name:
            return one
    raise XnnError(f"the run used {name!r}, and a file holds no code: pass it to xnn.train again")


def _name_of_transform(transform: Any) -> str:
    names = {kind: name for name, kind in TRANSFORMS.items()}
    if type(transform) not in names:
        raise XnnError(f"{transform!r} is not one of xnn's transforms, so it cannot be saved")
    return names[type(transform)]


def _look_up(kind: str, name: str, table: dict[str, Any]) -> Any:
    if name not in table:
        raise XnnError(f"uses the {kind} {name!r}, which this xnn does not have; update xnn")
    return table[name]
