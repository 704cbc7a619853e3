from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def pictures(digits, tmp_path):
    """One folder a class of dark digits on white, each of another size."""
    for number, (image, label) in enumerate(zip(*(part[:20] for part in digits), strict=True)):
        (tmp_path / f"pictures/{label}").mkdir(parents=True, exist_ok=True)
        size = (30 + 3 * number,) * 2
        Image.fromarray(255 - image).resize(size).save(tmp_path / f"pictures/{label}/{number}.png")
    return tmp_path / "pictures"


@pytest.mark.parametrize("command", [["digits", "--data"], ["train", "--features", "digit"]])
def test_a_model_of_digits_takes_any_picture(xnn, digits_file, pictures, command):
    model = xnn.json(*command, digits_file)["model"]
    assert xnn.json("evaluate", model, "--data", pictures)["results"][0]["accuracy"] >= 0.95
    Image.new("RGBA", (90, 60)).save("empty.png")
    first = next(pictures.rglob("*.png"))
    said = xnn.json("predict", model, first, "empty.png", "--show", "seen.png")["predictions"]
    assert [one["predicted"] for one in said] == [int(first.parent.name), "blank"]
    sheet = np.asarray(Image.open("seen.png").convert("L"))
    assert (sheet[8:120, 8:120].max(), sheet[8:120, 128:240].max()) == (255, 0)


def test_pictures_of_any_sizes_train_with_frame(xnn, pictures):
    results = xnn.json("train", pictures, "--frame", "--features", "digit", "--distort", 1)
    assert results["scores"]["training"] == 1


def test_a_sweep_compares_features(xnn, digits_file):
    options = "--features", "pixels", "--features", "digit", "--epochs", 10, "--sizes", 100
    results = xnn.json("sweep", digits_file, *options)
    assert results["ranking"][0]["params"]["features"] == "digit"
    assert results["test"]["accuracy"] > 0.9


def test_features_are_refused_for_a_table(xnn, table):
    assert "apply to images" in xnn.error("train", table, "--features", "edges")


def test_an_ensemble_reaches_onnx(xnn, digits):
    onnxruntime = pytest.importorskip("onnxruntime")
    import xnn as library

    path = Path(__file__).parents[1] / "model/version1-digits.safetensors"
    xnn.json("export", path, "model.onnx")
    x = np.float32(digits[0][:50].reshape(50, -1) / 255)
    labels, probabilities = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x})
    assert labels.tolist() == library.load(path).predict(x).tolist()
    np.testing.assert_allclose(probabilities, library.load(path).predict_proba(x), atol=2e-3)


def test_train_takes_features_where_they_help(xnn, digits, digits_file):
    images, labels = digits
    np.savez("inverted.npz", x=255 - images, y=labels)
    np.savez(
        "brightness.npz", x=images // 4 + np.uint8(labels % 2 * 99)[:, None, None], y=labels % 2
    )
    sources = digits_file, "inverted.npz", "brightness.npz"
    chosen = [xnn.json("train", each, "--epochs", 1)["recipe"]["features"] for each in sources]
    assert chosen == ["digit", "edges", "pixels"]
