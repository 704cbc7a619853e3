"""Text as the embeddings of a pretrained sentence model, and those as a network's inputs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from xnn.encoders.minilm import NAME, REVISION, SHA256, find_model
from xnn.encoders.numeric import LINEAR_LIMIT, Ramp
from xnn.errors import XnnError
from xnn.images.dinov2 import FOLDER_VARIABLE
from xnn.maths.transformer import sentence_embedding
from xnn_backends.blas import one_blas_thread
from xnn_data import InputColumn
from xnn_data.progress import tracked_sizes
from xnn_data.schema import TextBackbone

BATCH_TOKENS = 256  # so that a batch stays in the processor's cache
TOKENISED_TEXTS = 1000  # at once
SPREAD = 4.0  # the typical distance of an embedding from their mean, as a network takes it


def find_backbone(features: str) -> TextBackbone:
    """What a schema records of the model that `--features` names."""
    if features in ("minilm", NAME):
        model = find_model(name := NAME, REVISION, SHA256)
    else:
        is_folder = Path(features).is_dir() or features.startswith(".")
        model = find_model(name := str(Path(features).resolve()) if is_folder else features)
    width = model.weights.words.shape[1]
    return TextBackbone(name=name, revision=model.revision, sha256=model.sha256, width=width)


def embed(backbone: TextBackbone, texts: list[str]) -> np.ndarray:
    """A row for each of the `texts`. Each batch has texts of one length, so none is padded."""
    name, sha256 = backbone["name"], backbone["sha256"]
    model = find_model(name, backbone["revision"], sha256 if backbone["revision"] else "")
    if model.sha256 != sha256:
        raise XnnError(
            f"the model was trained on {name} with the SHA-256 {sha256}, but the one here has "
            f"{model.sha256}. Set {FOLDER_VARIABLE} to a folder that holds the former"
        )
    texts = [text.encode(errors="replace").decode() for text in texts]  # lone surrogates
    words = [
        np.array(one.ids, np.int32)
        for start in range(0, len(texts), TOKENISED_TEXTS)
        for one in model.tokenizer.encode_batch(texts[start : start + TOKENISED_TEXTS])
    ]
    lengths, batches = np.array(list(map(len, words)), int), []
    for length in np.unique(lengths).tolist():
        alike = np.flatnonzero(lengths == length)
        batches += np.array_split(alike, min(-(-len(alike) * length // BATCH_TOKENS), len(alike)))
    rows = np.empty((len(texts), backbone["width"]), np.float32)

    def fill(batch: np.ndarray) -> int:
        with np.errstate(all="ignore"):
            rows[batch] = sentence_embedding(np, model.weights, np.stack([words[n] for n in batch]))
        return int(lengths[batch].sum())

    with one_blas_thread() as threads, ThreadPoolExecutor(threads) as pool:
        list(tracked_sizes(pool.map(fill, batches), int, int(lengths.sum()), "Embedding"))
    return rows


def embedding_places(columns: Sequence[InputColumn]) -> list[int]:
    return [place for place, one in enumerate(columns) if one.kind == "embedding"]


def without_embeddings(x: np.ndarray, columns: Sequence[InputColumn]) -> np.ndarray:
    """The columns by which to recognise rows. An embedding's last bits depend on its batch."""
    places = embedding_places(columns)
    return np.ascontiguousarray(np.delete(x, places, axis=1)) if places else x


def embedding_ramps(x: np.ndarray, rows: np.ndarray, columns: Sequence[InputColumn]) -> list[Ramp]:
    """Each embedding, centred on these `rows` and scaled as a whole, which keeps its geometry."""
    ramps, places = [], embedding_places(columns)
    for source in dict.fromkeys(columns[place].source for place in places):
        own = [place for place in places if columns[place].source == source]
        values = x[rows, own[0] : own[-1] + 1]
        values = values[~np.isnan(values[:, 0])]
        if len(values) and (spread := float(np.sqrt(values.var(axis=0).sum()))) > 1e-4:
            pairs = zip(own, values.mean(axis=0).tolist(), strict=True)
            ramps += [Ramp(*pair, SPREAD / spread, -LINEAR_LIMIT, LINEAR_LIMIT) for pair in pairs]
    return ramps
