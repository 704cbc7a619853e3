"""PyTorch with the whole step as one `torch.compile` graph: the batch, gradients and optimizer."""

import torch
from torch.nn import functional

from contestants.with_torch import ACTIVATIONS, OUTPUTS
from workloads import ADAM_RATE, CLASSIC_RATE


def prepare(workload, device):
    if device != "cpu":
        return None
    kind, activation = workload.kind, ACTIVATIONS[workload.kind]()

    def logits(arrays, x):
        for w, b in zip(arrays[:-2:2], arrays[1:-2:2], strict=True):
            x = activation(torch.addmm(b, x, w))
        return torch.addmm(arrays[-1], x, arrays[-2])

    def loss(arrays, x, y):
        if kind == "softmax":
            return functional.cross_entropy(logits(arrays, x), y)
        return 0.5 * ((OUTPUTS[kind](logits(arrays, x)) - y) ** 2).sum() / len(x)

    @torch.compile(fullgraph=True, dynamic=False)
    def step(arrays, means, squares, t, x, y, rows):
        if len(rows) < len(x):
            x, y = x[rows], y[rows]
        gradients = torch.func.grad(loss)(arrays, x, y)
        if kind == "classic":
            for w, gradient in zip(arrays, gradients, strict=True):
                w -= CLASSIC_RATE * gradient
            return
        t += 1
        rate = ADAM_RATE * torch.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        for w, gradient, mean, square in zip(arrays, gradients, means, squares, strict=True):
            mean.copy_(0.9 * mean + 0.1 * gradient)
            square.copy_(0.999 * square + 0.001 * gradient * gradient)
            w -= rate * mean / (torch.sqrt(square) + 1e-8)

    @torch.compile(fullgraph=True, dynamic=False)
    def outputs(arrays, x):
        return OUTPUTS[kind](logits(arrays, x))

    def fit(x, y, epochs):
        arrays = [torch.tensor(a) for layer in workload.initial_parameters() for a in layer]
        means, squares = ([torch.zeros_like(w) for w in arrays] for _ in range(2))
        y = y.astype("int64") if kind == "softmax" else workload.targets(y)
        x, y = torch.from_numpy(x), torch.from_numpy(y)
        t, draw = (
            torch.zeros((), dtype=x.dtype),
            torch.randperm if workload.shuffle else torch.arange,
        )
        for _ in range(epochs):
            for rows in draw(len(x)).split(workload.batch):
                step(arrays, means, squares, t, x, y, rows)
        return lambda rows: outputs(arrays, torch.from_numpy(rows)).numpy()

    return fit
