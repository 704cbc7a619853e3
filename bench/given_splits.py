"""xnn with no options on tables that come split, for `bench/tables.py`.

Each folder holds train.csv.gz, test.csv.gz, and peers.json with the losses of a constant and of
CatBoost. The column `target` is classes if it is text.
"""

import json
import time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import xnn

HEADINGS = ["Held out", "Loss over CatBoost's", "Over a constant's", "Reported over true"]


def measure(folder):
    train, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    peers, y = json.loads((folder / "peers.json").read_text()), test["target"].to_numpy()
    regression = pd.api.types.is_numeric_dtype(train["target"])
    started = time.perf_counter()
    model = xnn.train(train, target="target", regression=regression)
    seconds, coverage = time.perf_counter() - started, np.nan
    if regression:
        loss, reported = root_mean_squared_error(y, model.predict(test)), model.summary["rmse"]
        low, high = model.predict_interval(test, 0.9)
        coverage = np.mean((low <= y) & (y <= high))
    else:
        loss = log_loss(y, model.predict_proba(test).astype(float), labels=model.classes)
        reported = model.summary["log_loss"]
    ratios = [loss / peers["catboost"], loss / peers["constant"], reported / loss]
    return model.summary["split"], ratios, coverage, seconds


def row(name, split, ratios, coverage, seconds):
    cells = [name, split, *(f"{x:.2f}" for x in ratios), f"{coverage:.0%}", f"{seconds:.1f}"]
    print("|", " | ".join(cells).replace("nan%", ""), "|", flush=True)


def show(folders):
    """A row for each folder; then the geometric means, the mean coverage and the summed time."""
    print("|", " | ".join(["Table", *HEADINGS, "90% interval", "Seconds"]), "|")
    results = []
    for folder in folders:
        results.append(measure(folder))
        row(folder.name, *results[-1])
    _, ratios, coverages, seconds = zip(*results, strict=True)
    row("All", "", np.exp(np.log(ratios).mean(axis=0)), np.nanmean(coverages), sum(seconds))
