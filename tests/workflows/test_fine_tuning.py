"""`--from`: a saved model learns from further examples."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import xnn
from xnn.cli import main
from xnn.exercises.digits import run_digits
from xnn_data import load_mnist

TESTS = Path(__file__).parents[1]
RANDOM = np.random.default_rng(0)


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def test_other_peoples_digits_are_learnt_without_ruining_mnist():
    mnist, small = load_mnist("test").take(slice(2000)), load_digits()
    before = run_digits(load_mnist("train").take(slice(5000)), mnist, sizes=[5000]).model
    frames = before.frames(small.images[900:] / 16)
    after = xnn.train(frames[:200], small.target[900:1100], from_=before)
    errors = [1 - model.score(frames[200:], small.target[1100:]) for model in (before, after)]
    assert errors[1] < 0.7 * errors[0]
    assert after.score(mnist) > before.score(mnist) - 0.01


def homes(rows, extra):
    table = pd.DataFrame(
        {"area": RANDOM.uniform(30, 200, rows), "town": RANDOM.choice(["Ash", "Elm"], rows)}
    )
    return table.assign(
        price=3 * table.area + extra * (table.town == "Elm") + RANDOM.normal(0, 5, rows)
    )


def test_an_ensemble_keeps_its_inputs_and_outputs_and_follows_the_new_data(tmp_path):
    before = xnn.train(homes(500, 0), target="price", recipe="fast", out=tmp_path / "old")
    path, new = tmp_path / "old/model.safetensors", homes(300, 100)
    new.iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    assert status("train", tmp_path / "new.csv", "--from", path, "--out", tmp_path / "new") == 0
    after, later = xnn.load(tmp_path / "new/model.safetensors"), homes(300, 100)
    assert before.score(later) < 0.85 and after.score(later) > 0.98
    assert (after.inputs.schema, after.outputs.scale.mean) == (
        before.inputs.schema,
        before.outputs.scale.mean,
    )
    assert [m.weight for m in after.members] == [m.weight for m in before.members]
    assert status("train", tmp_path / "new.csv", "--from", path, "--out", tmp_path / "old") == 2
    assert path.read_bytes() == before.to_bytes()


def test_the_first_releases_models_train_on(tmp_path):
    folder = shutil.copytree(TESTS / "released/0.1.0", tmp_path / "released")
    table = pd.read_csv(folder / "table.csv").assign(label="keep")
    before = xnn.load(folder / "table.safetensors")
    after = xnn.train(table, from_=folder / "table.safetensors", rate=0.02)
    assert after.classes.tolist() == ["cull", "keep"] and after.score(table) > 0.95 > before.score(
        table
    )
    digits = load_mnist("test").take(slice(100))
    after = xnn.train(digits, from_=TESTS / "model/version1-digits.safetensors")
    assert len(after.members) > 1 and after.predict(1 - digits.x[:3]).tolist() == [7, 2, 1]


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("burn", {}, "row 0: the label 'burn' is new"),
        ("keep", {"hidden": 3}, "--hidden cannot be given with --from"),
        ("keep", {"regression": True}, "keeps its task"),
    ],
)
def test_what_the_model_fixes_cannot_change(label, options, message):
    folder = TESTS / "released/0.1.0"
    table = pd.read_csv(folder / "table.csv").assign(label=label)
    with pytest.raises(xnn.XnnError, match=message):
        xnn.train(table, from_=folder / "table.safetensors", **options)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "poisson"])
def test_a_model_keeps_its_loss_which_also_chooses_its_epochs(tmp_path, loss):
    table = homes(200, 0)
    before = xnn.train(table, target="price", loss=loss, hidden=4, epochs=2, refit=False)
    before.save(tmp_path / "model")
    after = xnn.train(homes(200, 0), from_=tmp_path / "model", epochs=2)
    assert (before.summary["metric"], after.summary["metric"]) == ("loss", "loss")
    assert after.summary["recipe"]["loss"] == after.outputs.head.name == loss


def test_a_file_names_a_users_own_loss_which_must_be_given_again(tmp_path):
    own = xnn.Loss("quartic", lambda xp, a, y: (a - y) ** 4, lambda xp, a, y: 4 * (a - y) ** 3)
    table, quick = homes(100, 0), {"target": "price", "epochs": 2}
    model = xnn.train(table, loss=own, hidden=4, refit=False, **quick)
    assert xnn.train(table, from_=model, **quick).summary["recipe"]["loss"] == {"name": "quartic"}
    model.save(tmp_path / "model")
    with pytest.raises(xnn.XnnError, match="trained with the loss 'quartic'"):
        xnn.train(table, from_=tmp_path / "model", **quick)


def test_the_floor_of_zero_goes_when_new_targets_are_negative():
    before, lower = xnn.train(homes(300, 0), target="price", recipe="fast"), homes(300, -500)
    assert xnn.train(lower, from_=before, rate=0.02).predict(lower).min() < -100
