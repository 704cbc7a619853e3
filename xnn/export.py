"""Writing a model as ONNX. ndonnx is an Array API namespace, so the forward code exports itself."""

from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.files import StrPath, write_atomically
from xnn.model import Model
from xnn.prediction import mean
from xnn_backends.tree import map_leaves


def export_onnx(model: Any, path: StrPath) -> None:
    """Write a `Model` or a fitted estimator, preprocessing included, as an ONNX file.

    The input `x` has a row for each of any number of examples. A classifier's outputs are `label`
    and `probabilities`; a regression's is the matrix `values`.
    """
    try:
        import ndonnx
    except ImportError as error:
        raise XnnError("export to ONNX needs the package ndonnx: pip install ndonnx") from error

    model = model if isinstance(model, Model) else model.model_
    x = ndonnx.argument(shape=("examples", model.inputs), dtype=getattr(ndonnx, model.dtype.name))
    graph = ndonnx.build({"x": x}, _results(ndonnx, model, x))
    graph.producer_name = "xnn"
    write_atomically(path, graph.SerializeToString())


def _results(xp: Any, model: Model, x: Any) -> dict[str, Any]:
    outputs = mean([f.outputs(xp, map_leaves(xp.asarray, own), x) for f, own in model.predictions])
    if model.classes is None:
        return {"values": outputs}
    label = model.choices(xp, outputs)
    if not model.multilabel:
        label = xp.take(xp.asarray(np.array(model.classes.tolist())), label, axis=0)
    return {"label": label, "probabilities": model.probabilities(xp, outputs)}
