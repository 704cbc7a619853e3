"""Changing a network's first layer on the host, to suit its encoder."""

import numpy as np

from xnn.maths.network import Layer, Parameters


def scaled_first_layer(parameters: Parameters) -> Layer:
    """The first layer, with a copy of its weights that includes any factors of the inputs."""
    weights, biases = parameters.layers[0]
    return Layer(weights * (1 if parameters.scale is None else parameters.scale[:, None]), biases)


def with_first_layer(parameters: Parameters, first: Layer) -> Parameters:
    """The `parameters` with another `first` layer. Any factors of its inputs are 1."""
    scale = None if parameters.scale is None else np.ones(len(first.weights), first.weights.dtype)
    return parameters._replace(layers=(first, *parameters.layers[1:]), scale=scale)
