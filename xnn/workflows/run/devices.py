"""Opening a runner where the options say: on this machine's device, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from xnn.options import RunOptions
from xnn.workflows.large.disk import DiskRows
from xnn.workflows.plan.plan import Plan
from xnn.workflows.plan.trials import Trial
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.run.runner import Runner
from xnn.workflows.run.store import Store
from xnn_backends import Backend, get_backend


def local_backend(options: RunOptions) -> Backend:
    """This machine's back end. With a scheduler the device is the workers', and this is the CPU."""
    return get_backend("cpu" if "scheduler" in options else options.get("device", "auto"))


@contextmanager
def open_runner(
    rows: Rows,
    plan: Plan,
    trials: Sequence[Trial],
    options: RunOptions,
    backend: Backend,
    store: Store,
    rest: DiskRows | None = None,
) -> Iterator[Runner]:
    """A runner for these `trials` of the `plan`, and any others. `backend` is the local one.

    If the `rows` are a sample of a large table, the `rest` of that is trained on too.
    """
    runner = Runner.of(rows, backend, store, plan.dtype)
    runner.rest = rest
    with ExitStack() as stack:
        if "scheduler" in options:
            from xnn.workflows.run.cluster import on_cluster

            address, device = options["scheduler"], options.get("device", "auto")
            cluster = on_cluster(address, runner.examples, trials, device, runner.rest)
            runner.cluster = stack.enter_context(cluster)
        yield runner
