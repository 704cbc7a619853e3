"""A real scheduler and two worker processes, all on the loopback interface."""

import json
import os
import socket

import pytest

import xnn
from xnn.cli import main
from xnn.workflows.run.store import Store

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
SPACE = {"hidden": (8,), "epochs": 100, "solver": "sgd", "dropout": 0.1, "rate": [0.01, 0.1, 1e30]}


def start_cluster(workers):
    # Without an address of its own, the scheduler's status page would ask for port 8787.
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(n_workers=workers, scheduler_kwargs=pages, **LOOPBACK)


@pytest.fixture(scope="module")
def client():
    with start_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def plugins(client):
    """Each worker's own. A lambda travels whole, where a named function would need this file."""
    names = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    return [[name for name in own if name.startswith("xnn")] for own in names]


def test_the_command_gives_local_results_and_leaves_nothing_behind(client, table, capsys, tmp_path):
    def run(folder, *more):
        options = ["--hidden", "8", "--epochs", "60", "--seeds", "2", "--folds", "2", "--json"]
        with pytest.raises(SystemExit, match="0"):
            main(["sweep", str(table), *options, "--out", str(tmp_path / folder), *more])
        model = (tmp_path / folder / "model.safetensors").read_bytes()
        return json.loads(capsys.readouterr().out)["results"], model

    assert run("far", "--scheduler", client.scheduler.address) == run("near")
    assert plugins(client) == [[], []]


def test_a_device_that_the_workers_lack_is_explained(client, examples):
    from xnn_backends import DeviceError

    with pytest.raises(DeviceError, match="abacus"):
        xnn.run_sweep(examples, SPACE, scheduler=client.scheduler.address, device="abacus")
    assert plugins(client) == [[], []]


def test_ctrl_c_frees_the_workers(client, examples, tmp_path):
    def interrupt(done):
        raise KeyboardInterrupt

    space, address = {"epochs": [1, 10**9, 10**9 + 1]}, client.scheduler.address
    with pytest.raises(KeyboardInterrupt):
        xnn.run_sweep(examples, space, scheduler=address, report=interrupt, out=tmp_path)
    assert len(Store("sweep", tmp_path).journal()) == 1
    for worker in client.nthreads():
        assert client.submit(os.getpid, workers=[worker], pure=False).result(timeout=30)


def test_every_result_arrives_though_a_worker_is_killed(client, examples):
    import psutil

    victim, killed_at = psutil.Process(min(client.run(os.getpid).values())), []

    def kill_midway(done):
        if done > 0.2 and not killed_at:
            victim.kill()
            killed_at.append(done)

    options = {"scheduler": client.scheduler.address, "report": kill_midway}
    far = xnn.run_sweep(examples, SPACE, seeds=12, **options)
    assert killed_at[0] < 0.5 and len(far.results) == 36
    assert far.results == xnn.run_sweep(examples, SPACE, seeds=12).results


def test_an_unreachable_scheduler_is_explained(examples, monkeypatch):
    monkeypatch.setattr("xnn.workflows.run.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(xnn.XnnError, match=f"cannot reach a Dask scheduler at '{address}'"):
            xnn.run_sweep(examples, SPACE, scheduler=address)


def test_a_scheduler_without_workers_is_explained(examples, monkeypatch):
    monkeypatch.setattr("xnn.workflows.run.cluster.WORKER_SECONDS", 0.3)
    with start_cluster(0) as cluster, pytest.raises(xnn.XnnError, match="has no workers"):
        xnn.run_sweep(examples, SPACE, scheduler=cluster.scheduler_address)


def test_an_ensemble_from_the_cluster_is_the_local_one(client, examples, tmp_path):
    options = {"recipe": "fast", "epochs": 5}
    far = xnn.train(examples, scheduler=client.scheduler.address, out=tmp_path, **options)
    assert far.to_bytes() == xnn.train(examples, **options).to_bytes()


@pytest.mark.parametrize("lost", ["scheduler", "worker"])
def test_losing_the_cluster_gives_a_message_and_keeps_finished_runs(
    examples, tmp_path, monkeypatch, lost
):
    monkeypatch.setattr("xnn.workflows.run.cluster.WORKER_SECONDS", 1)
    monkeypatch.setattr("xnn.workflows.run.cluster.CONNECT_SECONDS", 1)
    with start_cluster(1) as cluster:

        def lose(done):
            cluster.scale(0) if lost == "worker" else cluster.sync(cluster.scheduler.close)

        options = {"scheduler": cluster.scheduler_address, "report": lose, "out": tmp_path}
        with pytest.raises(xnn.XnnError, match=r"lost.*Finished runs are kept"):
            xnn.run_sweep(examples, {"epochs": [1, 10**9]}, **options)
    assert len(Store("sweep", tmp_path).journal()) == 1
