"""Inputs on a GPU stay there. A stand-in plays CuPy: it refuses to mix with host arrays."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import xnn
from xnn_backends import Plain
from xnn_backends.cuda import cards

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = load_iris(return_X_y=True)
FETCHED = []  # the shape of every array that went to the host


def unwrap(value):
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    assert not isinstance(value, np.ndarray), "a host array met one on the device"
    return value.values if isinstance(value, OnDevice) else value


def wrap(value):
    if callable(value):
        return lambda *arguments, **options: wrap(value(*unwrap(arguments), **options))
    return OnDevice(value) if isinstance(value, np.ndarray | np.generic) else value


class Card(str):
    """CuPy's number for a device, under the only name that NumPy accepts."""

    id = 1


class OnDevice(NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = np.asarray(values)

    device = Card("cpu")

    def get(self):
        FETCHED.append(self.shape)
        return self.values.copy()

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a host array")

    def __array_ufunc__(self, function, method, *arguments, **options):
        return wrap(function)(*arguments, **options)

    def __array_function__(self, function, types, arguments, options):
        return wrap(function)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return wrap(getattr(self.values, name))

    def __getitem__(self, index):
        return wrap(self.values[index if isinstance(index, np.ndarray) else unwrap(index)])

    def __bool__(self):
        return bool(self.values)

    def __len__(self):
        return len(self.values)


class Device(Plain):
    def __init__(self):
        def asarray(array, device=None, copy=None):
            return OnDevice(np.array(getattr(array, "values", array), copy=copy))

        makers = {"asarray": asarray, "arange": wrap(np.arange)}
        super().__init__(SimpleNamespace(**{**vars(np), **makers}), name="cuda:0")

    def get(self, array):
        return array.get()


@pytest.fixture(autouse=True)
def cupy(monkeypatch):
    cupy = SimpleNamespace(
        ndarray=OnDevice,
        from_dlpack=lambda array: OnDevice(array.__dlpack__()),
        asarray=lambda array: OnDevice(array.__cuda_array_interface__),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr("xnn.arrays.import_cupy", lambda: (cupy, None))
    monkeypatch.setattr(cards, "opened", lambda index: {1: Device()}[index])


@pytest.mark.parametrize(
    "parameters", [{}, {"solver": "lbfgs"}, {"early_stopping": True}, {"dropout": 0.1}]
)
@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (xnn.MLPClassifier, Y),
        (xnn.MLPClassifier, Y == 1),
        (xnn.MLPClassifier, np.eye(3, dtype=int)[Y]),
        (xnn.MLPRegressor, Y),
    ],
)
def test_inputs_and_results_stay_on_the_device(kind, y, parameters):
    parameters = {"hidden_layer_sizes": 6, "max_iter": 3, "random_state": 0, **parameters}
    on_host = kind(device=Plain(), **parameters).fit(X, y)
    FETCHED.clear()
    model = kind(device=Device(), **parameters).fit(OnDevice(X), OnDevice(y))
    assert not [shape for shape in FETCHED if shape[1:] == X.shape[1:]]

    FETCHED.clear()
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(model, method):
            result = getattr(model, method)(OnDevice(X))
            assert_allclose(result.values, getattr(on_host, method)(X))
    assert FETCHED == []
    assert type(model.predict(X)) is np.ndarray
    assert model.score(OnDevice(X), OnDevice(y)) == pytest.approx(on_host.score(X, y))


class Tensor:
    """As PyTorch's: it is lent through DLPack, but only once it is detached."""

    def __init__(self, values, detached=False):
        self.values, self.detached = values, detached
        self.shape, self.ndim = values.shape, values.ndim

    def detach(self):
        return Tensor(self.values, detached=True)

    def __dlpack_device__(self):
        return 2, 1

    def __dlpack__(self):
        assert self.detached
        return self.values


def as_numba(values):
    return SimpleNamespace(__cuda_array_interface__=values, shape=values.shape, ndim=values.ndim)


@pytest.mark.parametrize("kind", [OnDevice, Tensor, as_numba])
def test_auto_goes_to_the_card_that_holds_any_librarys_array(kind):
    on_host = xnn.MLPClassifier(max_iter=3, random_state=0).fit(X, Y)
    FETCHED.clear()
    model = xnn.MLPClassifier(max_iter=3, random_state=0).fit(kind(X), kind(Y))
    for predictor in (model, model.model_):
        assert_allclose(predictor.predict_proba(kind(X)).values, on_host.predict_proba(X))
    assert X.shape not in FETCHED


@pytest.mark.parametrize("kind", [OnDevice, Tensor])
def test_the_cpu_takes_arrays_from_a_gpu(kind):
    options = {"device": "cpu", "max_iter": 3, "random_state": 0, "early_stopping": True}
    model = xnn.MLPClassifier(**options).fit(kind(X), kind(Y))
    expected = xnn.MLPClassifier(**options).fit(X, Y)
    assert_allclose(model.predict_proba(kind(X)), expected.predict_proba(X))
    assert model.predict(kind(X)).tolist() == expected.predict(X).tolist()


def test_text_labels_come_back_on_the_host():
    words = np.array(["a", "b", "c"])[Y]
    model = xnn.MLPClassifier(device=Device(), max_iter=2).fit(OnDevice(X), words)
    assert model.predict(OnDevice(X)).tolist() == model.predict(X).tolist()


def test_faulty_inputs_are_refused():
    model = xnn.MLPClassifier(device=Device(), max_iter=2).fit(OnDevice(X), Y)
    broken = X.copy()
    broken[3, 1] = np.nan
    with pytest.raises(ValueError, match="example 3 contains NaN"):
        model.predict(OnDevice(broken))
    with pytest.raises(ValueError, match="training data contains NaN"):
        model.fit(OnDevice(broken), Y)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(OnDevice(X[:, :3]))
