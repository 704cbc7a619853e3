"""A small sentence model with random weights, in the layout of sentence-transformers."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, HEADS, DEPTH, LONGEST = 32, 4, 2, 12
MADE_UP = ["".join(w) for w in np.random.default_rng(0).choice([*"bcdfghklmnpvwxz"], (320, 7))]
GOOD, BAD = MADE_UP[:160], MADE_UP[160:]
PLAIN = ["the", "tea", "was", "very", "soup", "quite", "jam", "rather"]
WORDS = ["[UNK]", "[CLS]", "[SEP]", *PLAIN, *GOOD, *BAD]


def write_model(folder, seed=0, **changes):
    """The `GOOD` words lie near each other, as synonyms do."""
    random = np.random.default_rng(seed)
    sizes = {"word": len(WORDS), "position": 16, "token_type": 2}
    shapes = {f"embeddings.{kind}_embeddings.weight": (n, WIDTH) for kind, n in sizes.items()}
    layers = {"embeddings.LayerNorm": (WIDTH,)}
    for at in (f"encoder.layer.{number}" for number in range(DEPTH)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            layers[f"{at}.attention.{name}"] = WIDTH, WIDTH
        layers[f"{at}.intermediate.dense"] = 2 * WIDTH, WIDTH
        layers[f"{at}.output.dense"] = WIDTH, 2 * WIDTH
        layers |= {f"{at}.{part}output.LayerNorm": (WIDTH,) for part in ("attention.", "")}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {name: random.normal(size=shape) / WIDTH**0.5 for name, shape in shapes.items()}
    tensors = {name: np.float32(a + name.endswith("Norm.weight")) for name, a in tensors.items()}
    words = tensors["embeddings.word_embeddings.weight"]
    words[list(map(WORDS.index, GOOD))] += 2 * words[0]

    config = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12}
    config |= {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": DEPTH}
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    pieces |= {"max_input_chars_per_word": 100, "vocab": {w: n for n, w in enumerate(WORDS)}}
    files = {
        "config.json": config | changes,
        "sentence_bert_config.json": {"max_seq_length": LONGEST},
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
            "model": {"type": "WordPiece", **pieces},
        },
    }
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    save_file(tensors, folder / "model.safetensors")
    return tensors
