"""PyTorch with the network, forward and backward, under `torch.compile`."""

from contestants import with_torch


def compiled(step, network, optimizer):
    network.compile(dynamic=False)
    return step


def prepare(workload, device):
    return with_torch.prepare(workload, device, compiled) if device == "cpu" else None
