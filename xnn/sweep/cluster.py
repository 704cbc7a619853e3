"""Trials as tasks on a Dask cluster."""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import cast
from uuid import uuid4

from xnn.errors import XnnError
from xnn.jobs.answers import labels_of
from xnn.sweep.problem import Problem, Trial
from xnn.sweep.together import Arrivals, Report
from xnn.sweep.trainer import Outcome, Runner, Trainer

try:
    import distributed
except ImportError as error:
    raise XnnError("a scheduler needs Dask: pip install 'dask[distributed]'") from error

CONNECT_SECONDS = 4
WORKER_SECONDS = 15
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
            raise XnnError("the sweep was called off")


@contextmanager
def on_cluster(address: str, problem: Problem, device: str) -> Iterator[Runner]:
    """Yields the means to run trials through the scheduler at `address`."""
    parts = filter(None, (problem.plan.train, problem.plan.validation))
    if sum(part.x.nbytes + labels_of(part).nbytes for part in parts) > MAX_DATA_BYTES:
        raise XnnError(f"a cluster takes at most {MAX_DATA_BYTES / 1e9:g} GB of data")
    name = f"xnn-{uuid4().hex}"
    with _connect(address) as client:
        try:
            with _explaining(address):
                client.register_plugin(Resident(problem, device), name=name)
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
        places = {key: place for place, key in enumerate(keys)}
        try:
            arrivals = distributed.as_completed(futures, loop=client.loop, with_results=True)
            for count, (future, outcome) in enumerate(arrivals, 1):
                yield places[future.key], outcome
                report(count / len(trials))
        finally:
            for future in futures:
                future.release()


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
    except (OSError, CancelledError) as error:
        raise XnnError(f"lost touch with the Dask cluster at {address} ({error})") from None
