"""A score is of rows that nothing in the scored members has learnt from."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import xnn
from xnn.workflows.plan.new_model import make_plan
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.prepare.splits import held_out
from xnn.workflows.run.runner import Runner
from xnn.workflows.run.store import Store
from xnn_backends import get_backend

QUICK = {"recipe": "fast"}


def shops(random, rows, count):
    names = [f"s{n}x" for n in random.integers(count, size=rows)]
    return pd.DataFrame({"colour": names, "x": random.normal(size=rows)})


def first_fold(table, y, folds):
    """The model of each member that is scored on the first fold, and its logits there."""
    options, cpu = {"folds": folds, "epochs": 5, **QUICK}, get_backend("cpu")
    rows, plan = make_plan(read_rows((table, y), options), options, cpu)
    trials = [trial for trial in plan.trials if np.array_equal(trial.split.held, folds[0][1])]
    fits = Runner.of(rows, cpu, Store("train", None)).run(trials)
    return [(fit.model(plan.problem.inputs).to_bytes(), fit.held_logits.tobytes()) for fit in fits]


@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999), classes=st.sampled_from([0, 2, 3]))
def test_the_targets_of_held_out_rows_change_nothing_in_the_members_scored_on_them(seed, classes):
    random = np.random.default_rng(seed)
    table = shops(random, 1500, 130).assign(price=random.integers(40, size=1500))
    signal = table.x + random.normal(size=40)[table.price] + table.colour.str.len()
    y = pd.qcut(signal, classes, labels=False).to_numpy() if classes else signal.to_numpy()
    folds = list(KFold(3, shuffle=True, random_state=seed).split(y))
    changed, held = y.copy(), folds[0][1]
    changed[held] = random.integers(classes, size=len(held)) if classes else -50 * y[held]
    members = first_fold(table, y, folds)
    assert len(members) == 2 and members == first_fold(table, changed, folds)


@pytest.mark.parametrize("count", [2, 30, 105, 400, 2000])
def test_a_coin_toss_scores_at_chance_however_many_categories(count):
    random, rows = np.random.default_rng(count), max(1000, 6 * count)
    table = shops(random, rows, count).assign(size=shops(random, rows, count).colour)
    model = xnn.train(table, random.choice(["yes", "no"], rows), **QUICK)
    assert abs(model.summary["accuracy"] - 0.5) < 2 / np.sqrt(rows)
    assert 0.685 < model.summary["log_loss"] < 0.705
    assert model.predict_proba(table.sample(frac=1, random_state=0)).std() < 0.1


@pytest.mark.parametrize(
    "folds", [ShuffleSplit(3, test_size=0.4, random_state=0), TimeSeriesSplit(3), KFold(2)]
)
def test_folds_may_be_a_splitter_or_its_pairs(folds):
    x = np.random.default_rng(0).normal(size=(200, 2))
    y, pairs = x @ [1, 2], list(folds.split(x))
    by_splitter, by_pairs = (xnn.train(x, y, folds=one, **QUICK) for one in (folds, pairs))
    assert by_splitter.to_bytes() == by_pairs.to_bytes()
    assert by_pairs.summary["folds"] == len(pairs) and by_pairs.summary["r2"] > 0.95
    swept = xnn.run_sweep((x, y), {"epochs": 2}, folds=folds)
    assert_array_equal([split.held for split in swept.splits], [held for _, held in pairs])


def test_rows_that_no_fold_trains_on_are_learnt_in_the_end():
    x = np.linspace(0, 1, 400)[:, None]
    y = np.where(x[:, 0] > 0.8, 10.0, 0) + 3 * x[:, 0]
    model = xnn.train(x, y, folds=TimeSeriesSplit(3), hidden=32)
    assert model.summary["r2"] < 0.7 < model.score(x, y)


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ([([0, 1, 2], [2, 3])], "both trains on row 2 and holds it out"),
        ([([0, 1], [99])], "out of bounds"),
        ([([0, 1], [])], "needs some rows"),
        ([], "no .* pair"),
        ("three", "folds takes a number"),
        (GroupKFold(2), "groups"),
        (1, "between 2 and"),
    ],
)
def test_folds_that_cannot_serve_are_refused(folds, message):
    with pytest.raises(xnn.XnnError, match=message):
        xnn.train(np.arange(20.0)[:, None], np.arange(20) / 3, folds=folds)


def waves(random, rows):
    x = random.normal(size=(rows, 20))
    return x, np.sin(2 * x[:, 0]) * x[:, 1] + x[:, 2] + 0.5 * random.normal(size=rows)


def test_fine_tuning_is_scored_only_on_rows_that_the_model_has_not_learnt(tmp_path):
    random = np.random.default_rng(0)
    old, more, (x, y) = (waves(random, rows) for rows in (800, 800, 3000))
    xnn.train(*old, **QUICK).save(path := tmp_path / "first.safetensors")
    again = xnn.train(*old, from_=path)
    assert again.summary["r2"] is None and "validation" not in again.summary["scores"]
    mixed = xnn.train(*map(np.concatenate, zip(old, more, strict=True)), from_=path)
    assert mixed.summary["r2"] == pytest.approx(mixed.score(x, y), abs=0.1)
    for model in (again, mixed):
        low, high = model.predict_interval(x)
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.06)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=80), st.floats(0, 0.9))
def test_holding_out_divides_every_class_and_empties_none(labels, fraction):
    kept = np.array(labels)[~held_out(np.array(labels), fraction, seed=0)]
    for label in set(labels):
        count = np.sum(kept == label)
        assert count >= 1
        assert abs(count - (1 - fraction) * labels.count(label)) <= 1 + 1e-9
