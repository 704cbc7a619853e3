"""The equations of back-propagation, for a run's own loss and optimizer."""

from xnn.model import Model
from xnn.report.blocks import Block, Formula, Heading, Paragraph
from xnn.report.parts import loss_name, solver_name
from xnn.training import Recipe

FORWARD = ["z[j] = Σ_i W[j, i] · a[i]", "a[j] = g(z[j])"]
HIDDEN_DELTA = "δ[j] = g'(z[j]) · Σ_k W[k, j] · δ[k]"


def equations(model: Model, recipe: Recipe, recap: bool = False) -> list[Block]:
    """With `recap`, the forward pass and the notation are left to an earlier section."""
    blocks: list[Block] = [Heading("Back-propagation")]
    if recap:
        opening = "The forward pass is as for the digits, and so is the notation."
    else:
        opening = (
            "The backward pass finds each unit's delta, δ: how fast the loss falls as z rises."
        )
        forward = (
            "The forward pass goes from the inputs to the outputs. Each unit j weighs the values "
            "a[i] of the layer before it by W[j, i], and applies its activation g. Its bias is the "
            "weight of a constant input."
        )
        if model.members[0].network.activations[-1].name == "softmax":
            forward += " The outputs' g is the softmax, which reads all of their z at once."
        blocks += [Paragraph(forward), Formula(FORWARD)]
    return [*blocks, *_backward(model, recipe, opening), *_update(recipe)]


def _backward(model: Model, recipe: Recipe, opening: str) -> list[Block]:
    text = f"{opening} The loss is {loss_name(model, recipe)}, and y[k] is the target of output k."
    if recipe.loss == "squared_error":
        lines = ["δ[k] = (y[k] − a[k]) · g'(z[k])"]
        text += " The sigmoid's derivative is g'(z) = g(z) · (1 − g(z))."
    else:
        lines = ["δ[k] = y[k] − a[k]"]
        text += " With this loss, the outputs' derivative g' cancels."
    if recipe.hidden:
        lines.append(HIDDEN_DELTA)
        text += (
            " By the chain rule, a hidden unit j takes its delta from the units k that it feeds."
        )
    return [Paragraph(text), Formula(lines)]


def _update(recipe: Recipe) -> list[Block]:
    is_descent = recipe.solver == "sgd" and not recipe.momentum
    if is_descent and recipe.batch_size == 1:
        text = f"After each example, every weight moves, at the rate α = {recipe.rate:g}."
        line = "W[j, i] ← W[j, i] + α · δ[j] · a[i]"
    else:
        batch = "all examples" if recipe.solver == "lbfgs" else "a batch"
        text = (
            f"Each weight's gradient is averaged over {batch}, and {solver_name(recipe)} moves the "
            "weights against it."
        )
        line = "gradient[j, i] = − δ[j] · a[i]"
    if recipe.alpha or recipe.weight_decay or recipe.dropout:
        text += " The equations leave out the regularisation."
    return [Paragraph(text), Formula([line])]
