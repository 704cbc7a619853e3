"""The forward pass, against a literal loop and against the transformers library."""

from pathlib import Path

import array_api_strict
import numpy as np
import pytest
from scipy.special import ndtr, softmax

from tiny_dinov2 import DEPTH, GRID, PATCH, WIDTH, write_weights
from xnn.images.backbone import Backbone
from xnn.images.dinov2 import FILE, NAME, REVISION, read_weights
from xnn.images.features import Layout, feature_stages
from xnn.maths.planes import pool
from xnn.maths.transformer import gelu, tokens
from xnn.preprocessing import chain
from xnn_backends.tree import map_leaves

PICTURES = np.random.default_rng(0).random((2, 3, 224, 224), np.float32)
STANDARD = (PICTURES - np.c_[[0.485, 0.456, 0.406]][..., None]) / np.c_[[0.229, 0.224, 0.225]][
    ..., None
]


def literal(t, picture):
    def dense(name, v):
        return t[f"{name}.weight"].reshape(-1, v.size) @ v.ravel() + t[f"{name}.bias"]

    def norm(name, v):
        return (v - v.mean()) / np.sqrt(v.var() + 1e-6) * t[f"{name}.weight"] + t[f"{name}.bias"]

    x = [t["embeddings.cls_token"][0, 0]]
    for top, left in np.indices((GRID, GRID)).reshape(2, -1).T * PATCH:
        patch = picture[:, top : top + PATCH, left : left + PATCH]
        x.append(dense("embeddings.patch_embeddings.projection", patch))
    x = np.array(x) + t["embeddings.position_embeddings"][0]
    for at in (f"encoder.layer.{number}" for number in range(DEPTH)):
        q, k, v = (
            np.array([dense(f"{at}.attention.attention.{n}", norm(f"{at}.norm1", u)) for u in x])
            for n in ("query", "key", "value")
        )
        for i in range(len(x)):
            heads = [slice(start, start + 64) for start in range(0, WIDTH, 64)]
            mixed = np.concatenate([softmax(k[:, h] @ q[i, h] / 8) @ v[:, h] for h in heads])
            x[i] += t[f"{at}.layer_scale1.lambda1"] * dense(f"{at}.attention.output.dense", mixed)
            z = dense(f"{at}.mlp.fc1", norm(f"{at}.norm2", x[i]))
            x[i] += t[f"{at}.layer_scale2.lambda1"] * dense(f"{at}.mlp.fc2", z * ndtr(z))
    return [norm("layernorm", u) for u in x]


@pytest.mark.parametrize("xp", [np, array_api_strict], ids=["numpy", "strict"])
def test_the_tokens_are_those_of_a_literal_loop(xp, tmp_path):
    tensors = write_weights(tmp_path)
    weights = map_leaves(xp.asarray, read_weights(tmp_path / FILE)[0])
    found = np.asarray(tokens(xp, weights, xp.asarray(PICTURES)))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [literal(tensors, one) for one in STANDARD], atol=1e-4)


@pytest.mark.parametrize("backend", ["strict", "cupy"], indirect=True)
def test_other_back_ends_give_the_same_embeddings(backend, tmp_path, monkeypatch):
    write_weights(tmp_path)
    monkeypatch.setenv("XNN_WEIGHTS_DIR", str(tmp_path))
    x = PICTURES.reshape(2, -1)
    expected = Backbone.find().embed(np, x)
    np.testing.assert_allclose(Backbone.find().embed(np, x, backend), expected, atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["strict", "cpu"], indirect=True)
def test_joined_features_are_the_edges_of_the_grey_and_then_the_embedding(backend):
    x = np.random.default_rng(0).random((3, 3 * 64 + 5), np.float32)

    def features(name, layout, x):
        stages = [stage.astype(x.dtype) for stage in feature_stages(name, layout)]
        return backend.get(backend.map(*chain(stages), x))

    grey = np.float32([0.299, 0.587, 0.114]) @ x[:, :-5].reshape(3, 3, 64)
    edges, layout = features("edges", Layout((8, 8)), grey), Layout((8, 8), 3, 5)
    np.testing.assert_array_equal(features("dinov2", layout, x), x[:, -5:])
    np.testing.assert_allclose(
        features("dinov2+edges", layout, x), np.c_[edges, x[:, -5:]], atol=1e-4
    )


def test_pooling_is_the_mean_of_each_square():
    expected = PICTURES.reshape(2, 3, 56, 4, 56, 4).mean(axis=(3, 5)).reshape(2, -1)
    np.testing.assert_allclose(pool(np, PICTURES.reshape(2, -1), 224, 4), expected, atol=1e-6)


def test_gelu_is_close_to_exact_everywhere():
    x = np.concatenate([np.linspace(-30, 30, 60_001), [-1e6, 1e6]])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(gelu(np, x), x * ndtr(x), atol=4e-6, rtol=0)


def test_the_real_weights_give_what_transformers_gives():
    path = pytest.importorskip("huggingface_hub").try_to_load_from_cache(
        NAME, FILE, revision=REVISION
    )
    if not isinstance(path, str) or not Path(path).with_name("config.json").exists():
        pytest.skip(f"{NAME} has not been downloaded: bench/photos.py does that")
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    with torch.inference_mode():
        model = transformers.Dinov2Model.from_pretrained(Path(path).parent)
        expected = model(torch.tensor(np.float32(STANDARD))).last_hidden_state.numpy()
    with np.errstate(over="ignore"):
        found = tokens(np, read_weights(Path(path))[0], PICTURES)
    np.testing.assert_allclose(found, expected, atol=2e-3)
