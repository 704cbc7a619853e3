"""PyTorch, eager, with the data in one tensor and a fused optimizer."""

import torch
from torch import nn

from workloads import ADAM_RATE, CLASSIC_RATE

ACTIVATIONS = {"classic": nn.Sigmoid, "softmax": nn.ReLU, "regression": nn.Tanh}
OUTPUTS = {"classic": nn.Sigmoid(), "softmax": nn.Softmax(1), "regression": nn.Identity()}


def build(workload, device):
    modules = []
    for w, b in workload.initial_parameters():
        linear = nn.Linear(*w.shape)
        linear.weight, linear.bias = (nn.Parameter(torch.tensor(a.T.copy())) for a in (w, b))
        modules += [linear, ACTIVATIONS[workload.kind]()]
    return nn.Sequential(*modules[:-1]).to(device)


def prepare(workload, device):
    return step_and_fit(workload, device)[1]


def step_and_fit(workload, device):
    """The network is made once, so that its work can be reused."""
    kind, network = workload.kind, build(workload, device)
    start = {name: value.clone() for name, value in network.state_dict().items()}
    if kind == "classic":
        optimizer = torch.optim.SGD(network.parameters(), CLASSIC_RATE, fused=True)
    else:
        capturable = device != "cpu"
        optimizer = torch.optim.Adam(
            network.parameters(), ADAM_RATE, fused=True, capturable=capturable
        )

    def step(x, y):
        optimizer.zero_grad()
        if kind == "softmax":
            loss = nn.functional.cross_entropy(network(x), y)
        else:
            loss = nn.functional.mse_loss(OUTPUTS[kind](network(x)), y, reduction="sum") / (
                2 * len(x)
            )
        loss.backward()
        optimizer.step()

    @torch.inference_mode()
    def predict(rows):
        return OUTPUTS[kind](network(torch.from_numpy(rows).to(device))).cpu().numpy()

    def fit(x, y, epochs):
        network.load_state_dict(start)
        for memory in optimizer.state.values():
            for tensor in memory.values():
                tensor.zero_()
        y = y.astype("int64") if kind == "softmax" else workload.targets(y)
        x, y = torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
        for _ in range(epochs):
            if workload.shuffle:
                for rows in torch.randperm(len(x), device=device).split(workload.batch):
                    step(x.index_select(0, rows), y.index_select(0, rows))
            else:
                for batch in zip(x.split(workload.batch), y.split(workload.batch), strict=True):
                    step(*batch)
        next(network.parameters()).cpu()  # waits for a GPU
        return predict

    return step, fit
