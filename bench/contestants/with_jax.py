"""JAX: the whole run is one `jit` of a `scan` over epochs of a `scan` over batches."""

import jax
import jax.numpy as jnp
import numpy as np

from workloads import ADAM_RATE, CLASSIC_RATE

ACTIVATIONS = {"classic": jax.nn.sigmoid, "softmax": jax.nn.relu, "regression": jnp.tanh}
OUTPUTS = {"classic": jax.nn.sigmoid, "softmax": jax.nn.softmax, "regression": lambda z: z}


def configure(workload, device):
    jax.config.update("jax_platforms", device.partition(":")[0])
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    jax.config.update("jax_default_matmul_precision", "default" if device == "cpu" else "float32")


def logits(kind, layers, x):
    for w, b in layers[:-1]:
        x = ACTIVATIONS[kind](x @ w + b)
    return x @ layers[-1][0] + layers[-1][1]


def loss(layers, kind, x, y):
    z = logits(kind, layers, x)
    if kind == "softmax":
        return -jnp.sum(y * jax.nn.log_softmax(z)) / len(x)
    return 0.5 * jnp.sum((OUTPUTS[kind](z) - y) ** 2) / len(x)


def step(kind, rate, state, x, y):
    layers, mean, square, t = state
    gradients = jax.grad(loss)(layers, kind, x, y)
    if kind == "classic":
        return jax.tree.map(lambda w, g: w - rate * g, layers, gradients), mean, square, t
    t = t + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradients)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradients)
    rate = rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    layers = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), layers, mean, square)
    return layers, mean, square, t


def train(workload, rate, layers, x, y, orders):
    kind, batch = workload.kind, workload.batch
    whole = orders.shape[1] // batch * batch

    def on_rows(state, rows):
        return step(kind, rate, state, x[rows], y[rows]), None

    def epoch(state, order):
        if batch == len(x):
            return step(kind, rate, state, x, y), None
        state, _ = jax.lax.scan(on_rows, state, order[:whole].reshape(-1, batch))
        return on_rows(state, order[whole:]) if whole < len(order) else (state, None)

    zeros = None if kind == "classic" else jax.tree.map(jnp.zeros_like, layers)
    return jax.lax.scan(epoch, (layers, zeros, zeros, jnp.zeros((), x.dtype)), orders)[0][0]


def draw_orders(workload, rows, epochs, seed=0):
    random = np.random.default_rng(seed)
    if workload.batch == rows:
        return np.zeros((epochs, 1), np.int32)
    draw = random.permutation if workload.shuffle else np.arange
    return np.array([draw(rows) for _ in range(epochs)], np.int32)


def prepare(workload, device):
    configure(workload, device)
    rate = CLASSIC_RATE if workload.kind == "classic" else ADAM_RATE
    run = jax.jit(lambda *arrays: train(workload, rate, *arrays))
    outputs = jax.jit(lambda layers, x: OUTPUTS[workload.kind](logits(workload.kind, layers, x)))

    def fit(x, y, epochs):
        orders = draw_orders(workload, len(x), epochs)
        layers = jax.block_until_ready(
            run(workload.initial_parameters(), x, workload.targets(y), orders)
        )
        return lambda rows: np.asarray(outputs(layers, rows))

    return fit
