"""A network's parameters before training."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from xnn.encoders.first_layer import with_first_layer
from xnn.maths.embedding import Embedding
from xnn.maths.losses import Head
from xnn.maths.network import Layer, Parameters
from xnn.training.recipe import Recipe

SAMPLE_ROWS = 512
ROWS_A_BIAS = 3  # each unit bends at its mean z over so many random rows
EMBEDDING_WIDTH = 16
# As a share of the layer's mean. Among few distinct rows a unit may hardly vary, by chance, and
# scaling that up would give it huge weights.
LEAST_DEVIATION = 0.1


def uniform_parameters(
    recipe: Recipe, inputs: int, outputs: int, dtype: DTypeLike, random: np.random.RandomState
) -> Parameters:
    """Uniform random weights and biases, drawn in the order that scikit-learn draws them."""
    names = [g.name for g in recipe.hidden_activations()] or [str(recipe.activation)]
    layers = []
    for depth, (fan_in, fan_out) in enumerate(pairwise((inputs, *recipe.hidden, outputs))):
        gain = 2 if names[min(depth, len(names) - 1)] == "logistic" else 6
        bound = recipe.initial_range
        if bound is None:
            bound = math.sqrt(gain / (fan_in + fan_out))
        weights = random.uniform(-bound, bound, (fan_in, fan_out)).astype(dtype)
        layers.append(Layer(weights, random.uniform(-bound, bound, fan_out).astype(dtype)))
    return Parameters(tuple(layers), np.ones(inputs, dtype) if recipe.input_scale else None)


def with_zero_rows(parameters: Parameters, is_given: np.ndarray) -> Parameters:
    """The `parameters` for more inputs: those that are not `is_given` get weights of zero.

    Bins begin so, since random weights would make each column's effect jagged from the start.
    """
    given, biases = parameters.layers[0]
    weights = np.zeros((len(is_given), len(biases)), given.dtype)
    weights[is_given] = given
    return with_first_layer(parameters, Layer(weights, biases))


def with_embedding(parameters: Parameters, rows: int, random: np.random.RandomState) -> Parameters:
    """The `parameters` with a table of zeros, so that a row which is never visited adds nothing.

    A wide first layer gets a narrow table, and a random projection.
    """
    biases, projection = parameters.layers[0].biases, None
    if len(parameters.layers) > 1 and len(biases) > EMBEDDING_WIDTH:
        shape = EMBEDDING_WIDTH, len(biases)
        projection = (random.standard_normal(shape) / math.sqrt(shape[0])).astype(biases.dtype)
    width = len(biases) if projection is None else EMBEDDING_WIDTH
    return parameters._replace(
        embedding=Embedding(np.zeros((rows, width), biases.dtype), projection)
    )


def fitted_parameters(
    recipe: Recipe,
    x: np.ndarray,
    mean: np.ndarray,
    head: Head,
    random: np.random.RandomState,
    embedded: bool = False,
) -> Parameters:
    """Random hidden units that each have a variance of 1 on the sample `x`, and a bend within it.

    The output layer starts at zero weights, with the biases that predict the targets' `mean`. If
    rows are `embedded` too, noise stands for what they will add to the first layer.
    """
    dtype, inputs, layers = x.dtype, x.shape[1], list[Layer]()
    normal = np.random.default_rng(random.randint(2**31)).standard_normal
    for units, g in zip(recipe.hidden, recipe.hidden_activations(), strict=True):
        weights = normal((x.shape[1], units), dtype)
        z = x @ weights
        deviation = z.std(axis=0)
        deviation = np.maximum(deviation, LEAST_DEVIATION * deviation.mean())
        deviation = np.where(deviation > 1e-6, deviation, math.sqrt(len(weights)))
        weights, z = weights / deviation, z / deviation
        if embedded and not layers:
            z = z + normal(z.shape, dtype)
        rows = random.randint(len(z), size=(ROWS_A_BIAS, units))
        biases = -np.take_along_axis(z, rows, axis=0).mean(axis=0)
        layers.append(Layer(weights.astype(dtype), biases.astype(dtype)))
        with np.errstate(over="ignore"):
            x = g.forward(np, z + biases)
    biases = np.nan_to_num(head.logits_of(np, mean)).astype(dtype)  # a target may have no mean
    layers.append(Layer(np.zeros((x.shape[1], len(mean)), dtype), biases))
    return Parameters(tuple(layers), np.ones(inputs, dtype) if recipe.input_scale else None)
