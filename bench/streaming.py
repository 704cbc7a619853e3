"""Tables larger than memory: python bench/streaming.py FOLDER --rows 2000000 20000000

Writes the table `million` of large_tables.py with so many rows into FOLDER, and fits it there. Each
contestant runs in a process of its own, and xnn's may have only --cap bytes of data (`ulimit -d`).
The loss is log loss, on 200,000 further rows.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

PART_ROWS, TEST_ROWS = 1_000_000, 200_000
XNN = [sys.executable, "-m", "xnn"]


def made_up(rows, seed):
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng([1, seed])
    x = random.standard_normal((16, rows), np.float32)
    shop, region = random.integers(3000, size=rows), random.integers(5, size=rows)
    level, slope = np.random.default_rng(0).normal(size=(2, 3000))
    z = level[shop] + 0.5 * slope[shop] * x[0] + 0.3 * region - 0.6
    z += np.sin(2 * x[1]) + x[2] * x[3] + abs(x[4]) - 0.8 + 0.3 * x[5]
    columns = {f"x{n}": column for n, column in enumerate(x)}
    for name, codes in (("shop", shop), ("region", region)):
        columns[name] = pa.array([f"{name[0]}{n}x" for n in range(3000)]).take(codes)
    label = random.random(rows) < 1 / (1 + np.exp(-1.5 * z))
    return pa.table(columns | {"label": label.astype(np.int8)})


def write(path, rows, first_seed):
    from pyarrow import csv, parquet

    rows, first_seed = int(rows), int(first_seed)
    kind = csv.CSVWriter if path.endswith(".csv") else parquet.ParquetWriter
    with kind(path, made_up(1, 0).schema) as writer:
        for seed, start in enumerate(range(0, rows, PART_ROWS), first_seed):
            writer.write_table(made_up(min(PART_ROWS, rows - start), seed))


def lightgbm(path, test):
    import pandas as pd
    from lightgbm import LGBMClassifier
    from pyarrow import parquet
    from sklearn.metrics import log_loss

    def read(name):
        if name.endswith(".csv"):
            table = pd.read_csv(name, engine="pyarrow", dtype=dict.fromkeys(texts, "category"))
        else:
            table = parquet.read_table(name, read_dictionary=texts).to_pandas(self_destruct=True)
        return table, table.pop("label")

    texts = ["shop", "region"]
    model, (x, y) = LGBMClassifier(verbose=-1).fit(*read(path)), read(test)
    print(json.dumps({"log_loss": log_loss(y, model.predict_proba(x))}))


def measured(command, cap=None):
    """What a command prints, and its time and peak memory."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=cap and limit) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    seconds = round(time.perf_counter() - started, 1)
    return printed, {"seconds": seconds, "peak MB": round(usage.ru_maxrss * 1024 / 1e6)}


def here(function, *arguments):
    return [sys.executable, __file__, function.__name__, *map(str, arguments)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="*", type=int, default=[1_000_000, 2_000_000, 20_000_000])
    parser.add_argument("--format", default="parquet", choices=["parquet", "csv"])
    choices = ["xnn", "lightgbm", "predict", "evaluate"]
    parser.add_argument("--run", nargs="*", default=choices, choices=choices)
    parser.add_argument("--cap", type=int, default=1_500_000_000)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    test, out = options.folder / "test.parquet", options.folder / "run"
    model = out / "model.safetensors"
    for rows in options.rows:
        path = options.folder / f"{rows}.{options.format}"
        for file, count, seed in ((test, TEST_ROWS, 0), (path, rows, 1)):
            if not file.exists():
                subprocess.run(here(write, file, count, seed), check=True)
        answers = options.folder / f"answers.{options.format}"
        commands = {
            "xnn": [*XNN, "train", path, "--out", out],
            "lightgbm": here(lightgbm, path, test),
            "predict": [*XNN, "predict", model, path, "--out", answers],
            "evaluate": [*XNN, "evaluate", model, "--data", path],
        }
        for name in options.run:
            printed, costs = measured(commands[name], None if name == "lightgbm" else options.cap)
            if name == "xnn":
                printed, _ = measured([*XNN, "evaluate", model, "--data", test, "--json"])
                costs["loss"] = round(json.loads(printed)["results"][0]["log_loss"], 4)
            elif name == "lightgbm":
                costs["loss"] = round(json.loads(printed)["log_loss"], 4)
            print(rows, options.format, name, json.dumps(costs), flush=True)


if __name__ == "__main__":
    if helper := {"write": write, "lightgbm": lightgbm}.get("".join(sys.argv[1:2])):
        helper(*sys.argv[2:])
    else:
        main()
