"""Trials as tasks on a Dask cluster."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event
from typing import cast
from uuid import uuid4

from xnn.errors import XnnError
from xnn.training.parallel import Arrivals
from xnn.training.run import Report
from xnn.workflows.problem import Problem, Trial
from xnn.workflows.trainer import Outcome, Runner, Trainer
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
    """The data on a worker. Dask sends a plugin once to each, even to those that join later."""

    def __init__(self, problem: Problem, device: str) -> None:
        self.problem, self.device = problem, device

    def setup(self, worker: distributed.Worker) -> None:
        self.called_off = Event()
        self.trainer = Trainer(self.problem, self.device)

    def teardown(self, worker: distributed.Worker) -> None:
        self.called_off.set()

    def check(self, done: float) -> None:
        """Dask cannot stop a task that is running, so the task has to ask."""
        if self.called_off.is_set():
            raise XnnError("the run was called off")


@contextmanager
def on_cluster(address: str, problem: Problem, device: str | Backend) -> Iterator[Runner]:
    """Yields the means to run trials through the scheduler at `address`."""
    parts = filter(None, (problem.data, problem.validation))
    if sum(4 * math.prod(part.rows.shape) for part in parts) > MAX_DATA_BYTES:
        raise XnnError(f"a cluster takes at most {MAX_DATA_BYTES / 1e9:g} GB of data")
    resident = Resident(replace(problem, test=None), getattr(device, "name", str(device)))
    name = f"xnn-{uuid4().hex}"
    with _connect(address) as client:
        try:
            with _explaining(address):
                client.register_plugin(resident, name=name)
            yield partial(_run_all, client, address, name)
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
    client: distributed.Client, address: str, name: str, trials: Sequence[Trial], report: Report
) -> Arrivals[Outcome]:
    with _explaining(address):
        # Dask starts equal tasks in the order of their keys.
        batch = uuid4().hex
        keys = [f"trial-{batch}-{place:06}" for place in range(len(trials))]
        futures = client.map(partial(_run, name), trials, key=keys)
        places, arrivals = {key: place for place, key in enumerate(keys)}, SimpleQueue[int]()
        for future in futures:
            future.add_done_callback(lambda done: arrivals.put(places[done.key]))
        try:
            for count in range(1, len(trials) + 1):
                place = _next_arrival(client, address, arrivals)
                yield place, futures[place].result(timeout=WORKER_SECONDS + 60)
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


def _run(name: str, trial: Trial) -> Outcome:
    resident = cast(Resident, distributed.get_worker().plugins[name])
    return resident.trainer.run(trial, resident.check)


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
