"""Tables that are read in parts, with the thresholds lowered so that small files count as large."""

import gzip
import shutil
from collections import namedtuple
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from xnn import XnnError, train
from xnn.training.stochastic import Training
from xnn.workflows.large import disk, sample
from xnn.workflows.large.disk import DiskRows
from xnn.workflows.run.resume import new_plan
from xnn.workflows.run.runner import Runner
from xnn.workflows.run.store import Store
from xnn.workflows.serve import predict
from xnn_backends import get_backend
from xnn_data import DataError, load_dataset, table_files
from xnn_data.request import Request
from xnn_data.tables.formats import arrow_files, csv_records

ROWS = 6000
QUICK = {"hidden": (8,), "epochs": 2, "folds": 2}


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch, tmp_path):
    monkeypatch.setenv("XNN_SCRATCH", str(tmp_path / "scratch"))
    for module, name, value in (
        (sample, "MOST_WHOLE_BYTES", 1000),
        (sample, "SAMPLE_ROWS", (800, 800)),
        (predict, "LEAST_VALUES", 1000),
        (arrow_files, "PART_VALUES", 4000),
        (csv_records, "BLOCK_BYTES", 40_000),
        (disk, "BLOCK_BYTES", 20_000),
    ):
        monkeypatch.setattr(module, name, value)


def made_up(rows=ROWS, seed=0):
    """A table in which the column `n` tells the rows apart."""
    random = np.random.default_rng(seed)
    a, shop = random.normal(size=rows).round(4), random.choice(list("uvw"), rows)
    label = np.where(a + (shop == "u") + 0.3 * random.normal(size=rows) > 0.3, "yes", "no")
    return pd.DataFrame({"n": random.permutation(rows) + 0.5, "a": a, "shop": shop, "label": label})


def saved(table, path):
    (table.to_parquet if path.suffix == ".parquet" else table.to_csv)(path, index=False)
    return path


def trained_rows(path, table, **options):
    """For each scenario's kind, pairs of the rows that a trial holds out and trains on."""
    cpu = get_backend("cpu")
    rows, plan = new_plan(path, options, cpu)
    rest = DiskRows(rows, plan.scenarios, sample.request_of(options, rows.problem.inputs.schema))
    examples, by_n = Runner.of(rows, cpu, Store("train", None)).examples, table.set_index("n")
    [n] = rows.problem.inputs.sources["n"]
    found = {}
    for scenario in plan.scenarios:
        for trial in scenario.candidates[0].trials:
            blocks = rest.blocks(trial, examples)
            x = [blocks.read(block).x for block in range(len(blocks.sizes))]
            assert list(map(len, x)) == blocks.sizes.tolist()
            pair = rows.x[trial.split.held], np.concatenate(x)
            found.setdefault(scenario.splitter.kind, []).append([by_n.loc[x[:, n]] for x in pair])
    rest.close()
    return found


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_members_train_on_just_the_rows_that_their_splits_allow(tmp_path, suffix):
    table = made_up().assign(
        patient=np.random.default_rng(1).integers(150, size=ROWS),
        date=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS) // 7, "D"),
    )
    found = trained_rows(saved(table, tmp_path / f"t{suffix}"), table, time="date")
    for held, trained in found.pop("time and group"):
        assert trained.date.max() < held.date.min() and not trained.patient.isin(held.patient).any()
    assert set(found) == {"random", "time", "group"}
    for kind, pairs in found.items():
        for held, trained in pairs:
            allowed = {
                "random": ~table.n.isin(held.index),
                "time": table.date < held.date.min(),
                "group": ~table.patient.isin(held.patient),
            }[kind]
            assert sorted(trained.index) == sorted(table.n[allowed])


@pytest.mark.parametrize("spelling", [int, "P{}".format])
def test_small_groups_that_are_scattered_through_the_file_are_found(tmp_path, spelling):
    patients = np.random.default_rng(1).permutation(ROWS) // 2
    table = made_up().assign(patient_id=list(map(spelling, patients)))
    for held, trained in trained_rows(saved(table, tmp_path / "t.csv"), table)["group"]:
        assert sorted(trained.index) == sorted(table.n[~table.patient_id.isin(held.patient_id)])


def test_an_id_that_seldom_repeats_is_no_group(tmp_path):
    table = made_up().assign(order_id=np.random.default_rng(1).integers(20 * ROWS, size=ROWS))
    assert set(trained_rows(saved(table, tmp_path / "t.csv"), table)) == {"random"}


def test_no_copy_of_a_held_out_row_is_trained_on(tmp_path):
    table = made_up(ROWS // 4)
    copies = pd.concat([table] * 4).sample(frac=1, random_state=0)
    for held, trained in trained_rows(saved(copies, tmp_path / "t.parquet"), table)["copies"]:
        assert sorted(trained.index) == sorted(copies.n[~copies.n.isin(held.index)])


def test_a_file_sorted_by_class_trains_as_well_as_a_shuffled_one(tmp_path):
    table, test = made_up(), made_up(seed=1)
    for one in (table, table.sort_values("label")):
        model = train(saved(one, tmp_path / "t.csv"), **QUICK | {"epochs": 6})
        assert "read in parts" in model.summary["notes"][-1]
        assert model.score(test) > 0.9
        assert model.summary["accuracy"] == pytest.approx(model.score(test), abs=0.03)


def test_a_trend_weights_and_a_wild_target_reach_the_rows_on_disk(tmp_path):
    table = made_up().drop(columns="label")
    table["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS) // 4, "D")
    truth = table.a + np.arange(ROWS) / 1000
    table["w"] = np.where(np.arange(ROWS) % 3, 5.0, 1e-4)
    table["target"] = truth + np.where(table.w < 1, 3, 0)
    table.loc[4001, "target"] = 1e9
    path = saved(table, tmp_path / "t.parquet")
    with pytest.warns(UserWarning, match="4001.*far beyond|far beyond.*4001"):
        model = train(path, weight="w", **QUICK | {"epochs": 4})
    assert np.sqrt(np.mean((model.predict(table) - truth) ** 2)) < 0.4
    assert model.summary["split"] == "time"
    assert model.summary["rmse"] < 0.8


def test_what_only_the_last_rows_have_is_learnt_as_in_a_small_file(tmp_path):
    table = made_up().assign(no=np.arange(ROWS), late=np.nan)
    table.loc[ROWS - 6 :, ["shop", "label", "late"]] = "new", "maybe", 2.5
    table.loc[ROWS - 7, ["shop", "a"]] = "once", np.nan
    table.loc[[10, ROWS - 20], "label"] = None
    path = saved(table, tmp_path / "t.csv")
    rows, _ = new_plan(path, {}, get_backend("cpu"))
    whole = load_dataset(path)
    assert rows.problem.inputs.schema == whole.schema
    assert rows.problem.size == len(whole)
    assert set(whole.notes) < set(rows.notes)
    assert np.isnan(rows.x[:, 1]).any()


@pytest.mark.parametrize("label", ["Total", None])
def test_a_closing_total_is_left_out_and_named_once(tmp_path, label):
    table = made_up().drop(columns="label").assign(y=lambda own: own.a + 20)
    total = pd.DataFrame([table.sum(numeric_only=True)]).assign(shop=label)
    model = train(saved(pd.concat([table, total]), tmp_path / "t.csv"), target="y", **QUICK)
    assert sum(f"{ROWS + 2}" in note for note in model.summary["notes"]) == 1
    assert np.nanmax(model.inputs.ranges) <= ROWS


@pytest.mark.parametrize("others", [[], ["a", "shop"]])
def test_text_is_learnt_in_parts(tmp_path, monkeypatch, others):
    monkeypatch.setattr(table_files, "MOST_PART_ENTRIES", 40_000)
    words = [
        "good",
        "bad",
        "fine",
        "late",
        "cold",
        "warm",
        "staff",
        "food",
        "order",
        "price",
        "never",
        "awful",
        "quick",
        "slow",
        "tea",
    ]
    drawn = np.random.default_rng(0).choice(words, (ROWS + 500, 6))
    table = made_up(ROWS + 500)[others].assign(review=list(map(" ".join, drawn)))
    table["label"] = np.isin(drawn, ["bad", "awful"]).any(axis=1)
    path = saved(table[:ROWS], tmp_path / "t.parquet")
    model = train(path, **QUICK)
    assert model.summary["read_in_parts"]
    assert model.score(table[ROWS:]) > 0.95
    assert list(model.inputs.sources) == [*others, "review"]


def shops(rows, count, signal=1):
    random = np.random.default_rng(rows)
    own, shop = np.random.default_rng(0).normal(size=count), random.integers(count, size=rows)
    target = signal * own[shop] + 0.5 * random.normal(size=rows)
    kinds = [f"k{n}x" for n in shop]
    return pd.DataFrame({"kind": kinds, "a": random.normal(size=rows), "target": target})


@pytest.mark.filterwarnings("ignore:Column .kind. has a value outside")
@pytest.mark.parametrize("count", [400, 1500])  # the second hardly repeats in the sample
@pytest.mark.parametrize("classes", [0, 3])
def test_a_large_category_is_learnt_from_all_rows(tmp_path, count, classes):
    table, test = shops(20_000, count), shops(2000, count)
    for one in (table, test) if classes else ():
        one["target"] = np.array(list("abc"))[np.digitize(one.target, [-0.5, 0.5])]
    parts, whole = (train(one, **QUICK) for one in (saved(table, tmp_path / "t.parquet"), table))
    assert parts.inputs.schema == whole.inputs.schema
    assert parts.summary["notes"][:-1] == whole.summary["notes"]
    assert parts.score(test) > whole.score(test) - 0.03
    reported = parts.summary["accuracy" if classes else "r2"]
    assert reported == pytest.approx(parts.score(test), abs=0.05)


@pytest.mark.filterwarnings("ignore:Column .kind. has a value outside")
def test_a_large_category_learns_nothing_from_noise(tmp_path):
    table, test = shops(20_000, 1500, signal=0), shops(2000, 1500, signal=0)
    model = train(saved(table, tmp_path / "t.parquet"), **QUICK)
    assert abs(model.summary["r2"]) < 0.02
    assert abs(model.score(test)) < 0.02


def test_no_held_out_target_reaches_a_mean(tmp_path):
    path = saved(shops(ROWS, 150), tmp_path / "t.parquet")
    rows, plan = new_plan(path, QUICK, get_backend("cpu"))
    tables = []
    for shift in (0, 100):
        rows.y[plan.trials[0].split.held] += shift
        rest = DiskRows(rows, plan.scenarios, sample.request_of({}, rows.problem.inputs.schema))
        with closing(rest):
            tables.append(rest.refitted(rows, plan).trials[0].encoder.stages[0].arrays[1])
    assert np.array_equal(*tables)
    means = pd.read_parquet(path).groupby("kind").target.mean()
    assert np.corrcoef(tables[0][:-1, 0], means)[0, 1] > 0.995


def test_memory_alone_decides_and_text_takes_more(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MOST_WHOLE_BYTES", 2**33)
    plain = saved(made_up(), tmp_path / "plain.parquet")
    texts = made_up().assign(review=[f"a fine stay in room {n} for us" for n in range(ROWS)])
    texts = saved(texts, tmp_path / "texts.parquet")
    for memory, in_parts in ((10**6, [1, 1]), (4 * 10**6, [0, 1]), (10**9, [0, 0])):
        monkeypatch.setattr(sample, "memory_limit", lambda memory=memory: memory)
        assert [bool(sample.sample_rows(path, {})) for path in (plain, texts)] == in_parts


@pytest.mark.parametrize("tested", [200, 3000])
def test_a_test_part_is_scored_and_never_trained_on(xnn, tmp_path, tested):
    table = made_up().assign(split=np.where(np.arange(ROWS) < tested, "test", "train"))
    table.to_parquet("parts", partition_cols=["split"])
    model = train("parts", out="out", **QUICK)
    assert f"train on its {ROWS - tested:,} rows" in "".join(model.summary["notes"])
    assert "split" not in model.inputs.sources
    assert model.summary["accuracy"] == pytest.approx(model.score(table[:tested]), abs=0.04)
    scored = xnn.json("evaluate", "out/model.safetensors", "--data", "parts")["results"][0]
    assert scored["accuracy"] == pytest.approx(model.score(table[:tested]))
    shutil.rmtree("parts/split=test")
    Path("parts/split=test").mkdir()
    saved(made_up(50).drop(columns="label"), Path("parts/split=test/unlabelled.parquet"))
    assert sample.sample_rows("parts", {}).test is None


def test_a_lack_of_memory_is_named(xnn, tmp_path, monkeypatch):
    path = saved(made_up(), tmp_path / "t.parquet")
    for error in (MemoryError(), RuntimeError("can't start new thread")):
        monkeypatch.setattr(Runner, "run", Mock(side_effect=error))
        with pytest.raises(XnnError, match="not enough memory"):
            train(path, **QUICK)
    monkeypatch.setattr(table_files, "process_limit", lambda: 10**8)
    monkeypatch.setattr(table_files, "ARROW_BYTES", 2**60)
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    assert "not enough memory" in xnn.error("train", path)


@pytest.mark.parametrize("cell", ["oops", "1,2"])
def test_a_bad_cell_in_the_last_part_is_named_by_its_row(tmp_path, cell):
    path = saved(made_up(), tmp_path / "t.csv")
    path.write_text(path.read_text() + f"0.25,{cell},u,no\n" + "0.75,1,u,no\n")
    with pytest.raises(DataError, match=f"row {ROWS + 2}"):
        train(path)


def test_quotes_packing_and_encodings_are_read_as_in_a_whole_file(tmp_path):
    shops = ['"two\r\nlines"', '5" pipe', '"say ""a,b"""', "café"]
    lines = ["Exported today", "", "a,shop,label"]
    lines += [f"{n / 8},{shops[n % 4]},{n % 2}" for n in range(ROWS)]
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress("\r\n".join(lines).encode("cp1252")))
    whole = load_dataset(path, encoding="cp1252")
    request = Request(schema=whole.schema, labelled=True, encoding="cp1252")
    parts = list(table_files.read_in_parts(table_files.open_table(path, request), request, ""))
    assert len(parts) > 2
    assert np.array_equal(np.concatenate([part.x for part in parts]), whole.x)
    assert [name for part in parts for name in part.names] == list(whole.names)


def test_rows_of_empty_cells_get_answers_wherever_a_part_ends(tmp_path):
    path = tmp_path / "t.csv"
    rows = (f"{n},{n % 7}.5\n" + ",\n" * 9 * (n > 300) for n in range(ROWS))
    path.write_text("a,b\n" + "".join(rows) + "1,2\n")
    request = Request(schema=load_dataset(path).schema, labelled=False)
    parts = table_files.read_in_parts(table_files.open_table(path, request), request, "")
    assert sum(map(len, parts)) == len(path.read_text().splitlines()) - 1


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_partitioned_folder_is_one_table(tmp_path, suffix):
    table, folder = made_up(), tmp_path / "parts"
    for shop, own in table.groupby("shop"):
        (folder / f"shop={shop}").mkdir(parents=True)
        for half in (0, 1):
            saved(own.drop(columns="shop")[half::2], folder / f"shop={shop}/part-{half}{suffix}")
    assert sorted(load_dataset(folder).columns) == ["a", "n", "shop=u", "shop=v", "shop=w"]
    for held, trained in trained_rows(folder, table, split="random")["random"]:
        assert sorted([*held.index, *trained.index]) == sorted(table.n)
    saved(table[["a", "label"]], folder / f"shop=w/part-2{suffix}")
    with pytest.raises(DataError, match="part-2"):
        train(folder)


def test_a_stopped_run_resumes_to_the_same_model_and_only_on_the_same_table(tmp_path, monkeypatch):
    table = made_up().assign(kind=shops(ROWS, 150).kind)
    path, out = saved(table, tmp_path / "t.parquet"), tmp_path / "out"
    options = {"hidden": (8,), "epochs": 3, "validation_fraction": 0.2, "refit": False}
    unbroken, finish = train(path, **options), Training._finish_epochs

    def stopping(self, losses):
        if self.progress.epoch == 1:
            raise KeyboardInterrupt
        finish(self, losses)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "_finish_epochs", stopping)
        train(path, out=out, checkpoint_seconds=0, **options)
    assert Store("train", out).checkpoint_paths()
    other = saved(table.assign(a=[*table.a[:-1], 9.0]), tmp_path / "other.parquet")
    with pytest.raises(XnnError, match="holds another run"):
        train(other, out=out, resume=True)
    assert train(path, out=out, resume=True).to_bytes() == unbroken.to_bytes()
    assert "had finished" in train(path, out=out, resume=True).summary["notes"][0]
    assert not any((tmp_path / "scratch").iterdir())


def test_workers_read_the_table_themselves(tmp_path, monkeypatch):
    for module, name in ((arrow_files, "PART_VALUES"), (disk, "BLOCK_BYTES")):
        monkeypatch.setattr(module, name, 2**20)  # one part and one block, as on the worker
    distributed = pytest.importorskip("distributed")
    path = saved(made_up().assign(kind=shops(ROWS, 150).kind), tmp_path / "t.parquet")
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, scheduler_kwargs=pages, **loopback) as cluster:
        model = train(path, scheduler=cluster.scheduler_address, device="cpu", **QUICK)
    assert model.to_bytes() == train(path, device="cpu", **QUICK).to_bytes()


def test_what_does_not_fit_is_refused_before_any_work(xnn, tmp_path, monkeypatch):
    path = saved(made_up(), tmp_path / "t.parquet")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert "XNN_SCRATCH" in xnn.error("train", path, "--out", "out")
    monkeypatch.setattr(sample, "memory_limit", lambda: 1000)
    assert "--solver lbfgs cannot be used" in xnn.error("train", path, "--solver", "lbfgs")
    monkeypatch.setattr(sample, "MAX_STREAMED_VALUES", 2000)
    assert "over the limit of 2,000" in xnn.error("train", path)
    assert not Path("out").exists()


@pytest.mark.parametrize("target", ["label", "shop", "a"])
def test_answers_and_scores_in_parts_are_those_of_the_whole(xnn, tmp_path, monkeypatch, target):
    train(made_up(300), target=target, **QUICK).save("m.safetensors")
    table = made_up(seed=1).assign(extra=np.arange(ROWS, dtype=float), w=np.arange(ROWS) % 3)
    table.loc[[5, ROWS - 5], ["shop", "label", "extra"]] = "new", "new", np.nan
    table.loc[ROWS - 1, "extra"] = 0.5
    path, results = saved(table, tmp_path / "t.parquet"), []
    for least in (1000, 10**9):
        monkeypatch.setattr(predict, "LEAST_VALUES", least)
        ran = xnn("predict", "m.safetensors", path, "--keep", "extra", "--out", "p.parquet")
        scored = xnn.json("evaluate", "m.safetensors", "--data", path, "--weight", "w")
        results.append((pd.read_parquet("p.parquet"), ran.err, scored.pop("results")[0], scored))
    parts, whole = results
    pd.testing.assert_frame_equal(parts[0], whole[0], atol=1e-5)
    assert [line for line in parts[1].splitlines() if "━" not in line] == whole[1].splitlines()
    for name, value in whole[2].items():
        is_binned = name in ("auc", "average_precision")
        assert parts[2][name] == pytest.approx(value, abs=1e-3 if is_binned else 1e-6)
    assert parts[3] == whole[3]


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("missing", [slice(3000, 3001), slice(1, None, 2)])
def test_rows_that_lack_one_of_their_targets_are_learnt_and_scored(tmp_path, regression, missing):
    table = made_up().drop(columns="label")
    table = table.assign(high=(table.a > 0) * 1.0, at_u=(table.shop == "u") * 1.0)
    table.iloc[missing, -1] = np.nan
    path = saved(table, tmp_path / "table.parquet")
    options = {"target": ["high", "at_u"], "regression": regression, **QUICK}
    [(held, trained), _] = trained_rows(path, table, **options)["random"]
    assert len(held) + len(trained) == ROWS
    model = train(path, **options)
    assert model.summary["read_in_parts"]
    metric, [scored] = predict.rank({"model": model}, path)
    assert scored.examples == ROWS
    assert scored.scores["r2" if regression else "accuracy"] == pytest.approx(model.score(table))
    assert scored.scores[metric] > 0.7
