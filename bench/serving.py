"""The time to answer one row, beside CatBoost's: python bench/serving.py TABLE.csv...

Each table's last column is the target. Both models are asked in turn, so that they share any noise.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

import xnn

ROWS, ROUNDS = 3000, 200


def median_milliseconds(calls):
    times = np.empty((ROUNDS, len(calls)))
    for turn in range(ROUNDS):
        for place, call in enumerate(calls):
            started = time.perf_counter()
            call(turn)
            times[turn, place] = time.perf_counter() - started
    return 1000 * np.median(times, axis=0)


def measure(path):
    table = pd.read_csv(path)[:ROWS]
    x, y = table.iloc[:, :-1], table.iloc[:, -1]
    text = [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]
    x = x.fillna(dict.fromkeys(text, "absent"))
    model = xnn.train(x, y)
    kind = CatBoostRegressor if model.classes is None else CatBoostClassifier
    # A tenth of its usual trees, which can only make it quicker.
    rival = kind(iterations=100, cat_features=text, verbose=0, allow_writing_files=False).fit(x, y)
    frames = [x.iloc[[row]] for row in range(ROUNDS)]
    records = x[:ROUNDS].to_dict("records")
    lists = [list(record.values()) for record in records]
    return median_milliseconds(
        [
            lambda row: model.predict(records[row]),
            lambda row: rival.predict(lists[row]),
            lambda row: model.predict(frames[row]),
            lambda row: rival.predict(frames[row]),
        ]
    )


if __name__ == "__main__":
    print("Milliseconds a row: xnn on a record, CatBoost on a list, and each on a data frame")
    for path in sys.argv[1:]:
        print(f"{Path(path).stem:16}", *(f"{one:8.3f}" for one in measure(path)), flush=True)
