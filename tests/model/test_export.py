"""onnxruntime gives the answers that xnn gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xnn
from problems import with_target_scale
from xnn.export import export_onnx
from xnn.maths.activations import ACTIVATIONS
from xnn.preprocessing import standardiser
from xnn.training import Recipe, fit

pytest.importorskip("ndonnx")
onnxruntime = pytest.importorskip("onnxruntime")

X = np.random.RandomState(0).randn(30, 4)
Y = np.arange(30) % 3
SOFTSIGN = xnn.Activation(
    "softsign", lambda xp, z: z / (1 + xp.abs(z)), lambda xp, z, a: (1 - xp.abs(a)) ** 2
)


def assert_same_answers(model, x, folder):
    export_onnx(model, folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    tolerance = 1e-5 if x.dtype == np.float32 else 1e-10
    for rows in (x, x[:1]):
        if session.get_outputs()[0].name == "values":
            (got,), wanted = (
                session.run(None, {"x": rows}),
                np.reshape(model.predict(rows), (len(rows), -1)).astype(x.dtype),
            )
        else:
            label, got = session.run(["label", "probabilities"], {"x": rows})
            assert label.tolist() == model.predict(rows).tolist()
            wanted = model.predict_proba(rows)
        assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    ("y", "loss", "options"),
    [
        (np.array(["ant", "bee", "çat"], object)[Y], None, {}),
        (Y + 5, "squared_error", {}),
        (Y > 0, None, {}),
        (np.eye(3)[Y], None, {}),
        (X * 9, None, {"regression": True}),
        (Y, "poisson", {"regression": True}),
    ],
)
def test_every_kind_of_model(tmp_path, y, loss, options):
    x = np.where(X > 1.5, np.nan, X * 7 + 3).astype(np.float32)
    recipe = Recipe(hidden=(6,), epochs=2, loss=loss, dropout=0.3)
    model, _ = fit(recipe, x, y, preprocessing=[standardiser(x)], **options)
    model = with_target_scale(model, y) if options and not loss else model
    assert_same_answers(model, x, tmp_path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_activation_from_an_estimator(tmp_path, dtype):
    x = X.astype(dtype)
    each = [*sorted(set(ACTIVATIONS) - {"softmax"}), SOFTSIGN]
    estimator = xnn.MLPClassifier([6] * len(each), each, max_iter=1, random_state=0).fit(x, Y)
    assert_same_answers(estimator, x, tmp_path)
