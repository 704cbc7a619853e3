"""Writing a model as ONNX. ndonnx is an Array API namespace, so the forward code exports itself."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.arrays import LARGEST_OFFSET
from xnn.errors import XnnError
from xnn.files import StrPath, write_atomically
from xnn.model import Member, Model
from xnn_backends.tree import map_leaves
from xnn_data import input_columns


def export_onnx(model: Any, path: StrPath) -> None:
    """Write a `Model` or a fitted estimator, preprocessing included, as an ONNX file.

    The input `x` has a row for each of any number of examples, and the metadata `columns` names
    its columns. A classifier's outputs are `label` and `probabilities`; a regression's is `values`.
    """
    try:
        import ndonnx
    except ImportError as error:
        raise XnnError("export to ONNX needs the package ndonnx: pip install ndonnx") from error

    if not (isinstance(model, Model) or hasattr(type(model), "model_")):
        raise XnnError(
            f"only xnn's own models and estimators can be exported, not a {type(model).__name__}. "
            "xnn.train and the Tabular estimators keep their preprocessing inside the model"
        )
    model = model if isinstance(model, Model) else model.model_
    dtype = ndonnx.float64 if _needs_float64(model) else getattr(ndonnx, model.dtype.name)
    x = ndonnx.argument(shape=("examples", model.inputs.width), dtype=dtype)
    graph = ndonnx.build({"x": x}, _results(ndonnx, model, x))
    graph.producer_name = "xnn"
    if model.inputs.schema:
        names = [column.name for column in input_columns(model.inputs.schema)]
        graph.metadata_props.add(key="columns", value=json.dumps(names))
    write_atomically(path, graph.SerializeToString())


def _needs_float64(model: Model) -> bool:
    """Whether float32 would blur an input or a target that lies far from zero."""
    scale = model.outputs.scale
    is_far = scale is not None and (abs(scale.mean) > LARGEST_OFFSET * scale.deviation).any()
    return bool(is_far or (model.inputs.stages and not model.inputs.photographs))


@dataclass(frozen=True)
class _Matrix:
    """A fixed right operand, which ndonnx would guard against being empty.

    That puts each product in a conditional subgraph, which is slow to build and hides it from a
    runtime's optimiser.
    """

    xp: Any
    entries: np.ndarray

    def __rmatmul__(self, x: Any) -> Any:
        from spox.opset.ai.onnx import v21

        right = v21.const(self.entries.astype(x.dtype.unwrap_numpy()))
        return self.xp.asarray(v21.matmul(x.unwrap_spox(), right))


def _results(xp: Any, model: Model, x: Any) -> dict[str, Any]:
    def constant(array: np.ndarray) -> Any:
        return _Matrix(xp, array) if array.ndim == 2 else xp.asarray(array)

    rows = model.inputs.prepare(xp, x, getattr(xp, model.dtype.name))

    def outputs_of(member: Member) -> tuple[Any]:
        function, fixed = member.forward(model.averages_logits)
        outputs = function.outputs(xp, map_leaves(constant, fixed), member.look_up(xp, rows))
        return (member.with_trend(xp, outputs, rows),)

    (outputs,) = model.mean(xp, rows, outputs_of, symbolic=True)
    decoded = model.decode(xp, model.activate(xp, outputs))
    if model.classes is None:
        return {"values": xp.astype(decoded, x.dtype)}
    label, classes = model.outputs.choose(xp, decoded), np.array(model.classes.tolist())
    if classes.dtype.kind == "U":  # ONNX holds UTF-8 alone, and a folder's name may be any bytes
        classes = np.char.decode(np.char.encode(classes, "utf-8", "backslashreplace"), "utf-8")
    if not model.outputs.multilabel:
        label = xp.take(xp.asarray(classes), label, axis=0)
    return {"label": label, "probabilities": decoded}
