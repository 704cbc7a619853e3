"""A small DINOv2 with random weights, in the layout of the transformers library."""

import numpy as np
from safetensors.numpy import save_file

WIDTH, PATCH, GRID, DEPTH = 128, 56, 4, 2


def write_weights(folder, seed=0):
    random = np.random.default_rng(seed)
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + GRID**2, WIDTH),
    }
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH)}
    layers["layernorm"] = (WIDTH,)
    for at in (f"encoder.layer.{number}" for number in range(DEPTH)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{at}.attention.{name}"] = WIDTH, WIDTH
        layers |= {f"{at}.mlp.fc1": (2 * WIDTH, WIDTH), f"{at}.mlp.fc2": (WIDTH, 2 * WIDTH)}
        layers |= {f"{at}.norm{n}": (WIDTH,) for n in (1, 2)}
        shapes |= {f"{at}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {
        name: np.float32(random.normal(size=shape) / np.sqrt(np.prod(shape[1:])))
        for name, shape in shapes.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    return tensors
