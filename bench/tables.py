"""xnn beside boosted trees and other networks on tables: python bench/tables.py FOLDER...

Each table is a CSV file, perhaps gzipped, whose last column is the target: classes if it is text
or has two values, else amounts. A quarter of the rows is the test set. The loss is log loss or
RMSE. Results are added to --results as they come, and those found there are not repeated.

Every fit is timed once, in a new process, and each of xnn's recipes has a cache that holds only
the tables before it. xnn's time includes its imports, and a peer's does not. `command` is the whole
of `xnn train` with its report, and `script` a program that imports LightGBM, reads and fits.

A FOLDER may instead hold tables that come split, as given_splits.py describes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

RECIPES = ("fast", "default", "best")
LIGHTGBM_SCRIPT = """
import sys, lightgbm, pandas
table = pandas.read_csv(sys.argv[1])
x, y = table.iloc[:, :-1].set_axis(range(table.shape[1] - 1), axis=1), table.iloc[:, -1]
x = x.astype({name: "category" for name in x if not pandas.api.types.is_numeric_dtype(x[name])})
kind = lightgbm.LGBMClassifier if sys.argv[2] == "--classes" else lightgbm.LGBMRegressor
kind(verbose=-1).fit(x, y)
"""


def text_columns(x):
    return [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]


def catboost(x, classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if classes else CatBoostRegressor
    model = kind(cat_features=text_columns(x), verbose=False, allow_writing_files=False)
    return model, x.fillna(dict.fromkeys(text_columns(x), "missing"))


def lightgbm(x, classes):
    from lightgbm import LGBMClassifier, LGBMRegressor

    x = x.astype(dict.fromkeys(text_columns(x), "category")).set_axis(range(x.shape[1]), axis=1)
    return (LGBMClassifier if classes else LGBMRegressor)(verbose=-1), x


def encoded(x, model):
    """`model` behind the usual preparation: standardised amounts, and one-hot text."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    amounts = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((text, text_columns(x)), remainder=amounts), model)


def sklearn_mlp(x, classes):
    """With early stopping and scaled targets, without which it does far worse."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.preprocessing import StandardScaler

    model = (MLPClassifier if classes else MLPRegressor)(early_stopping=True, random_state=0)
    model = model if classes else TransformedTargetRegressor(model, transformer=StandardScaler())
    return encoded(x, model), x


def linear(x, classes):
    from sklearn.linear_model import LogisticRegression, RidgeCV

    return encoded(x, LogisticRegression(max_iter=1000) if classes else RidgeCV()), x


def realmlp(x, classes):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    # As its authors advise for log loss. It takes no missing amounts.
    calibrated = {"val_metric_name": "cross_entropy", "use_ls": False} if classes else {}
    kind = RealMLP_TD_Classifier if classes else RealMLP_TD_Regressor
    x = x.fillna(x.median(numeric_only=True)).fillna(dict.fromkeys(text_columns(x), "missing"))
    model = kind(device="cpu", random_state=0, **calibrated)
    return model, x.astype(dict.fromkeys(text_columns(x), "category"))


PEERS = {f.__name__: f for f in (catboost, lightgbm, sklearn_mlp, linear, realmlp)}


def loss_of(y, predicted, classes=None):
    """The RMSE; or given the `classes` of the columns of probabilities, the log loss."""
    from sklearn.metrics import log_loss, root_mean_squared_error  # only once a fit is timed

    if classes is None:
        return root_mean_squared_error(y, predicted)
    return log_loss(y, predicted.astype(float), labels=classes)


def with_peer(name, table, classes, train, test):
    (model, x), y = PEERS[name](table.iloc[:, :-1], classes), table.iloc[:, -1].to_numpy()
    rows, started = x.iloc[train], time.perf_counter()
    model.fit(rows, y[train])
    result, x, y = {"seconds": time.perf_counter() - started}, x.iloc[test], y[test]
    if classes:
        return result | {"loss": loss_of(y, model.predict_proba(x), model.classes_)}
    return result | {"loss": loss_of(y, model.predict(x))}


def with_program(name, table, classes, train, test):
    with tempfile.TemporaryDirectory() as folder:
        table.iloc[train].to_csv(path := Path(folder, "train.csv"), index=False)
        arguments = ["-c", LIGHTGBM_SCRIPT, path]
        if name == "command":
            arguments = ["-m", "xnn", "train", path, "--target", "-1", "--out", folder]
        command = [sys.executable, *arguments, "--classes" if classes else "--regression"]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return {"seconds": time.perf_counter() - started}


def with_xnn(recipe, table, classes, train, test):
    rows, times = table.iloc[train], [time.perf_counter()]
    import xnn

    for _ in range(1 if recipe == "best" else 2):
        model = xnn.train(rows, target=table.columns[-1], regression=not classes, recipe=recipe)
        times.append(time.perf_counter())
    result = dict(zip(("seconds", "again"), np.diff(times).tolist(), strict=False))
    x, y = table.iloc[test, :-1], table.iloc[test, -1].to_numpy()
    if classes:
        loss = loss_of(y, model.predict_proba(x), model.classes)
        return result | {"loss": loss, "reported": model.summary["log_loss"]}
    low, high = model.predict_interval(x, 0.9)
    result["coverage"] = float(np.mean((low <= y) & (y <= high)))
    return result | {"loss": loss_of(y, model.predict(x)), "reported": model.summary["rmse"]}


RUNS = (
    dict.fromkeys(RECIPES, with_xnn)
    | dict.fromkeys(("command", "script"), with_program)
    | dict.fromkeys(PEERS, with_peer)
)


def run(name, path, classes, rows):
    warnings.simplefilter("ignore")
    return RUNS[name](name, pd.read_csv(path), classes, *rows)


def name_of(path):
    return path.name.partition(".")[0]


def measure(options, results, caches):
    from sklearn.model_selection import train_test_split

    for seed in range(options.splits):
        for path in options.paths:
            y = pd.read_csv(path).iloc[:, -1]
            classes = not pd.api.types.is_numeric_dtype(y) or y.nunique() == 2
            rows = train_test_split(
                np.arange(len(y)), random_state=seed, stratify=y if classes else None
            )
            for name in options.run:
                if (key := f"{name_of(path)} {name} {seed}") not in results:
                    os.environ["XNN_CACHE_DIR"] = str(Path(caches, f"{name}-{seed}"))
                    with ProcessPoolExecutor(1, get_context("spawn")) as process:
                        results[key] = process.submit(run, name, path, classes, rows).result()
                    options.results.write_text(json.dumps(results, indent=1))
                    print(key, results[key], file=sys.stderr, flush=True)


def show(options, results):
    """Tables of the loss over CatBoost's, and of the seconds. Splits are averaged geometrically."""
    tables, splits = [name_of(path) for path in options.paths], range(options.splits)

    def columns(field):
        def cell(table, name):
            each = (results.get(f"{table} {name} {seed}", {}) for seed in splits)
            return np.exp(np.mean([np.log(one.get(field, np.nan)) for one in each]))

        cells = [[cell(table, name) for name in RUNS] for table in tables]
        return pd.DataFrame(cells, tables, list(RUNS)).dropna(axis=1, how="all")

    losses, seconds = columns("loss"), columns("seconds").join(columns("again"), rsuffix=" again")
    if "catboost" in losses:
        ratios = losses.div(losses["catboost"], axis=0).assign(catboost=losses["catboost"])
        summary = {
            "Median": ratios.median(),
            "Geometric mean": np.exp(np.log(ratios).mean()),
            "Wins": (ratios < 1).sum(),
            "Above 1.05": (ratios > 1.05).sum(),
        }
        losses = pd.concat([ratios, pd.DataFrame(summary).T.assign(catboost=np.nan)])
    seconds.loc["Sum"] = seconds.sum()
    honesty = (columns("reported") / columns("loss")).dropna(axis=1, how="all")
    honesty = honesty.join(columns("coverage"), rsuffix=" coverage").describe()
    for title, frame in ("Loss", losses), ("Seconds", seconds), ("Reported over true", honesty):
        print(frame.rename_axis(columns=title).to_string(float_format="{:.4g}".format), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    usual = [*RECIPES, "command", "script", "catboost", "lightgbm", "linear"]
    parser.add_argument("--run", nargs="*", default=usual, choices=RUNS)
    parser.add_argument("--tables", nargs="*", help="by default, all in the folders")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--results", type=Path, default=Path("runs/tables.json"))
    options = parser.parse_args()
    split = sorted(path.parent for one in options.folders for path in one.glob("*/train.csv.gz"))
    paths = split or sorted(path for one in options.folders for path in one.glob("*.csv*"))
    options.paths = [one for one in paths if not options.tables or name_of(one) in options.tables]
    options.results.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as caches:
        if split:
            import given_splits

            given_splits.show(options.paths)
        else:
            measure(options, results, caches)
            show(options, results)


if __name__ == "__main__":
    main()
