"""Intervals that follow the row, beside those of one width: bench/intervals.py TABLE.csv...

Each table's last column is the target, and its last fifth is the test set. The rival is the same
model with constant margins, taken from its errors on that set to give the same coverage.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import xnn
from xnn.workflows.combine import ensemble


def timed_fit(table):
    """The model, and the share of its fit's time that went on its intervals."""
    calibrate, spent = ensemble.calibrate, []

    def timed(*arguments):
        started = time.perf_counter()
        calibration = calibrate(*arguments)
        spent.append(time.perf_counter() - started)
        return calibration

    ensemble.calibrate, started = timed, time.perf_counter()
    model = xnn.train(table, target=table.columns[-1])
    ensemble.calibrate = calibrate
    return model, sum(spent) / (time.perf_counter() - started)


def measure(path):
    table = pd.read_csv(path)
    train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
    model, share = timed_fit(train)
    y, (low, high) = test.iloc[:, -1].to_numpy(), model.predict_interval(test, 0.9)
    coverage, scale = np.mean((low <= y) & (y <= high)), model.outputs.scale
    outputs = scale.encode(model.predict(test)[:, None])
    ends = np.quantile(scale.encode(y[:, None]) - outputs, [(1 - coverage) / 2, (1 + coverage) / 2])
    constant = np.mean(scale.decode(np, outputs + ends[1]) - scale.decode(np, outputs + ends[0]))
    ratio = np.mean(high - low) / constant
    return f"covers {coverage:.1%}, {ratio:.3f} as wide, {share:.1%} of the fit"


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(f"{Path(path).stem:12}", measure(path), flush=True)
