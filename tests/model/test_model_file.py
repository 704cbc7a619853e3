"""Model files come back as they were saved, or are refused with the reason."""

import json
import pickle
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import xnn
from problems import raw_outputs, with_target_scale
from xnn.model.container import pack
from xnn.model.serialization import serialize
from xnn.preprocessing import standardiser
from xnn.training import Recipe, fit, save_checkpoint
from xnn_data import load_mnist

VERSION_1 = Path(__file__).with_name("version1.safetensors")
X = np.random.RandomState(0).randn(30, 4).astype(np.float32)
Y = np.arange(30) % 3
RECIPE = Recipe(hidden=(5, 3), activation=["tanh", "silu"], epochs=2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y.astype(np.uint8), {}),
        (Y > 0, {}),
        (Y * 0, {}),
        (Y / 2, {}),
        (Y + 2**62, {}),
        (np.array(["007", "é", '"'])[Y], {"preprocessing": [standardiser(X, impute=True)]}),
        (np.array(["a", "b", "c"], object)[Y], {"image_shape": (2, 2)}),
        (np.eye(3)[Y][:, :2], {}),
        (X * 1000, {"regression": True}),
    ],
)
def test_round_trip(path, y, options):
    model = replace(fit(RECIPE, X, y, **options)[0], metadata={"columns": ["a", None], "step": 1.5})
    model = with_target_scale(model, y) if options.get("regression") else model
    model.save(path)
    loaded, saved = xnn.load(path), path.read_bytes()
    assert_array_equal(raw_outputs(loaded, X), raw_outputs(model, X), strict=True)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=y.dtype != object)
    assert (loaded.inputs.image_shape, loaded.metadata) == (
        model.inputs.image_shape,
        model.metadata,
    )
    loaded.save(path)
    assert path.read_bytes() == saved


def test_a_version_1_file_still_loads():
    """The file is never remade: it stands for those that users have saved."""
    model, tensors = xnn.load(VERSION_1), safetensors.numpy.load_file(VERSION_1)
    x = np.array([[5.1, 3.5, 1.4, 0.2], [5.9, np.nan, 4.2, 1.3], [6.9, 3.1, 5.8, 2.2]])
    scaled = np.nan_to_num((x - tensors["preprocessing.0.0"]) / tensors["preprocessing.0.1"])
    hidden = np.tanh(scaled @ tensors["layers.0.weights"] + tensors["layers.0.biases"])
    wanted = softmax(hidden @ tensors["layers.1.weights"] + tensors["layers.1.biases"], axis=1)
    assert_allclose(model.predict_proba(x), wanted, atol=1e-6)
    assert model.predict(x).tolist() == ["setosa", "versicolor", "virginica"]


def test_a_version_1_ensemble_for_digits_still_answers_as_it_did():
    model = xnn.load(VERSION_1.with_name("version1-digits.safetensors"))
    x = load_mnist("test").x[:3]
    assert_allclose(model.predict_proba(x).max(axis=1), [0.95824, 0.90596, 0.92639], atol=1e-4)
    assert model.predict(1 - x).tolist() == [7, 2, 1]


def test_an_own_activation_must_be_supplied_and_be_the_same(path):
    def leaky(slope):  # named like a built-in one, which must not be taken for it
        return xnn.Activation(
            "relu",
            lambda xp, z: xp.maximum(z, slope * z),
            lambda xp, z, a: xp.where(z > 0, xp.ones_like(z), slope),
        )

    model, _ = fit(Recipe(activation=leaky(0.2), epochs=1), X, Y)
    model.save(path)
    with pytest.raises(xnn.XnnError, match=r"custom activation 'relu'.*activations=\["):
        xnn.load(path)
    with pytest.raises(xnn.XnnError, match="different activation"):
        xnn.load(path, activations=[leaky(0.3)])
    assert_array_equal(
        raw_outputs(xnn.load(path, activations=[leaky(0.2)]), X), raw_outputs(model, X)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an xnn model"),
        (pickle.dumps({"weights": list(range(9))}), "not an xnn model"),
        (VERSION_1.read_bytes()[:-9], "cut short"),
        (VERSION_1.read_bytes()[:-4] + b"\0\0\0\0", "checksum"),
        (VERSION_1.read_bytes().replace(b"setosa", b"SETOSA"), "checksum"),
        (safetensors.numpy.save({"w": np.ones(2)}), "another program"),
        (safetensors.numpy.save({}, {"xnn": json.dumps({"version": 5})}), "version 5.*update xnn"),
        (safetensors.numpy.save({}, {"xnn": "[]"}), "damaged"),
    ],
    ids=range(8),
)
def test_bad_files_are_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(xnn.XnnError, match=f"model.safetensors: .*{message}"):
        xnn.load(path)


def test_other_things_at_the_path_are_named(path):
    with pytest.raises(xnn.XnnError, match="no such file"):
        xnn.load(path)
    with pytest.raises(xnn.XnnError, match="is a folder"):
        xnn.load(path.parent)
    save_checkpoint(path, fit(RECIPE, X, Y)[1])
    with pytest.raises(xnn.XnnError, match="checkpoint, not a model"):
        xnn.load(path)


WEIGHTS, BIASES = (f"layers.1.{name}" for name in ("weights", "biases"))
EDGES = {
    "name": "edges",
    "options": {"width": 2, "directions": 10**9, "signed": True},
    "arrays": [],
}


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("members.0.network.activations.0", {"name": "later"}, "'later'.*update xnn"),
        ("members.0.later", 1, "'later'.*update xnn"),
        ("members.0.weight", 0, "damaged"),
        ("members.0.preprocessing.0", EDGES, "directions"),
        ("members", [], "damaged"),
        ("inputs.image_shape", 16, "damaged"),
        ("inputs.image_shape", [3, 3], "shape does not match"),
        ("inputs.width", 10**10, "damaged"),
        ("inputs.schema", {"columns": 7}, "damaged"),
        ("outputs.classes", ["a"], "classes do not match"),
        (BIASES, np.zeros(1, np.float32), "do not match"),
        (WEIGHTS, np.zeros((2, 3), np.float32), "damaged"),
        (BIASES, np.zeros(3), "float32"),
        (BIASES, np.zeros(3, np.int8), "float32"),
        (BIASES, np.full(3, np.nan, np.float32), "not finite"),
    ],
)
def test_parts_that_do_not_fit_are_refused_despite_a_good_checksum(path, place, value, message):
    description, tensors = serialize(xnn.load(VERSION_1))
    if isinstance(value, np.ndarray):
        tensors[f"members.0.parameters.{place}"] = value
    else:
        *steps, last = (int(key) if key.isdigit() else key for key in place.split("."))
        reduce(getitem, steps, description)[last] = value
    path.write_bytes(pack("model", description, tensors))
    with pytest.raises(xnn.XnnError, match=message):
        xnn.load(path)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(place=st.integers(0, VERSION_1.stat().st_size - 1), bit=st.integers(0, 7))
def test_no_flipped_bit_changes_a_model_unnoticed(tmp_path_factory, place, bit):
    content = bytearray(VERSION_1.read_bytes())
    content[place] ^= 1 << bit
    path = tmp_path_factory.getbasetemp() / "flipped"
    path.write_bytes(content)
    try:
        model = xnn.load(path)
    except xnn.XnnError:
        return
    assert_array_equal(raw_outputs(model, X), raw_outputs(xnn.load(VERSION_1), X))


def test_a_model_that_cannot_be_saved_leaves_the_earlier_file(path):
    path.write_bytes(b"earlier")
    with pytest.raises(xnn.XnnError, match="JSON cannot hold"):
        replace(xnn.load(VERSION_1), metadata={"set": {1}}).save(path)
    assert path.read_bytes() == b"earlier"


def test_a_loaded_model_keeps_no_hold_on_its_file(path):
    """Windows would neither replace nor delete a file that is still mapped."""
    path.write_bytes(VERSION_1.read_bytes())
    model = xnn.load(path)
    model.save(path)
    again, saved = xnn.load(path), path.read_bytes()
    path.write_bytes(bytes(len(saved)))
    path.unlink()
    assert model.to_bytes() == again.to_bytes() == saved
