"""The data structures and the optimisations of a gesture run, written up."""

from collections.abc import Iterator

import numpy as np

from xnn.exercises.gestures import GesturesResult
from xnn.report.blocks import Block, Facts, Heading, Paragraph, Table
from xnn.report.parts import counted
from xnn.training.optimisations import Compilation
from xnn_backends.tree import leaves


def data_structures(result: GesturesResult) -> list[Block]:
    text = (
        "The images and the network are dense arrays: there is no object for a unit or for a "
        "connection. An image is one row of a matrix. A layer is a matrix of weights, with a row "
        "for each input and a column for each unit, and a vector of biases; the network is a tuple "
        "of layers. The forward pass is then one matrix product a layer, and back-propagation "
        "goes through the same tuple in reverse."
    )
    if result.optimisations.compilation:
        text += (
            " During training, the weights lay in one block of memory, and a step's intermediate "
            "values in another that every step reused."
        )
    rows = [
        [name, " × ".join(f"{n:,}" for n in array.shape), str(array.dtype), _size(array.nbytes)]
        for name, array in _arrays(result)
    ]
    header = ["Array", "Shape", "Type", "Memory"]
    return [
        Heading("Data structures"),
        Paragraph(text),
        Table("The main arrays of this run.", header, rows, "<<<>", in_terminal=False),
    ]


def _arrays(result: GesturesResult) -> Iterator[tuple[str, np.ndarray]]:
    for name, part in (("Training", result.train), ("Test", result.test)):
        yield f"{name} images", part.data.x
        yield f"{name} labels", part.labels
    parameters = result.model.members[0].parameters
    if parameters.scale is not None:
        yield "A learnt factor for each input", parameters.scale
    for depth, layer in enumerate(parameters.layers, start=1):
        name = "Output layer" if depth == len(parameters.layers) else f"Hidden layer {depth}"
        yield f"{name}: weights", layer.weights
        yield f"{name}: biases", layer.biases
    recipe = result.method.recipe
    if recipe.solver != "lbfgs" and (slots := recipe.optimizer().slot_count):
        flat = np.concatenate([array.ravel() for array in leaves(parameters)])
        yield "The optimizer's running averages", np.broadcast_to(flat, (slots, flat.size))


def _size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1e3:.1f} kB" if count < 1e6 else f"{count / 1e6:,.1f} MB"


def optimisations(result: GesturesResult) -> list[Block]:
    used, inputs = result.optimisations, len(result.model.members[0].layers[0].weights)
    rows = {
        "Arrays": "The images are read from their files once, and kept in memory as one matrix."
    }
    if used.compilation:
        rows |= _compiled(used.compilation, used.on_gpu)
    if used.span:
        rows["The examples' span"] = (
            "Gradient descent only adds multiples of the examples to the first layer's weights. "
            f"So that layer was trained in the space that they span, with {used.span:,} inputs in "
            f"place of {inputs:,}. The result is the same but for rounding."
        )
    if used.block:
        rows["Blocks"] = (
            f"The first layer took {used.block} examples at a time, as matrix products, with a "
            "correction for the updates in between. The result is that of one example a step, but "
            "for rounding."
        )
    text = (
        f"Training took {result.seconds:.2f} s for {counted(len(result.losses), 'epoch')}, on the "
        f"{'GPU' if used.on_gpu else 'CPU'}. "
    )
    text += (
        "That includes compiling, or loading code that an earlier run compiled."
        if used.compilation
        else "The steps were not compiled: a Python loop ran them as whole-array operations."
    )
    return [
        Heading("Optimisations"),
        Paragraph(text),
        Facts("The optimisations that this run used.", [*rows.items()]),
    ]


def _compiled(compiled: Compilation, on_gpu: bool) -> dict[str, str]:
    code = "CUDA" if on_gpu else "machine"
    rows = {
        "Compilation": f"The loop over the examples runs as {code} code, so that Python's overhead "
        "is not paid at each step.",
        "Fusion": "Neighbouring operations share a loop, so that the values between them stay in "
        "registers.",
        "Vectors": f"The arithmetic works on {compiled.lanes} numbers at once.",
    }
    if compiled.skips_zeros:
        rows["Zeros"] = "Inputs that are zero are listed and skipped."
    return rows
