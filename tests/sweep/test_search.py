from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import r2_score

import xnn
from xnn.settings import RecipeOptions, pick
from xnn.workflows.plan.space import settings_in
from xnn.workflows.plan.sweep import Search, plan_search
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.run.runner import Runner

SMALL = {"hidden": (8,), "epochs": 5, "rate": 0.03}


def test_a_grid_is_every_combination_once():
    space = {"hidden": [4, (4,), [4, 2], ()], "rate": np.array([0.1, 0.01]), "epochs": 3}
    assert settings_in(space, None, 0) == [
        {"hidden": hidden, "rate": rate, "epochs": 3}
        for hidden, rate in product([(4,), (4, 2), ()], [0.1, 0.01])
    ]
    layers = {"hidden": (4, 2), "activation": ("relu", "tanh")}
    assert settings_in(layers, 9, 0) == [{"hidden": (4, 2), "activation": ["relu", "tanh"]}]


def test_ranges_are_drawn_evenly_in_the_logarithm_unless_they_start_at_zero():
    space = {"rate": xnn.Range(1e-5, 0.1), "dropout": xnn.Range(0, 0.5), "epochs": xnn.Range(2, 9)}
    drawn = settings_in(space, 1000, 1)
    rates, dropouts, epochs = ([one[name] for one in drawn] for name in space)
    quartiles = [0, 0.25, 0.5, 0.75, 1]
    assert np.quantile(np.log10(rates), quartiles) == pytest.approx([-5, -4, -3, -2, -1], abs=0.2)
    assert np.quantile(dropouts, quartiles) == pytest.approx(np.array(quartiles) / 2, abs=0.03)
    assert set(epochs) == set(range(2, 10))
    assert drawn[:10] == settings_in(space, 10, 1) != settings_in(space, 10, 2)
    assert len(settings_in({"epochs": xnn.Range(1, 3)}, 50, 0)) == 3


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=8, max_size=60), st.integers(2, 8), st.integers(0, 99))
def test_folds_share_out_every_class_evenly(labels, folds, seed):
    y = np.array([0, 1, *labels])
    options = {"folds": folds, "seed": seed, "regression": False}
    search = Search.of((np.arange(len(y))[:, None], y), {}, options)
    _, plan = plan_search(read_rows(search.source, options), search, None)
    splits = plan.scenarios[0].splits
    for label in set(y):
        assert np.ptp([np.sum(y[split.held] == label) for split in splits]) <= 1
    times_trained_on = np.bincount(np.concatenate([split.train for split in splits]))
    assert times_trained_on.tolist() == [folds - 1] * len(y)


def test_cross_validation_equals_a_literal_loop(examples):
    x, y = examples
    space = SMALL | {"rate": [1e-5, 0.03]}
    result = xnn.run_sweep(examples, space, folds=3, seeds=2, seed=7, metric="accuracy")
    for candidate in result.candidates:
        scores = []
        for (fold, seed), run in zip(product(range(3), (7, 8)), candidate.runs, strict=True):
            held = np.isin(np.arange(len(y)), result.splits[fold].held)
            settings = pick(vars(run.trial.recipe), RecipeOptions)
            model = xnn.train((x[~held], y[~held]), seed=seed, validation_fraction=0, **settings)
            scores.append(np.mean(model.predict(x[held]) == y[held]))
        assert candidate.scores == scores
        assert (candidate.mean, candidate.spread) == (np.mean(scores), np.std(scores, ddof=1))
    assert result.params["rate"] == 0.03
    assert result.model.score(x, y) > 0.85


def test_a_regression_is_scaled_by_its_training_rows_alone(examples):
    x, y = examples[0], 1000 * examples[0][:, 0].astype(float)
    result = xnn.run_sweep((x, y), SMALL | {"epochs": 20})
    held, [run] = np.isin(np.arange(len(y)), result.splits[0].held), result.candidates[0].runs
    settings = pick(vars(run.trial.recipe), RecipeOptions)
    predicted = xnn.train((x[~held], y[~held]), validation_fraction=0, **settings).predict(x[held])
    assert run.scores["r2"] == pytest.approx(r2_score(y[held], predicted), abs=1e-5)
    assert held.sum() == 48 and result.results[0]["r2"] > 0.9


def test_the_winner_is_not_the_one_that_always_names_the_commonest_class():
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.05
    x = random.normal(size=(2000, 2)) + y[:, None] * [1.5, 0]
    space = {"hidden": (8,), "epochs": 30, "rate": [1e-9, 0.03], "initial_range": [0, 0.5]}
    ranked = {
        metric: xnn.run_sweep((x, y), space, folds=2, class_weight="balanced", metric=metric)
        for metric in (None, "accuracy")
    }
    assert ranked[None].params["rate"] == 0.03 and ranked[None].model.predict(x).any()
    assert ranked["accuracy"].ranking[0]["mean"] > 0.9 > ranked[None].ranking[0]["mean"]


def test_with_a_validation_set_the_model_is_the_best_run(examples):
    x, y = examples
    space, validation = SMALL | {"size": [6, 100]}, (x[150:], y[150:])
    result = xnn.run_sweep(
        (x[:150], y[:150]), space, seeds=3, validation=validation, metric="accuracy"
    )
    assert [one["params"]["size"] for one in result.ranking] == [100, 6]
    assert result.model.score(*validation) == max(result.candidates[0].scores)


def test_a_run_does_not_depend_on_its_company(examples):
    space = SMALL | {"dropout": 0.1, "size": 90}
    alone = xnn.run_sweep(examples, space, seeds=2).results
    crowd = xnn.run_sweep(examples, space | {"size": [30, 90], "rate": [1, 0.03]}, seeds=3).results
    assert all(run in crowd for run in alone)


def test_runs_that_diverge_are_marked_and_ranked_last(examples):
    result = xnn.run_sweep(examples, SMALL | {"solver": "sgd", "rate": [1e30, 0.05]}, seeds=2)
    marks = [(run["diverged"], run["accuracy"] is None) for run in result.results]
    assert marks == [(False, False)] * 2 + [(True, True)] * 2
    assert result.params["rate"] == 0.05 and result.ranking[1]["mean"] is None
    assert xnn.run_sweep(examples, SMALL | {"solver": "sgd", "rate": 1e30}).model is None


def test_an_interrupted_sweep_resumes_even_from_a_torn_journal(examples, tmp_path, monkeypatch):
    whole, run, seeds = xnn.run_sweep(examples, SMALL, seeds=6), Runner.fit, []

    def interrupt(self, trial, report, checkpoint):
        if trial.seed == 4:
            raise KeyboardInterrupt
        return run(self, trial, report, checkpoint)

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(Runner, "fit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        xnn.run_sweep(examples, SMALL, seeds=6, out=tmp_path)
    journal = tmp_path / "runs.jsonl"
    journal.write_bytes(journal.read_bytes()[:-9])

    monkeypatch.setattr(
        Runner, "fit", lambda *given, **more: seeds.append(given[1].seed) or run(*given, **more)
    )
    resumed = xnn.run_sweep(examples, SMALL, seeds=6, out=tmp_path)
    assert (resumed.resumed, seeds[:-1]) == (3, [3, 4, 5])
    assert resumed.results == whole.results
    assert xnn.run_sweep(examples, SMALL, seeds=7, out=tmp_path).resumed == 6


def test_runs_on_other_data_or_settings_are_not_reused(examples, tmp_path):
    x, y = examples
    xnn.run_sweep(examples, SMALL, out=tmp_path)
    for data, space, options in [
        ((x + 1, y), SMALL, {}),
        ((x, y[::-1]), SMALL, {}),
        (examples, SMALL | {"alpha": 0.1}, {}),
        (examples, SMALL | {"size": 50}, {}),
        (examples, SMALL, {"validation_fraction": 0.3}),
        (examples, SMALL, {"folds": 2}),
        (examples, SMALL, {"standardise": False}),
        (examples, SMALL, {"class_weight": "balanced"}),
    ]:
        assert xnn.run_sweep(data, space, out=tmp_path, **options).resumed == 0


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"lr": 0.1}, {}, "not a setting"),
        ({"rate": []}, {}, "no values"),
        ({"rate": [0.1, -1]}, {}, "rate must be at least 0"),
        ({"rate": "fast"}, {}, "rate takes numbers"),
        ({"loss": ["log_loss", "hinge"]}, {}, "loss must be one of"),
        ({"epochs": 2.5}, {}, "whole numbers"),
        ({"rate": xnn.Range(0.1, 1)}, {}, "--samples"),
        ({"size": 193}, {}, "the 192 training examples"),
        (dict.fromkeys(["epochs", "batch_size", "size"], range(1, 2000)), {}, "100,000 runs"),
        ({}, {"seeds": 10**12}, "100,000 runs"),
        ({}, {"seeds": 0}, "seeds must"),
        ({}, {"folds": 241}, "between 2 and 240"),
        ({}, {"folds": 2, "validation_fraction": 0.1}, "not both"),
        ({}, {"validation_fraction": 0}, "too few"),
        ({}, {"validation": (np.ones((2, 4)), [0, 1])}, "rows of 4 numbers"),
        ({}, {"validation": (np.full((1, 5), np.inf), ["oak"])}, "0 .*infinite"),
    ],
)
def test_mistakes_show_before_any_training(examples, space, options, message):
    with pytest.raises(ValueError, match=message):
        xnn.run_sweep(examples, space, **options)
