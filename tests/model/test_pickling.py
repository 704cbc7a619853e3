"""A pickled model holds its file's content, and all that the file leaves out."""

import copy
import pickle
import pickletools
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xnn
from xnn.maths.activations import relu, relu_derivative
from xnn.model import from_plain
from xnn.preprocessing import Stage
from xnn.training import Recipe, fit
from xnn_backends import get_backend

pytestmark = pytest.mark.filterwarnings("ignore::xnn.DataWarning")
RELEASED = Path(__file__).parents[1] / "released"
X, Y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
RECIPE = Recipe(hidden=(4,), epochs=2)


@dataclass(frozen=True)
class Doubled:
    def __call__(self, xp, arrays, x):
        return 2 * x


def again(model):
    return pickle.loads(pickle.dumps(model))


def modules_named(model):
    words = (word for _, word, _ in pickletools.genops(pickle.dumps(model)))
    return {word for word in words if isinstance(word, str) and word.startswith("xnn")}


@pytest.mark.parametrize(
    "name", ["format-3/claims", "format-3/text", "format-2/digits", "format-2/colour"]
)
def test_specialists_text_and_pictures_name_only_the_public_function(name):
    model = xnn.load(RELEASED / f"{name}.safetensors")
    assert modules_named(model) == {"xnn.model"}
    assert again(model).to_bytes() == model.to_bytes()


def test_a_trained_model_keeps_its_summary_and_page_and_names_no_class_of_its_notes():
    model = xnn.train(RELEASED / "0.1.0/shops.csv", target="price", recipe="fast", epochs=2)
    assert model.summary["notes"] and modules_named(model) == {"xnn.model"}
    for other in (again(model), copy.copy(model), copy.deepcopy(model)):
        assert (other.summary, other.html) == (model.summary, model.html)
        assert other.to_bytes() == model.to_bytes()


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["no", "yes"], "U9"),
        np.array([b"no", b"yes"]),
        np.array(["no", "yes"], object),
        np.array(["2020", "2021"], "datetime64[Y]"),
        np.array([3, 4], np.uint8),
    ],
)
def test_classes_keep_their_type(classes):
    model = fit(RECIPE, X, classes[Y])[0]
    assert_array_equal(again(model).predict(X), model.predict(X), strict=True)


def test_a_users_own_code_and_metadata_are_kept():
    own = xnn.Activation("mine", relu, relu_derivative)
    loss = xnn.Loss("gap", lambda xp, a, y: (a - y) ** 2 / 2, lambda xp, a, y: a - y)
    recipe = replace(RECIPE, activation=own, loss=loss)
    model = fit(recipe, X, Y, preprocessing=[Stage(Doubled(), ())])[0]
    model = replace(model, metadata={"not JSON": {1, 2}})
    other = again(model)
    assert_array_equal(other.predict_proba(X), model.predict_proba(X), strict=True)
    assert (other.metadata, other.outputs.head.name) == (model.metadata, "gap")
    assert other.inputs.precision == "float64"


@pytest.mark.parametrize("name", ["cpu", "auto"])
def test_a_device_is_kept_by_its_name(name):
    assert again(fit(RECIPE, X, Y, device=get_backend(name))[0]).device == name


def test_only_a_deep_copy_has_its_own_weights():
    model = fit(RECIPE, X, Y)[0]
    shallow, deep = (how(model).members[0].layers[0].weights for how in (copy.copy, copy.deepcopy))
    assert shallow is model.members[0].layers[0].weights and not np.shares_memory(shallow, deep)


def test_joblib_maps_the_weights_from_its_file(tmp_path):
    model = fit(RECIPE, X, Y)[0]
    joblib.dump(model, tmp_path / "model.joblib")
    mapped = joblib.load(tmp_path / "model.joblib", mmap_mode="r")
    assert_array_equal(mapped.predict_proba(X), model.predict_proba(X))


def test_a_pickle_from_a_later_release_is_refused():
    with pytest.raises(xnn.XnnError, match="later xnn"):
        from_plain(fit(RECIPE, X, Y)[0].to_plain() | {"version": 99})
