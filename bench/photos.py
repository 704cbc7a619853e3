"""Accuracy and time on real photographs, and DINOv2's speed beside the transformers library.

    python bench/photos.py FOLDER [insects] [signs] [speed] [memory]

FOLDER holds `insects`, one folder a class, and `signs`, with `train` and `test`. Each figure comes
from a whole command in a new process. The weights are downloaded first, and that is not timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from xnn.images.backbone import Backbone
from xnn.images.dinov2 import DEVIATION, MEAN, NAME, SIDE

PICTURES, ROUNDS = 16, 3


def train(source: Path, *options: str) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "xnn", "train", source, "--out", out, "--json", *options]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            results = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
    print(
        f"{source.name}: {results['accuracy']:.1%} on {results['judged_on']} with "
        f"{results['recipe']['features']}; {time.perf_counter() - started:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB"
    )


def speed() -> None:
    import torch
    from transformers import Dinov2Model

    x = np.random.default_rng(0).random((PICTURES, 3, SIDE, SIDE), np.float32)
    standard = torch.tensor(np.float32((x - MEAN[:, None, None]) / DEVIATION[:, None, None]))
    model = Dinov2Model.from_pretrained(NAME)
    rivals = {
        "xnn": lambda: Backbone.find().embed(np, x.reshape(PICTURES, -1)),
        "transformers, one at a time": lambda: [model(one) for one in standard.split(1)],
        "transformers, 8 at a time": lambda: [model(part) for part in standard.split(8)],
    }
    times = {name: [] for name in rivals}
    for _ in range(ROUNDS):
        for name, run in rivals.items():
            wall, cpu = time.perf_counter(), time.process_time()
            with torch.inference_mode():
                run()
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    for name, rounds in times.items():
        wall, cpu = np.min(rounds, axis=0) * 1000 / PICTURES
        print(f"{name}: {wall:.0f} ms a picture, {cpu:.0f} ms of CPU")


def memory(folder: Path) -> None:
    """2,000 links to 20 photographs of 12 megapixels, so that their features are soon known."""
    with tempfile.TemporaryDirectory() as temporary:
        large = Path(temporary, "large")
        for label in ("ants", "bees"):
            (large / label).mkdir(parents=True)
            for number, path in enumerate(sorted((folder / "insects" / label).iterdir())[:10]):
                Image.open(path).resize((4000, 3000)).save(first := large / label / f"{number}.jpg")
                for copy in range(1, 100):
                    (large / label / f"{number}-{copy}.jpg").hardlink_to(first)
        train(large, "--features", "dinov2+edges", "--epochs", "2")


def main(folder: str, *parts: str) -> None:
    jobs = {
        "insects": lambda: train(Path(folder, "insects"), "--folds", "5"),
        "signs": lambda: train(Path(folder, "signs")),
        "speed": speed,
        "memory": lambda: memory(Path(folder)),
    }
    Backbone.find()
    for part in parts or jobs:
        jobs[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
