"""Time sweeps beside JAX and scikit-learn, and measure what Dask costs.

    python bench/sweeps.py networks|curve|dask [--peers xnn,jax,sklearn] [--epochs N] [--device D]

`networks` is 64 of the tabular workload's network, over 8 rates and 8 seeds. `curve` is the 25 runs
of the perceptron's learning curve. Every contestant trains each model and scores it on held-out
rows. Compiling is left out of the time, and shown with the first call.
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product

import numpy as np

import xnn
from workloads import CLASSIC_RATE, WORKLOADS, Workload
from xnn.exercises import perceptron
from xnn.training import Recipe
from xnn.training.initial import uniform_parameters
from xnn.workflows.prepare.splits import random_subset
from xnn_backends.cpu.threads import core_limit
from xnn_data import load_mnist

RATES, SEEDS, RUNS = np.geomspace(1e-4, 1e-2, 8).tolist(), 8, 5


@dataclass(frozen=True)
class Member:
    """One model of a sweep."""

    rate: float
    seed: int
    rows: np.ndarray


@dataclass(frozen=True)
class Race:
    workload: Workload
    data: dict[str, np.ndarray]
    members: list[Member]
    device: str

    @property
    def is_curve(self):
        return self.workload.source == "sevens"


def make_race(name, epochs, device):
    workload = WORKLOADS["tabular" if name == "networks" else "perceptron"]
    workload, data = replace(workload, epochs=epochs or workload.epochs), workload.load()
    count = len(data["x"])
    if name == "networks":
        members = [Member(r, seed, np.arange(count)) for seed, r in product(range(SEEDS), RATES)]
    else:
        runs = product(perceptron.SIZES, range(RUNS))
        members = [Member(CLASSIC_RATE, run, random_subset(count, n, 0, run)) for n, run in runs]
    return Race(workload, data, members, device)


def space_of(workload):
    """The workload's settings, without the extras that xnn adds by default."""
    shape = {"hidden": workload.sizes[1:-1], "batch_size": workload.batch}
    return shape | {"epochs": workload.epochs, "schedule": "constant", "weight_decay": 0}


def with_xnn(race, options):
    """The public functions. The search also trains its best settings anew, which is counted."""
    data, workload = race.data, race.workload
    if race.is_curve:
        parts = load_mnist("train"), load_mnist("test")
        recipe = replace(perceptron.RECIPE, epochs=workload.epochs)
        run = partial(perceptron.run_perceptron, *parts, recipe=recipe, device=race.device)
        yield "xnn", 1, lambda: run().accuracies.ravel()
        return
    search = partial(
        xnn.run_sweep,
        (data["x"], data["y"]),
        space_of(workload) | {"rate": RATES},
        seeds=SEEDS,
        validation=(data["test_x"], data["test_y"]),
        standardise=False,
        device=race.device,
    )
    yield "xnn", 1, lambda: [run["accuracy"] for run in search().results]


def with_jax(race, options):
    """`vmap` over `scan`, on groups of models of one size.

    Smaller groups stay in a core's cache, and a thread for each keeps all cores busy.
    """
    import jax

    from contestants import with_jax as peer

    workload, data = race.workload, race.data
    peer.configure(workload, race.device)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # or the threads share one queue
    x, y, test_x = map(jax.device_put, (data["x"], workload.targets(data["y"]), data["test_x"]))

    def outputs(rate, layers, orders, x, y, test_x):
        layers = peer.train(workload, rate, layers, x, y, orders)
        return peer.OUTPUTS[workload.kind](peer.logits(workload.kind, layers, test_x))

    mapped = jax.jit(jax.vmap(outputs, in_axes=(0, 0, 0, None, None, None)))

    def orders(member):
        if race.is_curve:
            return np.tile(member.rows.astype(np.int32), (workload.epochs, 1))
        return peer.draw_orders(workload, len(member.rows), workload.epochs, member.seed)

    def layers(member):
        (inputs, *hidden, last), random = workload.sizes, np.random.RandomState(member.seed)
        return uniform_parameters(Recipe(tuple(hidden)), inputs, last, np.float32, random).layers

    def score(group):
        each = [(np.float32(one.rate), layers(one), orders(one)) for one in group]
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *each)
        results = np.asarray(mapped(*stacked, x, y, test_x))
        return [workload.score(one, data["test_y"]) for one in results]

    def run(most):
        alike = [list(group) for _, group in groupby(race.members, lambda one: len(one.rows))]
        groups = [same[n : n + most] for same in alike for n in range(0, len(same), most)]
        with ThreadPoolExecutor(core_limit()) as pool:
            return np.concatenate(list(pool.map(score, groups[::-1])))

    for most in options.groups or ([5, 1] if race.is_curve else [64, 32, 8, 2, 1]):
        yield f"jax, {most} a vmap", 1, partial(run, most)


def score_with_sklearn(workload, data, member):
    from sklearn.linear_model import SGDClassifier
    from sklearn.neural_network import MLPClassifier

    from contestants import with_sklearn as peer

    if len(workload.sizes) == 2:
        steady = {"learning_rate": "constant", "eta0": member.rate, "shuffle": False}
        model = SGDClassifier(
            "log_loss", penalty=None, max_iter=workload.epochs, tol=None, **steady
        )
    else:
        own = {"learning_rate_init": member.rate, "random_state": member.seed}
        model = MLPClassifier(**peer.settings(workload, workload.epochs) | own)
    predict = peer.fitted(model, data["x"][member.rows], data["y"][member.rows])
    return workload.score(predict(data["test_x"]), data["test_y"])


def with_sklearn(race, options):
    """joblib's processes; or threads for the perceptron, whose learner releases the GIL."""
    from joblib import Parallel, delayed

    members = race.members if race.is_curve else race.members[: options.sklearn_models]
    tasks = [delayed(score_with_sklearn)(race.workload, race.data, one) for one in members[::-1]]
    for kind in ["threads", "processes"] if race.is_curve else ["processes"]:
        run = partial(Parallel(n_jobs=core_limit(), prefer=kind), tasks)
        yield f"sklearn, {core_limit()} {kind}", len(members) / len(race.members), run


def timed(function, rounds):
    """The first call's seconds, the median of the later calls', and the last result."""
    seconds = []
    for _ in range(1 + rounds):
        started = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - started)
    return seconds[0], statistics.median(seconds[1:]), result


def compare(race, options):
    contestants, times = {"xnn": with_xnn, "jax": with_jax, "sklearn": with_sklearn}, {}
    print(f"{len(race.members)} models of {race.workload.label}, {race.workload.epochs} epochs")
    for peer in options.peers.split(","):
        for name, share, run in contestants[peer](race, options):
            first, later, scores = timed(run, options.rounds)
            times[peer] = min(later / share, times.get(peer, np.inf))
            scaled = "" if share == 1 else f"  scaled from {share:.1%} of the models"
            print(
                f"  {name:22}{later / share:8.3f} s  first {first + later / share - later:.3f} s  "
                f"mean score {np.mean(scores):.4f}{scaled}",
                flush=True,
            )
    if "xnn" in times:
        ours = times.pop("xnn")
        for peer, seconds in times.items():
            print(f"xnn is {seconds / ours:.1f} times as fast as {peer} at its best")


def measure_dask(options):
    """Fit seconds = fixed + runs × each, on runs so small that only the overhead is left."""
    from distributed import LocalCluster

    data, runs = WORKLOADS["tabular"].load(), (8, 408)
    search = partial(
        xnn.run_sweep,
        (data["x"], data["y"]),
        {"hidden": (), "epochs": 1, "size": 32},
        validation=(data["test_x"][:32], data["test_y"][:32]),
    )

    def costs(scheduler):
        few, many = (
            timed(partial(search, seeds=n, scheduler=scheduler), options.rounds)[1] for n in runs
        )
        each = (many - few) / (runs[1] - runs[0])
        return np.array([few - runs[0] * each, each])

    cores, pages = core_limit(), {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    workers = {"n_workers": cores, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**workers, dashboard_address=None, scheduler_kwargs=pages) as cluster:
        cold = timed(partial(search, seeds=runs[0], scheduler=cluster.scheduler_address), 1)
        far = costs(cluster.scheduler_address)
    near = costs(None)
    fixed, each = far - near
    print(f"threads: {near[0]:.3f} s + {1000 * near[1]:.2f} ms a run")
    print(f"Dask:    {far[0]:.3f} s + {1000 * far[1]:.2f} ms a run")
    print(f"Dask adds {fixed:.3f} s and {1000 * each:.2f} ms a run")
    print(f"Workers that have yet to import xnn add {cold[0] - cold[1]:.2f} s more")
    show_break_even(cores, fixed, each)


def show_break_even(cores, fixed, each):
    """n runs of t seconds take n t / cores here, and fixed + n (t / more + each) on a cluster."""
    for seconds, more in product((0.01, 0.1, 1), (2 * cores, 8 * cores)):
        gain = seconds / cores - seconds / more - each
        verdict = "never" if gain <= 0 else f"from {max(int(fixed / gain), cores) + 1} runs"
        print(f"  runs of {seconds} s, {more} cores against {cores}: a cluster pays {verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["networks", "curve", "dask"])
    parser.add_argument("--peers", default="xnn,jax,sklearn")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, help="instead of the workload's own")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--groups", type=int, nargs="+", help="the models in one vmap")
    parser.add_argument("--sklearn-models", type=int, default=64, help="run so many, and scale")
    options = parser.parse_args()
    if options.job == "dask":
        measure_dask(options)
    else:
        compare(make_race(options.job, options.epochs, options.device), options)


if __name__ == "__main__":
    main()
