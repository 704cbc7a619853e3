"""xnn beside boosted trees and other networks on a folder of tables: python bench/tables.py FOLDER

Each table is a CSV file whose last column is the target: classes if it is text or has at most 30
values, else amounts. A quarter of the rows is the test set. The loss is log loss or RMSE. A time
is that of a fit in a warm process; `--run command` times xnn's whole default command. Results are
added to --results as they come, and those found there are not repeated.

FOLDER may instead hold tables that come split, as given_splits.py describes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import given_splits
import xnn

MOST_CLASSES = 30
RECIPES = ("fast", "default", "best")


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
    amounts = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((text, text_columns(x)), remainder=amounts), model)


def sklearn_mlp(x, classes):
    """With early stopping and scaled targets, without which it does far worse."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPClassifier, MLPRegressor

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


def with_peer(name, table, classes, train, test):
    (model, x), y = PEERS[name](table.iloc[:, :-1], classes), table.iloc[:, -1].to_numpy()
    started = time.perf_counter()
    model.fit(x.iloc[train], y[train])
    result = {"seconds": time.perf_counter() - started}
    if not classes:
        return result | {"loss": root_mean_squared_error(y[test], model.predict(x.iloc[test]))}
    probabilities = model.predict_proba(x.iloc[test])
    return result | {"loss": log_loss(y[test], probabilities, labels=model.classes_)}


def with_command(_, table, classes, train, test):
    with tempfile.TemporaryDirectory() as folder:
        table.iloc[train].to_csv(path := Path(folder, "train.csv"), index=False)
        command = [sys.executable, "-m", "xnn", "train", path, "--target", "-1", "--out", folder]
        command.append("--classes" if classes else "--regression")
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return {"seconds": time.perf_counter() - started}


def with_xnn(recipe, table, classes, train, test):
    rows, started = table.iloc[train], time.perf_counter()
    model = xnn.train(rows, target=table.columns[-1], regression=not classes, recipe=recipe)
    result = {"seconds": time.perf_counter() - started}
    x, y = table.iloc[test, :-1], table.iloc[test, -1].to_numpy()
    if classes:
        probabilities = model.predict_proba(x).astype(float)
        return result | {"loss": log_loss(y, probabilities, labels=model.classes)}
    low, high = model.predict_interval(x, 0.9)
    result["coverage"] = float(np.mean((low <= y) & (y <= high)))
    return result | {"loss": root_mean_squared_error(y, model.predict(x))}


RUNS = (
    dict.fromkeys(RECIPES, with_xnn) | {"command": with_command} | dict.fromkeys(PEERS, with_peer)
)


def measure(options, results):
    warm = set()
    for seed in range(options.splits):
        for path in options.paths:
            table = pd.read_csv(path)
            y = table.iloc[:, -1]
            classes = not pd.api.types.is_numeric_dtype(y) or y.nunique() <= MOST_CLASSES
            rows = train_test_split(
                np.arange(len(y)), random_state=seed, stratify=y if classes else None
            )
            for name in options.run:
                if (key := f"{path.stem} {name} {seed}") not in results:
                    if name not in warm:  # imports and the like are not timed
                        RUNS[name](name, table, classes, rows[0][:500], rows[0][:500])
                        warm.add(name)
                    results[key] = RUNS[name](name, table, classes, *rows)
                    options.results.write_text(json.dumps(results, indent=1))
                    print(key, results[key], file=sys.stderr, flush=True)


def show(options, results):
    """Tables of the mean loss over CatBoost's, and of the median seconds."""

    def each(table, name, field):
        keys = (f"{table} {name} {seed}" for seed in range(options.splits))
        return [results[key][field] for key in keys if field in results.get(key, ())]

    def ratio(table, name):
        pairs = zip(each(table, name, "loss"), each(table, "catboost", "loss"), strict=False)
        return np.exp(np.mean([np.log(ours / theirs) for ours, theirs in pairs] or np.nan))

    def row(*cells):
        print("|", " | ".join(cells).replace("nan", ""), "|")

    tables = [path.stem for path in options.paths]
    names = [name for name in RUNS if any(each(table, name, "seconds") for table in tables)]
    others = [name for name in names if name not in ("catboost", "command")]
    ratios = np.array([[ratio(table, name) for name in others] for table in tables])
    row("Loss", "CatBoost", *others, "90% interval")
    for table, own in zip(tables, ratios, strict=True):
        loss, covered = np.mean(each(table, "catboost", "loss")), each(table, "default", "coverage")
        coverage = f"{min(covered):.1%} to {max(covered):.1%}" if covered else ""
        row(table, f"{loss:.4g}", *(f"{x:.3f}" for x in own), coverage)
    row("Geometric mean", "1", *(f"{x:.3f}" for x in np.exp(np.log(ratios).mean(axis=0))), "")
    row("Median", "1", *(f"{x:.3f}" for x in np.median(ratios, axis=0)), "")
    row("Wins", "", *(str(x) for x in (ratios < 1).sum(axis=0)), "")
    seconds = np.array(
        [[np.median(each(t, n, "seconds") or np.nan) for n in names] for t in tables]
    )
    print()
    row("Seconds", *names)
    for table, own in zip([*tables, "Sum"], [*seconds, seconds.sum(axis=0)], strict=True):
        row(table, *(f"{x:.2f}" for x in own))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    usual = [name for name in RUNS if name != "realmlp"]
    parser.add_argument("--run", nargs="*", default=usual, choices=RUNS)
    parser.add_argument("--tables", nargs="*", help="by default, all in the folder")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--results", type=Path, default=Path("runs/tables.json"))
    options = parser.parse_args()
    folders = sorted(path.parent for path in options.folder.glob("*/train.csv.gz"))
    paths = folders or sorted(options.folder.glob("*.csv"))
    options.paths = [path for path in paths if not options.tables or path.stem in options.tables]
    options.results.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    with warnings.catch_warnings(action="ignore"):
        if folders:
            given_splits.show(options.paths)
        else:
            measure(options, results)
            show(options, results)


if __name__ == "__main__":
    main()
