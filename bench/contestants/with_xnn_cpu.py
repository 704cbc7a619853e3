"""xnn on the CPU, whatever the others run on: what a GPU must beat to be worth choosing."""

from contestants import with_xnn


def prepare(workload, device):
    return with_xnn.prepare(workload, "cpu")
