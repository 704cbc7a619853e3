"""Text, and tables of few rows.

python bench/text.py splits FOLDER...   # the loss over the best peer's; see given_splits.py
python bench/text.py skrub FOLDER...    # the same for skrub with CatBoost
python bench/text.py folds FOLDER...    # training rows and scikit-learn's, over a linear model
python bench/text.py minilm FOLDER...   # the loss with --features minilm, over the default's
python bench/text.py reference MODEL    # a sentence model's embeddings beside transformers'
python bench/text.py reviews ROWS       # time and memory on made-up reviews
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from sklearn import datasets, linear_model, model_selection
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xnn
from xnn.encoders.sentences import embed, find_backbone

WORDS, MEAN_WORDS = 50_000, 70


def read(folder, part):
    table = pd.read_csv(Path(folder) / f"{part}.csv.gz")
    return table.drop(columns="target"), table["target"].to_numpy()


def loss_of(model, x, y, classes):
    if classes is None:
        return root_mean_squared_error(y, model.predict(x))
    return log_loss(y, model.predict_proba(x).astype(float), labels=classes)


def fit_xnn(x, y, regression):
    return xnn.train(x, y, regression=regression)


def fit_skrub(x, y, regression):
    from catboost import CatBoostClassifier, CatBoostRegressor
    from skrub import TableVectorizer

    trees = CatBoostRegressor if regression else CatBoostClassifier
    return make_pipeline(TableVectorizer(), trees(verbose=0, allow_writing_files=False)).fit(x, y)


def fit_linear(x, y, regression):
    tuned = linear_model.RidgeCV(np.logspace(-6, 4, 30))
    if not regression:
        tuned = linear_model.LogisticRegressionCV(cv=3, scoring="neg_log_loss", max_iter=300)
    return make_pipeline(SimpleImputer(), StandardScaler(), tuned).fit(x, y)


def on_splits(fit, folders):
    ratios = []
    for folder in map(Path, folders):
        (x, y), started = read(folder, "train"), time.perf_counter()
        regression = y.dtype.kind in "if"
        model, seconds = fit(x, y, regression), time.perf_counter() - started
        loss = loss_of(model, *read(folder, "test"), None if regression else np.unique(y))
        ratios.append(loss / min(json.loads((folder / "peers.json").read_text()).values()))
        print(f"{folder.name}: {loss:.4g}, {ratios[-1]:.3f} of the best peer's, {seconds:.1f} s")
    print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.3f}")


def with_minilm(folders):
    for rows in (300, None):
        ratios = []
        for folder in map(Path, folders):
            (x, y), test = read(folder, "train"), read(folder, "test")
            regression, losses = y.dtype.kind in "if", []
            for features in (None, "minilm"):
                model = xnn.train(x[:rows], y[:rows], regression=regression, features=features)
                losses.append(loss_of(model, *test, model.classes))
            ratios.append(losses[1] / losses[0])
            print(f"{folder.name}, {len(y[:rows]):,} rows: {ratios[-1]:.3f}", flush=True)
        print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.3f}")


def beside_reference(name):
    """The largest difference from the recipe on the model's card, which pads its batches."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    texts = ["Hi", "Où est la gare ?", "今天天气很好 🙂", "A long tale. " * 200, "NOT bad, £3/wk!"]
    backbone = find_backbone(name)
    limits = json.loads(Path(hf_hub_download(name, "sentence_bert_config.json")).read_text())
    words = AutoTokenizer.from_pretrained(name)(
        texts,
        padding=True,
        truncation=True,
        max_length=limits["max_seq_length"],
        return_tensors="pt",
    )
    with torch.no_grad():
        tokens = AutoModel.from_pretrained(name)(**words)[0] * words["attention_mask"][..., None]
    wanted = torch.nn.functional.normalize(tokens.sum(1)).numpy()
    print(f"Largest difference: {abs(embed(backbone, texts) - wanted).max():.1e}")


def on_folds(folders):
    tables = {Path(folder).name: read(folder, "train") for folder in folders}
    for name in ("iris", "breast_cancer", "wine", "diabetes"):
        tables[name] = getattr(datasets, f"load_{name}")(return_X_y=True)
    for name, (x, y) in tables.items():
        x, regression = np.asarray(x, float), y.dtype.kind == "f"
        kind = (
            model_selection.RepeatedKFold if regression else model_selection.RepeatedStratifiedKFold
        )
        classes = None if regression else np.unique(y)
        losses = [
            [
                loss_of(fit(x[a], y[a], regression), x[b], y[b], classes)
                for fit in (fit_xnn, fit_linear)
            ]
            for a, b in kind(n_splits=5, n_repeats=2, random_state=1).split(x, y)
        ]
        own, linear = np.mean(losses, axis=0)
        print(f"{name}: {own:.4g}, {own / linear:.2f} of a tuned linear model's", flush=True)


def on_reviews(rows):
    """Words follow Zipf's law, and the label the sum of their hidden scores."""
    import resource

    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("etaoinshrdlu"), 3 + n % 5)) for n in range(WORDS)]
    scores, texts, sums = random.normal(size=WORDS), [], []
    for length in 1 + random.geometric(1 / MEAN_WORDS, rows):
        chosen = (WORDS ** random.random(length)).astype(int)
        texts.append(" ".join([words[n] for n in chosen.tolist()]))
        sums.append(scores[chosen].mean())
    table, started = pd.DataFrame({"review": texts}), time.perf_counter()
    model = xnn.train(table, np.array(sums) > np.median(sums))
    seconds, peak = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    print(
        f"{sum(map(len, texts)) / 1e6:.0f} MB of text: {seconds:.1f} s, {peak / 1e6:.2f} GB, a "
        f"file of {len(model.to_bytes()) / 1e6:.0f} MB, accuracy {model.summary['accuracy']:.3f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    match sys.argv[1:]:
        case ["splits" | "skrub" as part, *folders]:
            on_splits(fit_xnn if part == "splits" else fit_skrub, folders)
        case ["minilm", *folders]:
            with_minilm(folders)
        case ["reference", name]:
            beside_reference(name)
        case ["folds", *folders]:
            on_folds(folders)
        case ["reviews", rows]:
            on_reviews(int(rows))
        case _:
            sys.exit(__doc__)
