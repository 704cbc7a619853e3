"""Pictures of any size and colour, from files to predictions. The backbone is a tiny stand-in."""

import hashlib
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import xnn as library
from tiny_dinov2 import write_weights
from xnn.images import backbone, dinov2
from xnn_data import load_dataset, progress

TINTS = {"green": (0, 130, 0), "red": (255, 0, 0)}  # equally bright


def draw(folder, side, count=10, spread=9, kind="tint"):
    """Two classes of noisy pictures, which differ in their tint or in their stripes."""
    random = np.random.default_rng(0)
    for axis, (name, tint) in enumerate(TINTS.items()):
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            shape = side + random.integers(spread, size=2)
            pixels = random.random((*shape, 1)) * 100 + np.multiply(tint, 0.5)
            if kind == "stripes":
                waves = np.sin(np.indices(shape)[axis] / 2 + random.random() * 7)
                pixels = 100 + 20 * waves + random.integers(-70, 130)
            Image.fromarray(np.uint8(pixels)).save(f"{folder}/{name}/{number}.png")
    return folder


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """A huggingface_hub that has nothing."""

    def download(name, file, **options):
        raise OSError("no network")

    fake = SimpleNamespace(hf_hub_download=download, try_to_load_from_cache=lambda *_, **__: None)
    monkeypatch.setitem(sys.modules, "huggingface_hub", fake)
    monkeypatch.delenv("XNN_WEIGHTS_DIR", raising=False)
    return fake


@pytest.fixture
def weights(tmp_path, monkeypatch):
    write_weights(tmp_path / "weights")
    monkeypatch.setenv("XNN_WEIGHTS_DIR", str(tmp_path / "weights"))
    return tmp_path / "weights/model.safetensors"


def test_small_pictures_keep_their_colour_and_need_no_network(xnn):
    results = xnn.json("train", draw("small", 20), "--epochs", 30)
    model = library.load(results["model"])
    assert (model.inputs.channels, model.inputs.resize) == (3, "stretch")
    assert model.score(draw("other", 50, spread=60)) == 1
    red = Image.open("other/red/0.png")
    assert model.predict([red, np.asarray(red), "other/green/0.png"]).tolist() == [
        "red",
        "red",
        "green",
    ]
    red.convert("L").save("grey.png")
    assert (
        len(xnn.json("predict", results["model"], "grey.png", "--show", "s.png")["predictions"])
        == 1
    )


def test_arrays_keep_their_colour_too():
    x = np.repeat([np.full((8, 8, 3), tint, np.uint8) for tint in TINTS.values()], 10, axis=0)
    y = np.repeat(list(TINTS), 10)
    for images in (x, x / 255):
        model = library.train(images, y, epochs=30)
        assert model.score(images, y) == model.score(x.repeat(2, axis=1), y) == 1


def test_grey_pictures_of_mixed_sizes_stay_grey(xnn):
    model = library.train(draw("mixed", 40, spread=50, kind="stripes"), epochs=10)
    assert (model.inputs.channels, model.summary["recipe"]["features"]) == (1, "edges")
    assert model.score(draw("other", 70, kind="stripes")) == 1


def test_a_reader_gives_pillows_pixels_and_finds_colour_late(tmp_path):
    Image.new("RGB", (9, 7), (50, 50, 50)).save(tmp_path / "a.png")
    assert load_dataset(tmp_path, size=(12, 16), channels=None).channels == 1
    image = Image.radial_gradient("L").point(lambda v: 30 + v // 2).resize((40, 30))
    image = Image.merge("RGB", (image, image.point(lambda v: 200 - v), image))
    image.save(tmp_path / "b.png")
    grey, colour = load_dataset(tmp_path, size=(12, 16), channels=None).pictures() * 255
    np.testing.assert_allclose(grey, 50, atol=1e-4)
    np.testing.assert_allclose(colour, image.resize((16, 12)), atol=1.01)


def test_large_photographs_are_shrunk_as_they_are_read_with_a_bar(tmp_path, monkeypatch):
    upright = Image.Exif()
    upright[0x0112] = 3  # stored upside down
    image = Image.new("RGB", (4000, 3000), "red")
    image.paste("blue", (0, 0, 4000, 1500))
    image.save(tmp_path / "0.jpg", exif=upright)
    (tmp_path / "1.jpg").write_bytes((tmp_path / "0.jpg").read_bytes())
    monkeypatch.setattr(progress, "PATIENCE", 0)
    done = []
    tracemalloc.start()
    with progress.showing_progress(lambda title: done.append):
        data = load_dataset(tmp_path, size=(224, 224), channels=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (done, peak < 12e6, data.values.nbytes) == ([0.5, 1], True, 2 * 3 * 224**2)
    np.testing.assert_allclose(data.pictures()[0, [0, -1], 0], [(1, 0, 0), (0, 0, 1)], atol=0.02)


@pytest.mark.parametrize("features", ["dinov2", "dinov2+edges"])
def test_a_backbone_is_named_in_the_file_and_exported(xnn, weights, features, monkeypatch):
    calls, embed = [], backbone._embed
    monkeypatch.setattr(backbone, "_embed", lambda *given: calls.append(0) or embed(*given))
    command = "train", draw("photos", 100, 4), "--features", features, "--folds", 2, "--hidden", 32
    path = xnn.json(*command, "--epochs", 20)["model"]
    assert len(calls) == 8  # once a picture
    model = library.load(path)
    assert model.inputs.backbone.sha256 == hashlib.sha256(weights.read_bytes()).hexdigest()
    assert Path(path).stat().st_size < weights.stat().st_size / 2
    assert model.score(draw("other", 130, 2)) == 1

    assert library.train("photos", from_=model, epochs=1).score("other") == 1

    runtime = pytest.importorskip("onnxruntime")
    assert xnn("export", path, "m.onnx").status == 0
    x = model.inputs.read("other").x
    _, probabilities = runtime.InferenceSession("m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=1e-4)

    write_weights(Path("others"), seed=1)
    monkeypatch.setenv("XNN_WEIGHTS_DIR", "others")
    assert "SHA-256" in xnn.error("predict", path, "other")


def test_validation_drops_a_backbone_that_does_not_help(xnn, weights):
    path = xnn.json("train", draw("photos", 100, kind="stripes"), "--epochs", 10)["model"]
    weights.unlink()
    model = library.load(path)
    assert (model.inputs.backbone, model.score("photos")) == (None, 1)


def test_a_sweep_compares_features(xnn, weights):
    space = {"features": ["pixels", "edges", "dinov2"], "epochs": 2, "hidden": (4,)}
    assert library.run_sweep(draw("photos", 100, 4), space, folds=2)


def test_a_download_is_announced_and_a_failure_names_the_way_out(xnn, hub, caplog, tmp_path):
    assert "--features edges" in xnn.error("train", draw("photos", 100, 3))
    assert "Downloading facebook/dinov2-small" in caplog.text
    assert xnn("train", "photos", "--features", "edges", "--distort", 1, "--epochs", 1).status == 0
    Path("broken").write_text("not weights")
    hub.try_to_load_from_cache = lambda *_, **__: str(tmp_path / "broken")
    assert "--features edges" in xnn.error("train", "photos")


def test_a_damaged_download_is_fetched_again_from_the_pinned_revision(hub, tmp_path, monkeypatch):
    write_weights(tmp_path / "good")
    good, asked = tmp_path / "good/model.safetensors", []
    (tmp_path / "damaged").write_bytes(good.read_bytes()[:-1] + b"!")
    hub.try_to_load_from_cache = lambda *_, **__: str(tmp_path / "damaged")
    hub.hf_hub_download = lambda *_, **options: asked.append(options) or good
    with pytest.raises(library.XnnError, match="arrived damaged"):
        dinov2.find_weights()
    monkeypatch.setattr(dinov2, "SHA256", hashlib.sha256(good.read_bytes()).hexdigest())
    assert dinov2.find_weights() == good
    assert asked[-1] == {"revision": dinov2.REVISION, "force_download": True}
