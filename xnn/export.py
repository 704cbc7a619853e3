"""Writing a model as ONNX. ndonnx is an Array API namespace, so the forward code exports itself."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.files import StrPath, write_atomically
from xnn.model import Inputs, Member, Model
from xnn_backends.tree import map_leaves
from xnn_data.schema import Column, inputs_of, kind_of
from xnn_data.tables.columns.kinds import reader_for


def export_onnx(model: Any, path: StrPath, raw: bool = False) -> None:
    """Write a `Model` or a fitted estimator, preprocessing included, as an ONNX file.

    The input `x` has a row for each of any number of examples, and the metadata `columns` names
    its columns. A classifier's outputs are `label` and `probabilities`; a regression's is `values`.

    With `raw`, a table's model has one input for each column instead, of shape (examples,). It
    takes strings for categories and float64 for the rest, as the metadata `inputs` says.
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
    if model.forecaster:
        raise XnnError(
            "this model reads each series' past, which cannot be exported to ONNX: train with "
            "--horizon 0"
        )
    _refuse_text(model.inputs)
    dtype = getattr(ndonnx, model.inputs.precision)
    if raw:
        columns = _raw_columns(model.inputs)
        arguments, x = _raw_inputs(ndonnx, columns)
        metadata = {"inputs": {one["name"]: reader_for(one).describe_export() for one in columns}}
    else:
        x = ndonnx.argument(shape=("examples", model.inputs.width), dtype=dtype)
        names: Any = [column.name for column in model.inputs.columns]
        arguments, metadata = {"x": x}, {"columns": names} if model.inputs.schema else {}
    results = _results(ndonnx, model, x)
    if taken := arguments.keys() & results.keys():
        raise XnnError(f"column {min(taken)!r} has the name of an ONNX output: rename it and train")
    graph = ndonnx.build(arguments, results)
    graph.producer_name = "xnn"
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    write_atomically(path, graph.SerializeToString())


def _refuse_text(inputs: Inputs) -> None:
    for column in inputs_of(inputs.schema) if inputs.schema else ():
        if kind_of(column) == "sparse":
            raise XnnError("a model of a sparse matrix cannot be exported: train on a dense one")
        if "terms" in column:
            option = "--categorical" if "categories" in column else "--ignore"
            raise XnnError(
                f"column {column['name']!r} is read as text, which cannot be exported to ONNX: "
                f"train with {option} for that column"
            )


def _raw_columns(inputs: Inputs) -> list[Column]:
    """The table's input columns, or an error that names one which ONNX cannot take."""
    if inputs.image_shape:
        raise XnnError(f"--raw is for tables, and this model takes {inputs}")
    if inputs.schema is None:
        return [Column(name=one.name, role="input") for one in inputs.columns]
    for column in (columns := inputs_of(inputs.schema)):
        if not column["name"]:
            raise XnnError("an input column has no name, which ONNX needs: name it and train")
    return columns


def _raw_inputs(xp: Any, columns: list[Column]) -> tuple[dict[str, Any], Any]:
    """An argument for each of the `columns`, and the matrix that they make."""
    from ndonnx.extensions import static_map

    arguments = {
        one["name"]: xp.argument(
            shape=("examples",), dtype=xp.utf8 if "categories" in one else xp.float64
        )
        for one in columns
    }
    parts = [reader_for(one).export(xp, arguments[one["name"]], static_map) for one in columns]
    return arguments, xp.concat(parts, axis=1)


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
        outputs = function(xp, map_leaves(constant, fixed), member.look_up(xp, rows))
        return (member.with_trend(xp, outputs, rows),)

    (outputs,) = model.mean(xp, rows, outputs_of, symbolic=True)
    decoded = model.answers(xp, rows, outputs)
    if model.classes is None:
        return {"values": xp.astype(decoded, x.dtype)}
    label, classes = model.outputs.choose(xp, decoded), np.array(model.classes.tolist())
    if classes.dtype.kind == "U":  # ONNX holds UTF-8 alone, and a folder's name may be any bytes
        classes = np.char.decode(np.char.encode(classes, "utf-8", "backslashreplace"), "utf-8")
    if not model.outputs.multilabel:
        label = xp.take(xp.asarray(classes), label, axis=0)
    return {"label": label, "probabilities": decoded}
