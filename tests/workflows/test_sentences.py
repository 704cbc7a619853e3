"""`--features minilm`, with a small stand-in for the pretrained model."""

import pickle
import shutil
import sys

import array_api_strict
import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from scipy.special import erf, softmax

import xnn
from tiny_minilm import BAD, DEPTH, GOOD, HEADS, LONGEST, PLAIN, WIDTH, WORDS, write_model
from xnn.encoders import minilm, sentences
from xnn.errors import XnnError
from xnn.export import export_onnx
from xnn.maths.transformer import sentence_embedding
from xnn.workflows.large import sample
from xnn_backends.tree import map_leaves

pytest.importorskip("tokenizers")


def reviews(words, count, seed=0):
    """Each text has one telling word, from the slice `words` of its kind."""
    random = np.random.default_rng(seed)
    liked = random.integers(2, size=count)
    texts = [
        " ".join([*random.choice(PLAIN, 2 + n % 3), random.choice((BAD, GOOD)[one][words])])
        for n, one in enumerate(liked)
    ]
    return pd.DataFrame({"review": texts, "price": random.random(count), "label": liked})


TRAIN, UNSEEN = reviews(slice(120), 150), reviews(slice(120, None), 200, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_model(path := tmp_path_factory.mktemp("tiny"))
    return path


@pytest.fixture(scope="module")
def model(folder, tmp_path_factory):
    return xnn.train(TRAIN, features=str(folder), folds=3, out=tmp_path_factory.mktemp("run"))


@pytest.fixture(autouse=True)
def hub(monkeypatch, folder):
    """No hub is reached: the list has the files that were asked of this one."""
    asked = []

    def download(name, file, revision, force_download):
        asked.append((name, revision))
        if name == "no/network":
            raise OSError("offline")
        return str(folder / file)

    monkeypatch.delenv("XNN_WEIGHTS_DIR", raising=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    yield asked
    minilm._from_hub.cache_clear()


def accuracy(model, table=UNSEEN):
    return np.mean(model.predict(table) == table["label"])


def textbook(tensors, text):
    def linear(name, x):
        return x @ tensors[f"{name}.weight"].T.astype(float) + tensors[f"{name}.bias"]

    def norm(at, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        return x * tensors[f"{at}.LayerNorm.weight"] + tensors[f"{at}.LayerNorm.bias"]

    ids = [1, *(WORDS.index(w) if w in WORDS else 0 for w in text.split()[: LONGEST - 2]), 2]
    picked = {"word": ids, "position": list(range(len(ids))), "token_type": [0]}
    x = sum(tensors[f"embeddings.{kind}_embeddings.weight"][n] for kind, n in picked.items())
    x = norm("embeddings", x.astype(float))
    for at in (f"encoder.layer.{number}" for number in range(DEPTH)):
        parts = (linear(f"{at}.attention.self.{name}", x) for name in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, HEADS) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), 1) @ v for q, k, v in heads])
        x = norm(f"{at}.attention.output", x + linear(f"{at}.attention.output.dense", mixed))
        z = linear(f"{at}.intermediate.dense", x)
        x = norm(f"{at}.output", x + linear(f"{at}.output.dense", z * (1 + erf(z / 2**0.5)) / 2))
    return x.mean(0) / np.linalg.norm(x.mean(0))


def test_embeddings_are_those_of_the_textbook(tmp_path):
    tensors, texts = write_model(tmp_path), [*TRAIN["review"], "tea", "unheard of", "jam " * 50]
    found = sentences.embed(sentences.find_backbone(str(tmp_path)), texts)
    np.testing.assert_allclose(found, [textbook(tensors, text) for text in texts], atol=1e-5)

    xp, weights = array_api_strict, minilm.read_model(tmp_path).weights
    weights = map_leaves(lambda a: xp.asarray(a) if isinstance(a, np.ndarray) else a, weights)
    strict = sentence_embedding(xp, weights, xp.asarray([[1, WORDS.index("tea"), 2]]))
    np.testing.assert_allclose(np.from_dlpack(strict)[0], found[-3], atol=1e-6)


def test_unseen_synonyms_are_understood_and_the_default_suggests_that(model, hub):
    default = xnn.train(TRAIN, folds=3)
    assert accuracy(default) < 0.65 and accuracy(model) > 0.95
    assert "--features minilm" in " ".join(default.summary["notes"]) and not hub
    assert "--features minilm" not in " ".join(model.summary["notes"])


def test_noise_scores_at_chance(folder):
    noise = np.random.default_rng(2).normal(size=len(TRAIN))
    model = xnn.train(TRAIN.assign(label=noise), features=str(folder), folds=3)
    assert model.summary["r2"] < 0.05 and model.predict(UNSEEN).std() < 0.3


def test_each_distinct_text_is_embedded_once(model, monkeypatch):
    counts = []

    def counting(xp, weights, words):
        counts.append(len(words))
        return sentence_embedding(xp, weights, words)

    monkeypatch.setattr(sentences, "sentence_embedding", counting)
    model.predict(pd.concat([UNSEEN] * 3))
    assert sum(counts) == UNSEEN["review"].nunique()


def test_files_pickles_records_and_missing_text(model, folder):
    table = UNSEEN[:6].assign(review=[*UNSEEN["review"][:4], None, "caf\u00e9 " * 3000])
    with pytest.warns(xnn.DataWarning, match="first 10,000 characters"):
        wanted = model.predict_proba(table)
    for copy in (xnn.load(model.summary["model"]), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict_proba(table[:5]), wanted[:5], atol=1e-5)
    for row in (0, 4):
        found = model.predict_proba(table.iloc[row].to_dict())
        np.testing.assert_allclose(np.ravel(found), wanted[row], atol=1e-5)
    content = model.to_bytes()
    assert folder.name.encode() in content and b"rather" not in content


def test_a_text_is_one_column_and_is_not_exported(model, tmp_path):
    review, price = np.abs(model.explain(UNSEEN[:20])).reshape(20, -1, 2).mean(axis=(0, 1))
    assert review > 5 * price
    with pytest.raises(XnnError, match="'review' is read as text"):
        export_onnx(model, tmp_path / "model.onnx")


def test_fine_tuning_knows_the_rows_that_were_learnt(model):
    tuned = xnn.train(pd.concat([TRAIN[:100], UNSEEN[:40]]), from_=model, epochs=2, refit=False)
    assert accuracy(tuned, UNSEEN[40:]) > 0.9
    fewer = model.inputs.prepare_all(model.inputs.read(TRAIN[:7]))
    every = model.inputs.prepare_all(model.inputs.read(TRAIN))
    kept = [sentences.without_embeddings(x, model.inputs.columns) for x in (fewer, every[:7])]
    np.testing.assert_array_equal(*kept)


def test_a_run_resumes(model, folder, tmp_path, monkeypatch):
    options = {"features": str(folder), "folds": 3, "out": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("xnn.workflows.combine.train.blend", lambda *_: 1 / 0)
        xnn.train(TRAIN, **options)
    resumed = xnn.train(TRAIN, resume=True, **options)
    np.testing.assert_allclose(resumed.predict_proba(UNSEEN), model.predict_proba(UNSEEN))


def test_a_sweep_compares_terms_with_embeddings(folder):
    result = xnn.run_sweep(TRAIN, {"features": ["pixels", str(folder)]})
    assert accuracy(result.model) > 0.9
    with pytest.raises(XnnError, match="one sentence model"):
        xnn.run_sweep(TRAIN, {"features": ["minilm", str(folder)]})


def test_a_table_in_parts_is_refused():
    assert "sentence model" in sample._obstacle({"features": "minilm"})


def test_a_model_needs_the_very_same_backbone(tmp_path, monkeypatch):
    write_model(first := tmp_path / "first")
    write_model(tmp_path / "other", seed=1)
    backbone = sentences.find_backbone(str(first))
    wanted = sentences.embed(backbone, ["the tea"])
    shutil.move(first, tmp_path / "moved")
    minilm.read_model.cache_clear()
    with pytest.raises(XnnError, match="Set XNN_WEIGHTS_DIR"):
        sentences.embed(backbone, ["the tea"])
    monkeypatch.setenv("XNN_WEIGHTS_DIR", str(tmp_path / "other"))
    with pytest.raises(XnnError, match=f"SHA-256 {backbone['sha256']}"):
        sentences.embed(backbone, ["the tea"])
    monkeypatch.setenv("XNN_WEIGHTS_DIR", str(tmp_path / "moved"))
    np.testing.assert_array_equal(sentences.embed(backbone, ["the tea"]), wanted)


def test_downloads_are_announced_pinned_and_checked(hub, folder, caplog):
    assert sentences.find_backbone("some/model")["revision"] == folder.name
    assert "Downloading some/model" in caplog.text
    with pytest.raises(XnnError, match="arrived damaged"):
        sentences.find_backbone("minilm")
    assert hub[-1] == (minilm.NAME, minilm.REVISION)


def test_messages_say_what_to_do(hub, tmp_path, monkeypatch):
    with pytest.raises(XnnError, match="name its column by --text"):
        xnn.train(TRAIN.drop(columns="review"), features="minilm")
    with pytest.raises(XnnError, match=r"must be one of .*minilm"):
        xnn.train(TRAIN, features="minlm")
    assert not hub
    with pytest.raises(XnnError, match=r"could not be downloaded \(offline\). Set XNN_WEIGHTS_DIR"):
        xnn.train(TRAIN, features="no/network")
    write_model(tmp_path, model_type="mpnet")
    with pytest.raises(XnnError, match="no BERT"):
        xnn.train(TRAIN, features=str(tmp_path))
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(XnnError, match="pip install tokenizers"):
        xnn.train(TRAIN, features="minilm")
