"""Time the default ensemble's predictions beside ONNX Runtime's: python bench/ensemble.py [TABLE]

ONNX Runtime runs the same model, exported, and is handed its input matrix. xnn's time includes
making that matrix from a data frame. Without a TABLE, the data is made up.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.datasets import make_friedman1

import xnn
from xnn.export import export_onnx

ROWS, ROUNDS = 10_000, 9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="a CSV file with a column named target")
    if path := parser.parse_args().table:
        frame = pd.read_csv(path)
    else:
        x, y = make_friedman1(ROWS, 12, noise=1, random_state=0)
        frame = pd.DataFrame(x).add_prefix("x").assign(target=y)
    model, rows = xnn.train(frame, device="cpu"), frame.sample(ROWS, replace=True, random_state=0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    dtype = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    inputs = {"x": model.inputs.matrix(rows)[:].astype(dtype)}
    calls = {"xnn": lambda: model.predict(rows), "onnxruntime": lambda: session.run(None, inputs)}
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(0.15)  # for the other's threads to stop spinning
            started = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - started)
    ours, theirs = (1000 * statistics.median(found) for found in times.values())
    print(f"{model}\nxnn {ours:.1f} ms, ONNX Runtime {theirs:.1f} ms: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
