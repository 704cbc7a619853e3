"""Trials as tasks on a Dask cluster."""

import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any, cast
from uuid import uuid4

from xnn.errors import XnnError
from xnn.training.run import ProgressCallback
from xnn.training.training_set import TrainingSet
from xnn.workflows.large.disk import DiskRows
from xnn.workflows.plan.trials import Fit, Trial
from xnn.workflows.run.runner import Cluster, Runner
from xnn.workflows.run.store import Store
from xnn_backends import Backend

try:
    import distributed
except ImportError as error:
    raise XnnError("a scheduler needs Dask: pip install 'dask[distributed]'") from error

CONNECT_SECONDS = 4
WORKER_SECONDS = 15
KEPT = "Finished runs are kept in the output folder: repeat the command with --resume"
MAX_DATA_BYTES = 2 * 10**9  # Dask carries a plugin as one string of bytes, of less than 2 GiB


class Resident(distributed.WorkerPlugin):
    """The data and the planned trials on a worker.

    Dask sends a plugin once to each worker, even to those that join later. Of a large table it
    carries only the sample: each worker reads the `rest` itself, for its first trial.
    """

    def __init__(
        self, examples: TrainingSet, trials: Sequence[Trial], device: str, rest: DiskRows | None
    ) -> None:
        self.arguments = examples.inputs, examples.x, examples.y, device, examples.weight
        self.trials, self.rest = trials, rest

    def setup(self, worker: distributed.Worker) -> None:
        self.called_off = Event()
        self.runner = Runner(*self.arguments, Store("train", None), self.rest)

    def teardown(self, worker: distributed.Worker) -> None:
        self.called_off.set()
        if self.rest:
            self.rest.close()

    def check(self, done: float) -> None:
        """Raise if the run was cancelled, since Dask cannot stop a task that is running."""
        if self.called_off.is_set():
            raise XnnError("the run was called off")


@contextmanager
def on_cluster(
    address: str,
    examples: TrainingSet,
    planned: Sequence[Trial],
    device: str | Backend,
    rest: DiskRows | None = None,
) -> Iterator[Cluster]:
    """Yields the means to run trials through the scheduler at `address`.

    The `planned` trials travel once, with the data, since they share their splits and encoders.
    """
    if examples.x.nbytes > MAX_DATA_BYTES:
        raise XnnError(
            f"a cluster takes at most {MAX_DATA_BYTES / 1e9:g} GB of data, unless `xnn train` is "
            "given a Parquet or CSV table that the workers can read"
        )
    resident = Resident(examples, planned, getattr(device, "name", str(device)), rest)
    numbers = {trial: number for number, trial in enumerate(planned)}
    name = f"xnn-{uuid4().hex}"
    with _connect(address) as client:
        try:
            with _explaining(address):
                client.register_plugin(resident, name=name)
            yield partial(_run_all, client, address, name, numbers)
        finally:
            # The scheduler, or a worker whose setup failed, may be past caring.
            with suppress(Exception):
                client.unregister_worker_plugin(name)


@contextmanager
def _connect(address: str) -> Iterator[distributed.Client]:
    if not address.strip():
        raise XnnError("--scheduler needs an address, such as tcp://HOST:8786")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise XnnError(
            f"cannot reach a Dask scheduler at {address!r} ({error}). Start one with `dask "
            "scheduler`, or leave out --scheduler to work on this machine"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise XnnError(
                f"the Dask scheduler at {address} has no workers: start one with `dask worker`"
            ) from None
        yield client


def _run_all(
    client: distributed.Client,
    address: str,
    name: str,
    numbers: Mapping[Trial, int],
    trials: Sequence[Trial],
    report: ProgressCallback | None,
) -> Generator[Fit, None, None]:
    with _explaining(address):
        # Dask starts equal tasks in the order of their keys.
        batch = uuid4().hex
        keys = [f"trial-{batch}-{place:06}" for place in range(len(trials))]
        futures = client.map(
            partial(_run, name), [numbers.get(one, one) for one in trials], key=keys
        )
        places, arrivals = {key: place for place, key in enumerate(keys)}, SimpleQueue[int]()
        for future in futures:
            future.add_done_callback(lambda done: arrivals.put(places[done.key]))
        try:
            for count in range(1, len(trials) + 1):
                place = _next_arrival(client, address, arrivals)
                yield Fit(trials[place], **futures[place].result(timeout=WORKER_SECONDS + 60))
                if report:
                    report(count / len(trials))
        finally:
            for future in futures:
                future.release()


def _next_arrival(client: distributed.Client, address: str, arrivals: SimpleQueue[int]) -> int:
    """Wait for a task, for as long as the scheduler answers and has had a worker lately."""
    had_workers = time.monotonic()
    while True:
        with suppress(Empty):
            return arrivals.get(timeout=1)
        if client.status != "running":
            raise OSError("the scheduler has gone")
        if client.sync(client.scheduler.ncores, callback_timeout=WORKER_SECONDS):
            had_workers = time.monotonic()
        elif time.monotonic() > had_workers + WORKER_SECONDS:
            raise XnnError(f"the Dask scheduler at {address} has lost its last worker. {KEPT}")


def _run(name: str, trial: Trial | int) -> dict[str, Any]:
    """The fields of the fit, without the trial, which the client has."""
    resident = cast(Resident, distributed.get_worker().plugins[name])
    trial = resident.trials[trial] if isinstance(trial, int) else trial
    fit = resident.runner.fit(trial, resident.check)
    return {one.name: getattr(fit, one.name) for one in fields(fit) if one.name != "trial"}


@contextmanager
def _explaining(address: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise XnnError(f"every machine of the cluster needs xnn installed ({error})") from None
    except distributed.KilledWorker:
        raise XnnError("several Dask workers died on one run: it may need more memory") from None
    except (OSError, CancelledError, distributed.client.ClosedClientError):
        raise XnnError(f"lost touch with the Dask scheduler at {address}. {KEPT}") from None
