import csv
import json
from pathlib import Path

import pytest

import xnn
from xnn.cli import main
from xnn.workflows.run.runner import Runner


@pytest.fixture
def sweep(table, capsys, tmp_path, monkeypatch):
    """Runs the command on the table; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(options, *more):
        with pytest.raises(SystemExit) as stop:
            main(["sweep", str(table), "--epochs", "4", *options.split(), *map(str, more)])
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_command_gives_the_results_of_the_function_in_every_form(sweep, table):
    options = "--hidden 8 --hidden 8,4 --lr 0.001 --lr 0.03 --seeds 2 --out here --json"
    status, out, _ = sweep(options, "--test", table)
    printed, data = json.loads(out), xnn.load_dataset(table)
    space = {"hidden": [8, (8, 4)], "rate": [0.001, 0.03], "epochs": 4}
    expected = xnn.run_sweep(data, space, seeds=2)
    assert status == 0 and printed["device"] == expected.devices[0]
    assert printed["results"] == json.loads(json.dumps(expected.results))
    assert printed["test"]["accuracy"] == xnn.load(printed["model"]).score(data.x, data.y) > 0.8

    runs = list(csv.DictReader(Path("here/runs.csv").read_text().splitlines()))
    assert [float(run["accuracy"]) for run in runs] == [x["accuracy"] for x in expected.results]
    assert {run["hidden"] for run in runs} == {"8", "8x4"}
    figures = {path.stem for path in Path("here/figures").iterdir()}
    assert figures == {"ranking", "by-hidden", "by-rate"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "The mean balanced accuracy is"),
        ("--lr 0.0001:0.1 --batch-size 8:64 --samples 10 --folds 2", "2-fold cross-validation"),
        ("--solver sgd --lr 0.1 --lr 1e30 --sizes 20,100", "1 of 1 diverged"),
        ("--target a --ignore label --solver adam --solver lbfgs --hidden none", "mean R²"),
    ],
)
def test_other_kinds_of_sweep_are_written_up(sweep, options, words):
    status, out, _ = sweep(options)
    assert status == 0 and words in " ".join(out.split())
    assert words in next(Path("runs").glob("*/report.html")).read_text(encoding="utf-8")


def test_resume_finds_the_folder_of_an_interrupted_sweep(sweep, monkeypatch):
    run = Runner.fit

    def interrupt(self, trial, report, checkpoint):
        if not len(trial.split.held):
            raise KeyboardInterrupt
        return run(self, trial, report, checkpoint)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "fit", interrupt)
        status, _, errors = sweep("--seeds 3")
    assert status == 130 and "--resume" in errors
    [folder] = Path("runs").iterdir()
    sweep("--hidden 3")
    printed = json.loads(sweep("--seeds 4 --resume --json")[1])
    assert (printed["out"], printed["resumed"], len(printed["results"])) == (str(folder), 3, 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--lr 0.1,0.01", "repeat the option"),
        ("--lr 1:0.1 --samples 3", "a range must rise"),
        ("--activation swish", "activation must be one of"),
        ("--solver sgd --lr 1e30", "every run diverged"),
    ],
)
def test_a_mistake_gives_one_message(sweep, options, words):
    status, out, errors = sweep(options)
    assert (status, out) == (2, "") and words in errors
