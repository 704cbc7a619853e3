"""Opening a runner where the options say: on this machine's device, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext

import numpy as np

from xnn.options import RunOptions
from xnn.workflows.large.disk import DiskRows
from xnn.workflows.plan.trials import Trial
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.run.runner import Runner
from xnn.workflows.run.store import Store
from xnn_backends import Backend, get_backend


def local_backend(options: RunOptions) -> Backend:
    """This machine's back end. With a scheduler the device is the workers', and this is the CPU."""
    return get_backend("cpu" if "scheduler" in options else options.get("device", "auto"))


@contextmanager
def open_runner(
    sets: Sets,
    planned: Sequence[Trial],
    options: RunOptions,
    backend: Backend,
    store: Store,
    dtype: np.dtype | None = None,
    rest: DiskRows | None = None,
) -> Iterator[Runner]:
    """A runner for the `planned` trials and any others. `backend` is from `local_backend`."""
    runner = Runner.of(sets, backend, store, dtype)
    runner.rest = rest
    with closing(rest) if rest else nullcontext():
        if "scheduler" not in options:
            yield runner
            return
        from xnn.workflows.run.cluster import on_cluster

        address, device = options["scheduler"], options.get("device", "auto")
        with on_cluster(address, runner.examples, planned, device, rest) as runner.cluster:
            yield runner
