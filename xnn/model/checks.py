"""Checking that the parts of a loaded model fit together."""

import numpy as np

from xnn.model.ensemble import Ensemble
from xnn.model.intervals import margins
from xnn_backends.tree import leaves
from xnn_data import input_columns


def check_parts_fit(model: Ensemble) -> None:
    """Refuse a loaded model whose arrays do not fit together, by predicting no rows, then one."""
    inputs, dtype = model.inputs, model.dtype
    shape = inputs.image_shape
    if shape and (len(shape) != 2 or np.prod(shape) * inputs.channels != inputs.width):
        raise ValueError("the images' shape does not match the inputs")
    if inputs.schema and len(input_columns(inputs.schema)) != inputs.width:
        raise ValueError("the columns do not match the inputs")
    units = model.members[0].units
    for member in model.all_members:
        if any(w.ndim != 2 or b.shape != w.shape[1:] or not w.size for w, b in member.layers):
            raise ValueError("a layer's weights and biases do not match")
        arrays = leaves(member.parameters)
        if {array.dtype for array in arrays} != {dtype} or dtype not in (np.float32, np.float64):
            raise ValueError("the parameters are not all float32 or all float64")
        if not (all(np.isfinite(array).all() for array in arrays) and 0 < member.weight < np.inf):
            raise ValueError("a parameter is not finite")
        function, fixed = member.forward(logits=False)
        for rows in (0, 1):
            x = inputs.prepare(np, np.zeros((rows, inputs.width), dtype), dtype)
            with np.errstate(all="ignore"):
                outputs = function(np, fixed, member.look_up(np, x))
            if (outputs.shape, outputs.dtype) != ((rows, units), dtype):
                raise ValueError("the members' outputs differ in number or type")
        if member.with_trend(np, outputs, x).shape != outputs.shape:
            raise ValueError("a trend does not match the outputs")
    for specialist in model.specialists:
        specialist.answers_for(np, x)
    for residuals in (model.outputs.residuals, *(one.residuals for one in model.specialists)):
        if residuals is not None and margins(residuals, 0.5).shape != (2, units):
            raise ValueError("the residuals do not match the outputs")
    for spread in filter(None, (model.spread, *(one.spread for one in model.specialists))):
        if spread(np, x, outputs).shape != (1, units):
            raise ValueError("the spread does not match the outputs")
    if inputs.typical is not None and inputs.typical.shape != x.shape[1:]:
        raise ValueError("the typical row does not match the inputs")
    if inputs.exposure is not None and not 0 <= inputs.exposure < x.shape[1]:
        raise ValueError("the exposure is not one of the inputs")
    if model.outputs.threshold is not None:
        model.outputs.choose(np, model.decode(np, outputs))
    wanted = units if model.classes is None else len(model.classes)
    if model.decode(np, outputs).shape != (1, wanted):
        raise ValueError("the classes do not match the outputs")
