"""The files of a sentence model, such as MiniLM (Wang and others, 2020), and reading them."""

import hashlib
import json
import logging
import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from xnn.errors import XnnError
from xnn.images.dinov2 import FOLDER_VARIABLE
from xnn.maths.network import Layer
from xnn.maths.transformer import Bert, Block, Norm

NAME = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
SHA256 = "d1839243170c2e8ae0271aa1dfbedb16af36628c2779633ae918c4d5b112d004"
SETTINGS = ("config.json", "sentence_bert_config.json", "1_Pooling/config.json")
FILES = (*SETTINGS, "tokenizer.json", "model.safetensors")
REMEDY = f"Set {FOLDER_VARIABLE} to a folder that holds its {', '.join(FILES)}"


class SentenceModel(NamedTuple):
    tokenizer: Any
    weights: Bert
    sha256: str  # of the `FILES`, one after another
    revision: str  # on the hub; "" if it did not come from there


def find_model(name: str, revision: str = "", sha256: str = "") -> SentenceModel:
    """The model in the user's folder, or else in huggingface_hub's cache, downloaded if need be.

    A copy in the cache is downloaded again if it lacks the `sha256` that is expected.
    """
    try:
        import tokenizers  # noqa: F401
    except ImportError as error:
        raise XnnError(f"{name} needs the package tokenizers: pip install tokenizers") from error
    own, folder = Path(name), os.environ.get(FOLDER_VARIABLE)
    if own.is_absolute() and (own.is_dir() or not folder):
        return read_model(own)
    return read_model(Path(folder)) if folder else _from_hub(name, revision, sha256)


@lru_cache(maxsize=2)
def _from_hub(name: str, revision: str, sha256: str) -> SentenceModel:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def read(path: Any) -> SentenceModel:
        model = read_model.__wrapped__(folder := Path(path).parent)
        if sha256 not in ("", model.sha256):
            raise XnnError(f"{name} arrived damaged. {REMEDY}")
        return model._replace(revision=folder.name)

    cached = [try_to_load_from_cache(name, file, revision=revision or None) for file in FILES]
    if is_cached := all(isinstance(path, str) for path in cached):
        try:
            return read(cached[-1])
        except XnnError:
            if not sha256:  # It is no damaged copy, but a model of another kind.
                raise
    size = " (91 MB, Apache 2.0)" if name == NAME else ""
    logging.getLogger("xnn").warning(
        "Downloading %s%s from huggingface.co. This happens once.", name, size
    )
    try:
        for file in FILES:
            path = hf_hub_download(name, file, revision=revision or None, force_download=is_cached)
    except Exception as error:  # each HTTP client that huggingface_hub has used has its own
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise XnnError(
            f"{name} could not be downloaded ({cause}). {REMEDY}, or train without --features"
        ) from error
    return read(path)


@lru_cache(maxsize=2)
def read_model(folder: Path) -> SentenceModel:
    """The model in a `folder` that the sentence-transformers library has written."""
    try:
        *settings, words, tensors = contents = [(folder / file).read_bytes() for file in FILES]
        config, limits, pooling = map(json.loads, settings)
        is_mean = pooling.get("pooling_mode_mean_tokens") or pooling.get("pooling_mode") == "mean"
        if (config["model_type"], config["hidden_act"], is_mean) != ("bert", "gelu", True):
            raise ValueError("it is no BERT with GELU and mean pooling")
        weights = _arranged(safetensors.numpy.load(tensors), config)
        tokenizer = _tokenizer(words, limits.get("max_seq_length") or len(weights.positions))
    except Exception as error:  # tokenizers raises no narrower class
        raise XnnError(
            f"{folder}: cannot be read as a sentence model ({error}). {REMEDY}"
        ) from error
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return SentenceModel(tokenizer, weights, digest.hexdigest(), "")


def _tokenizer(content: bytes, longest: int) -> Any:
    """The tokenizer in a file's `content`, set to cut long texts and to pad none."""
    from tokenizers import Tokenizer

    cut = {"max_length": longest, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    found = Tokenizer.from_str(
        json.dumps(json.loads(content) | {"padding": None, "truncation": cut})
    )
    return found.compile() if hasattr(found, "compile") else found  # as from release 1.0


def _arranged(tensors: dict[str, np.ndarray], config: dict[str, Any]) -> Bert:
    """The weights, converted from the names and the layout of the transformers library."""
    head_width = config["hidden_size"] // config["num_attention_heads"]

    def get(name: str) -> np.ndarray:
        return tensors[name].astype(np.float32, copy=False)

    def layer(name: str, times: float = 1.0) -> Layer:
        weights, biases = get(f"{name}.weight").T, get(f"{name}.bias")
        return Layer(np.ascontiguousarray(weights * times), biases * times)

    def norm(at: str) -> Norm:
        return Norm(get(f"{at}.LayerNorm.weight"), get(f"{at}.LayerNorm.bias"))

    def block(at: str) -> tuple[Block, Norm, Norm]:
        factors = {"query": head_width**-0.5, "key": 1.0, "value": 1.0}
        qkv = [layer(f"{at}.attention.self.{name}", times) for name, times in factors.items()]
        attend = Layer(*(np.concatenate(parts, axis=-1) for parts in zip(*qkv, strict=True)))
        others = (layer(f"{at}.{n}.dense") for n in ("attention.output", "intermediate", "output"))
        return Block(attend, *others), norm(f"{at}.attention.output"), norm(f"{at}.output")

    words, positions, types = (
        get(f"embeddings.{kind}_embeddings.weight") for kind in ("word", "position", "token_type")
    )
    blocks = tuple(block(f"encoder.layer.{n}") for n in range(config["num_hidden_layers"]))
    epsilon = config["layer_norm_eps"]
    return Bert(words, positions + types[0], norm("embeddings"), blocks, head_width, epsilon)
