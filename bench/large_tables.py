"""xnn beside boosted trees on made-up large tables: python bench/large_tables.py [TABLE...]

`million` has a million rows of 16 numbers, 3,000 shops and a small category. `names` has 300,000
rows and 30,000 categories, whose frequencies follow Zipf's law. Each contestant fits in a process
of its own, whose peak memory is given. The loss is log loss or RMSE, on 100,000 further rows.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd

TEST_ROWS = 100_000


def named(prefix, codes):
    return pd.Categorical.from_codes(codes, [f"{prefix}{n}x" for n in range(codes.max() + 1)])


def million(rows=1_000_000):
    random, rows = np.random.default_rng(0), rows + TEST_ROWS
    table = pd.DataFrame(random.standard_normal((rows, 16), np.float32)).add_prefix("x")
    shop, region = random.integers(3000, size=rows), random.integers(5, size=rows)
    level, slope = random.normal(size=(2, 3000))
    z = level[shop] + 0.5 * slope[shop] * table.x0 + 0.3 * region - 0.6
    z += np.sin(2 * table.x1) + table.x2 * table.x3 + abs(table.x4) - 0.8 + 0.3 * table.x5
    y = random.random(rows) < 1 / (1 + np.exp(-1.5 * z))
    return table.assign(shop=named("s", shop), region=named("r", region)), y.to_numpy()


def names(rows=300_000):
    random, rows = np.random.default_rng(0), rows + TEST_ROWS
    shares = 1 / np.arange(30, 30_030) ** 0.6
    name = random.choice(30_000, rows, p=shares / shares.sum())
    table = pd.DataFrame({"name": named("n", name), "age": random.normal(size=rows)})
    y = random.normal(size=30_000)[name] + 0.3 * table.age + 0.6 * random.normal(size=rows)
    return table, y.to_numpy()


def with_xnn(x, y, **options):
    import xnn

    model = xnn.train(x, y, **options)
    return model.predict_proba if y.dtype == bool else model.predict


def with_xnn_all(x, y):
    """With the categories in fewer than five rows too, which a model does not store by default."""
    return with_xnn(x, y, min_category_rows=1)


def with_lightgbm(x, y):
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMClassifier if y.dtype == bool else LGBMRegressor)(verbose=-1).fit(x, y)
    return getattr(model, "predict_proba", model.predict)


def with_catboost(x, y):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind, text = (
        CatBoostClassifier if y.dtype == bool else CatBoostRegressor,
        x.select_dtypes("category"),
    )
    model = kind(cat_features=list(text), verbose=False, allow_writing_files=False).fit(x, y)
    return model.predict_proba if y.dtype == bool else model.predict


def with_mean(x, y):
    """The plain mean of each value of the first categorical column."""
    column = x.select_dtypes("category").columns[0]
    means = pd.Series(y, x.index, float).groupby(x[column], observed=True).mean()
    return lambda new: new[column].astype(str).map(means).fillna(y.mean()).to_numpy()


TABLES = {"million": million, "names": names}
CONTESTANTS = {
    f.__name__[5:]: f for f in (with_xnn, with_xnn_all, with_lightgbm, with_catboost, with_mean)
}


def measure(table, contestant):
    x, y = TABLES[table]()
    CONTESTANTS[contestant](x[:5000], y[:5000])  # imports
    started = time.perf_counter()
    predict = CONTESTANTS[contestant](x[:-TEST_ROWS], y[:-TEST_ROWS])
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    said, y = predict(x[-TEST_ROWS:]).reshape(TEST_ROWS, -1)[:, -1], y[-TEST_ROWS:]
    if y.dtype == bool:
        loss = -np.mean(np.log(np.where(y, said, 1 - said).clip(1e-7)))
    else:
        loss = np.sqrt(np.mean((said - y) ** 2))
    return {"seconds": round(seconds, 1), "peak MB": round(peak), "loss": round(float(loss), 4)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument(
        "--run", nargs="*", default=["xnn", "lightgbm", "mean"], choices=CONTESTANTS
    )
    parser.add_argument("--here", action="store_true", help="run in this process")
    options = parser.parse_args()
    for table in options.tables:
        for name in options.run:
            if options.here:
                with warnings.catch_warnings(action="ignore"):
                    print(table, name, json.dumps(measure(table, name)), flush=True)
            else:
                subprocess.run(
                    [sys.executable, __file__, table, "--run", name, "--here"], check=True
                )


if __name__ == "__main__":
    main()
