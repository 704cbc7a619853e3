"""The forward passes of pretrained transformers, which are never trained here.

The vision transformer (Dosovitskiy and others, 2021) has every scale and shift that can be folded
into a neighbouring `Layer`. BERT (Devlin and others, 2019) normalises after each sum, so it cannot.
"""

import math
from typing import NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.network import Layer

HEAD_WIDTH = 64
EPSILON = 1e-6
CELLS, CELL_WEIGHT = 4, 0.5  # each way; and of each, beside the class token
# The Array API has no erf. With this polynomial p, highest power first, 1 / (1 + exp(x·p(x²))) is
# the normal distribution function, closely enough that GELU is within 4e-6.
NORMAL_LOGIT = (-2.2769156e-06, 6.1894059e-05, 0.00024580748, -0.07293118, -1.5956584)


class Block(NamedTuple):
    attend: Layer  # gives queries that are already scaled, then keys, then values
    project: Layer
    expand: Layer
    contract: Layer


class Transformer(NamedTuple):
    patches: Layer  # with a row of biases for each patch, which holds its position
    class_token: Array
    blocks: tuple[Block, ...]
    scale: Array
    shift: Array


class Norm(NamedTuple):
    scale: Array
    shift: Array


class Bert(NamedTuple):
    words: Array
    positions: Array
    first: Norm
    blocks: tuple[tuple[Block, Norm, Norm], ...]
    head_width: int
    epsilon: float


def sentence_embedding(xp: Namespace, weights: Bert, words: Array) -> Array:
    """The mean token of each row of `words`, at a length of 1. No row is padded."""
    count, width = words.shape[1], weights.words.shape[1]

    def normed(norm: Norm, x: Array) -> Array:
        return normalise(xp, x, weights.epsilon) * norm.scale + norm.shift

    x = xp.reshape(xp.take(weights.words, xp.reshape(words, (-1,)), axis=0), (-1, count, width))
    x = normed(weights.first, xp.reshape(x + weights.positions[:count, :], (-1, width)))
    for block, middle, last in weights.blocks:
        mixed = attention(xp, dense(block.attend, x), count, width, weights.head_width)
        x = normed(middle, x + dense(block.project, xp.reshape(mixed, (-1, width))))
        x = normed(last, x + dense(block.contract, gelu(xp, dense(block.expand, x))))
    x = xp.mean(xp.reshape(x, (-1, count, width)), axis=1)
    return x / xp.sqrt(xp.sum(x * x, axis=1, keepdims=True))


def embedding(xp: Namespace, weights: Transformer, pictures: Array) -> Array:
    """The class token, then the mean token in each cell of a grid, which tells where things are."""
    x, width = tokens(xp, weights, pictures), weights.scale.shape[0]
    side = math.isqrt(weights.patches.biases.shape[0]) // CELLS
    cells = xp.mean(xp.reshape(x[:, 1:, :], (-1, CELLS, side, CELLS, side, width)), axis=(2, 4))
    cells = xp.reshape(normalise(xp, cells) * CELL_WEIGHT, (-1, CELLS**2 * width))
    return xp.concat([normalise(xp, x[:, 0, :]), cells], axis=1)


def tokens(xp: Namespace, weights: Transformer, pictures: Array) -> Array:
    """From square (n, 3, side, side) pictures to (n, 1 + patches, width), the class token first."""
    size = math.isqrt(weights.patches.weights.shape[0] // 3)
    grid, width = math.isqrt(weights.patches.biases.shape[0]), weights.patches.biases.shape[1]
    patches = xp.reshape(pictures, (-1, 3, grid, size, grid, size))
    patches = xp.reshape(xp.permute_dims(patches, (0, 2, 4, 1, 3, 5)), (-1, grid**2, 3 * size**2))
    x = dense(weights.patches, patches)
    x = xp.concat([xp.zeros_like(x[:, :1, :]) + weights.class_token, x], axis=1)
    for block in weights.blocks:
        mixed = attention(xp, dense(block.attend, normalise(xp, x)), grid**2 + 1, width)
        x += dense(block.project, mixed)
        x += dense(block.contract, gelu(xp, dense(block.expand, normalise(xp, x))))
    return normalise(xp, x) * weights.scale + weights.shift


def dense(layer: Layer, x: Array) -> Array:
    z = x @ layer.weights
    z += layer.biases
    return z


def normalise(xp: Namespace, x: Array, epsilon: float = EPSILON) -> Array:
    """Layer normalisation, without its scale and shift."""
    x = x - xp.mean(x, axis=-1, keepdims=True)
    x *= 1 / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + epsilon)
    return x


def attention(xp: Namespace, qkv: Array, count: int, width: int, head: int = HEAD_WIDTH) -> Array:
    """softmax(Q Kᵀ) V in each head, among `count` tokens."""
    qkv = xp.reshape(qkv, (-1, count, 3, width // head, head))
    q, k, v = (xp.permute_dims(qkv[:, :, part, :, :], (0, 2, 1, 3)) for part in range(3))
    scores = k @ xp.matrix_transpose(q)  # a column a query, since sums down columns vectorise
    scores -= xp.max(scores, axis=2, keepdims=True)
    shares = xp.matrix_transpose(xp.exp(scores))
    mixed = shares @ v
    mixed /= xp.sum(shares, axis=3, keepdims=True)
    return xp.reshape(xp.permute_dims(mixed, (0, 2, 1, 3)), (-1, count, width))


def gelu(xp: Namespace, x: Array) -> Array:
    square = x * x
    logit = square * NORMAL_LOGIT[0]
    for coefficient in NORMAL_LOGIT[1:-1]:
        logit += coefficient
        logit *= square
    logit += NORMAL_LOGIT[-1]
    logit *= x
    denominator = xp.exp(logit)
    denominator += 1
    return x / denominator
