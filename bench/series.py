"""Forecasts of many series, beside seasonal naive and Chronos-2. Prints a Markdown table.

    python bench/series.py FOLDER [SET ...] [--without-chronos]

Each set is a folder with train.csv.gz, test.csv.gz (the next periods) and about.json, which names
the columns of the series, the season and the horizon. The time is `date`, and the target `target`.

xnn runs twice: with no option, and given the horizon and the absolute error. Errors are over those
of seasonal naive. MASE divides each series' mean absolute error by that of seasonal naive within
its training rows, and averages over the series; RMSE pools all test rows. Seconds are of CPU time,
for reading, training and predicting; Chronos-2's leave out loading its weights.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import xnn

CONTEXT, MOST_KNOWN = 1024, 3  # what Chronos-2 gets: values, and columns that are known ahead


class Panel:
    """A set's rows, and the place of each in a matrix of series by periods."""

    def __init__(self, folder):
        self.folder, self.about = folder, json.loads((folder / "about.json").read_text())
        self.train, self.test = (pd.read_csv(folder / f"{n}.csv.gz") for n in ("train", "test"))
        self.rows = pd.concat([self.train, self.test], ignore_index=True)
        self.series = self.rows.groupby(self.about["series"]).ngroup().to_numpy()
        self.periods = np.unique(self.rows["date"], return_inverse=True)[1]
        self.asked = self.series[len(self.train) :], self.periods[len(self.train) :]
        self.origin = self.asked[1].min()
        self.past = self.matrix("target")[:, : self.origin]

    def matrix(self, name):
        values = np.full((self.series.max() + 1, self.periods.max() + 1), np.nan)
        values[self.series, self.periods] = self.rows[name]
        return values

    def filled(self, values):
        return pd.DataFrame(values).ffill(axis=1).bfill(axis=1).to_numpy()

    def naive(self):
        (series, periods), season = self.asked, self.about["season"]
        return self.filled(self.past)[series, (periods - self.origin) % season - season]

    def errors(self, predicted):
        """The MASE and the RMSE. A series that never changes from season to season has no MASE."""
        season, errors = self.about["season"], predicted - self.test["target"].to_numpy()
        changes = pd.DataFrame(abs(self.past[:, season:] - self.past[:, :-season])).mean(axis=1)
        scaled = pd.Series(abs(errors)).groupby(self.asked[0]).mean() / changes[changes > 0]
        return np.array([scaled.mean(), np.sqrt(np.mean(errors**2))])


def run_xnn(panel, **options):
    started, test = time.process_time(), panel.test.drop(columns="target")
    model = xnn.train(panel.folder / "train.csv.gz", target="target", device="cpu", **options)
    predicted = model.predict(test)
    seconds = time.process_time() - started
    (low, high), truth = model.predict_interval(test), panel.test["target"].to_numpy()
    reported = model.summary["mae"] / np.mean(abs(predicted - truth))
    return predicted, seconds, reported, np.mean((low <= truth) & (truth <= high))


def run_chronos(panel, pipeline):
    numeric = panel.rows.drop(columns=["target", *panel.about["series"]]).select_dtypes("number")
    varying = [name for name in numeric if numeric[name].groupby(panel.series).nunique().max() > 1]
    known = {name: panel.filled(panel.matrix(name)) for name in varying[:MOST_KNOWN]}
    started, origin, inputs = time.process_time(), panel.origin, []
    for number, values in enumerate(panel.past):
        start = max(np.isnan(values).argmin(), origin - CONTEXT)
        inputs.append(
            {
                "target": values[start:],
                "past_covariates": {n: x[number, start:origin] for n, x in known.items()},
                "future_covariates": {n: x[number, origin:] for n, x in known.items()},
            }
        )
    horizon = int(panel.periods.max() + 1 - origin)
    quantiles, _ = pipeline.predict_quantiles(inputs, horizon, quantile_levels=[0.5])
    medians = np.stack([one[0, :, 0].numpy() for one in quantiles])
    return medians[panel.asked[0], panel.asked[1] - origin], time.process_time() - started


def measure(panel, pipeline):
    """One row of the table."""
    naive = panel.errors(panel.naive())
    plain, seconds, reported, covered = run_xnn(panel)
    given = run_xnn(panel, horizon=panel.about["horizon"], loss="absolute_error")[0]
    peer, peer_seconds = run_chronos(panel, pipeline) if pipeline else (plain * np.nan, np.nan)
    plain, given, peer = (panel.errors(one) / naive for one in (plain, given, peer))
    return {
        "RMSE": plain[1],
        "RMSE, Chronos-2": peer[1],
        "MASE": plain[0],
        "MASE, given options": given[0],
        "MASE, Chronos-2": peer[0],
        "Reported over true MAE": reported,
        "Share in the 90% interval": covered,
        "Seconds": seconds,
        "Seconds, Chronos-2": peer_seconds,
    }


def show(name, row):
    cells = (f"{x:.1f}" if title.startswith("Seconds") else f"{x:.3f}" for title, x in row.items())
    print("|", " | ".join([name, *cells]).replace("nan", "–"), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--without-chronos", action="store_true")
    arguments, pipeline, rows = parser.parse_args(), None, []
    if not arguments.without_chronos:
        from chronos import Chronos2Pipeline

        pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    warnings.simplefilter("ignore", xnn.DataWarning)
    names = sorted(path.parent.name for path in arguments.folder.glob("*/about.json"))
    for name in arguments.sets or names:
        rows.append(measure(Panel(arguments.folder / name), pipeline))
        if len(rows) == 1:
            print("| Set |", " | ".join(rows[0]), "|\n|---|" + "---:|" * len(rows[0]))
        show(name, rows[-1])
    table = pd.DataFrame(rows)
    overall = np.exp(np.log(table).mean())
    overall.update(table.filter(like="Seconds").sum(min_count=1))
    show("Geometric mean, or total", overall)


if __name__ == "__main__":
    main()
