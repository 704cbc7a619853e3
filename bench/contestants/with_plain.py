"""xnn's own plain loop, which no compiled shape may lose to. It is not a peer."""

from contestants import with_xnn
from xnn_backends import get_backend


def prepare(workload, device):
    return with_xnn.prepare(workload, get_backend(device).plain)
