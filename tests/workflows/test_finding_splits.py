"""Time, groups and copies are found from the values, however the table spells and orders them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xnn
from xnn.cli import main
from xnn.model.serialization import serialize
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.prepare.splitters import find_splitters
from xnn.workflows.prepare.task import choose_task

pytestmark = pytest.mark.filterwarnings("ignore::xnn.DataWarning")

QUICK = {"recipe": "fast"}
START = pd.Timestamp("2021-01-01")


def found(table, **options):
    """The leading kind of split with its column, then any that is only scored."""
    rows = choose_task(read_rows(table, options), options, [])
    splitters = find_splitters(rows, options)[1]
    return [f"{one.kind} {one.column}".strip() for one in (splitters.leading, *splitters.doubtful)]


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table) - table.target) ** 2))


def coverage(model, table):
    return table.target.between(*model.predict_interval(table)).mean()


def monthly(seed, drift=1.0):
    """Eight rows a month for ten years, whose level rises and wanders."""
    random, month = np.random.default_rng(seed), np.repeat(np.arange(120), 8)
    level, x = np.cumsum(random.normal(0.3, 0.3, 120)), random.normal(size=len(month))
    target = 50 + drift * level[month] + 3 * x + random.normal(size=len(month))
    dates = pd.date_range("2010-01-01", periods=120, freq="MS")[month]
    return pd.DataFrame({"date": dates, "x": x, "target": target})


def respelt(table, **columns):
    return table.assign(**{name: how(table.date.dt) for name, how in columns.items()}).drop(
        columns="date"
    )


SPELLINGS = {
    "ISO": lambda t: t.astype({"date": str}),
    "Unix": lambda t: respelt(t, timestamp=lambda d: (t.date - pd.Timestamp(0)).dt.days * 86_400),
    "year and month": lambda t: respelt(t, year=lambda d: d.year, month=lambda d: d.month),
    "month by name": lambda t: respelt(t, Jahr=lambda d: d.year, m=lambda d: d.strftime("%b")),
    "packed": lambda t: respelt(t, period=lambda d: 100 * d.year + d.month),
    "index": lambda t: t.set_index("date"),
}
COARSER = {
    "year": lambda t: respelt(t, season=lambda d: d.year),
    "quarter": lambda t: respelt(t, yr=lambda d: d.year, qtr=lambda d: d.quarter),
    "step": lambda t: respelt(t, step=lambda d: 12 * (d.year - 2010) + d.month),
    "running number": lambda t: respelt(t, PolicyNumber=lambda d: 5000 + np.arange(len(t))),
    "running id": lambda t: respelt(t, order_id=lambda d: [f"A-{n + 7}" for n in range(len(t))]),
    "two dates": lambda t: t.assign(shipped=t.date + pd.to_timedelta(np.arange(len(t)) % 5, "D")),
}


def reordered(table, seed):
    return [table, table.sample(frac=1, random_state=seed), table.sort_values("x")]


@settings(max_examples=3, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999))
@pytest.mark.parametrize("spelling", [*SPELLINGS, *COARSER])
def test_time_is_found_in_any_spelling_and_order_if_it_matters(spelling, seed):
    spell = (SPELLINGS | COARSER)[spelling]
    for table in reordered(spell(monthly(seed)), seed):
        assert found(table)[0].startswith("time")
    assert found(spell(monthly(seed, drift=0))) == ["random"]


def test_the_score_of_a_forecast_depends_on_neither_spelling_nor_order():
    past, future = monthly(0)[:768], monthly(0)[768:]
    wanted = xnn.train(past, **QUICK)
    spellings = [SPELLINGS[name] for name in ("Unix", "year and month", "index")]
    for spell, table in zip(spellings, reordered(past, 0), strict=True):
        model = xnn.train(spell(table), **QUICK)
        assert model.summary["split"] == "time"
        assert model.summary["rmse"] == pytest.approx(wanted.summary["rmse"], rel=0.3)
        assert rmse(model, spell(future)) < 1.5 * rmse(wanted, future)


def test_a_year_and_a_month_are_saved_and_exported(tmp_path):
    runtime, table = pytest.importorskip("onnxruntime"), SPELLINGS["month by name"](monthly(0))
    from xnn.export import export_onnx

    model = xnn.train(table[:900], time=["Jahr", "m"], **QUICK)
    assert model.summary["validations"][0]["column"] == "Jahr and m"
    model.save(tmp_path / "model")
    export_onnx(xnn.load(tmp_path / "model"), tmp_path / "model.onnx")
    session, x = runtime.InferenceSession(tmp_path / "model.onnx"), model.inputs.matrix(table)
    assert session.run(None, {"x": x})[0][:, 0] == pytest.approx(model.predict(table), rel=1e-3)


def test_a_running_number_is_the_order_of_a_rare_class_that_comes_in_bursts():
    random = np.random.default_rng(0)
    x, rate = random.normal(size=6000), np.repeat(random.choice([0.01, 0.01, 0.5], 60), 100)
    fraud = np.where(random.random(6000) < rate * (1 + 0.5 * np.tanh(x)), "yes", "no")
    assert found(pd.DataFrame({"PolicyNumber": range(6000), "x": x, "label": fraud})) == [
        "time PolicyNumber"
    ]


def test_what_only_looks_like_time_is_not_taken_for_it():
    random, table = np.random.default_rng(0), monthly(0)
    days = random.integers(1400, size=1500)
    joined = pd.DataFrame({"joined": START + pd.to_timedelta(days, "D"), "x": random.random(1500)})
    by_target = table.drop(columns="date").sort_values("target").assign(id=range(len(table)))
    assert found(joined.assign(label=random.random(1500) < 0.7 * (1 - days / 1400) ** 2)) == [
        "random"
    ]
    assert found(by_target) == found(respelt(table, year_built=lambda d: d.year)) == ["random"]
    for name in ("date_of_birth", "Geburtsdatum", "D.O.B."):
        assert found(table.rename(columns={"date": name})) == ["random"]
    assert found(table, split="random") == ["random"]
    assert found(monthly(0, drift=0), split="time") == ["time date"]


def daily(days):
    random, day = np.random.default_rng(0), np.repeat(np.arange(days), 2)
    x, dates = random.normal(size=len(day)), START + pd.to_timedelta(day, "D")
    target = 50 + 0.05 * day + 3 * x + random.normal(size=len(day))
    return pd.DataFrame({"date": dates.astype(str), "x": x, "target": target})


@pytest.mark.parametrize("stray", ["2032-05-05", "9999-12-31", "1970-01-01"])
def test_a_stray_date_costs_its_row_which_is_named(stray):
    past, future = daily(900)[:1460].copy(), daily(900)[1460:]
    past.loc[1000, "date"] = stray
    with pytest.warns(xnn.DataWarning, match="'date' lies far from all other dates: .*1000"):
        model = xnn.train(past, **QUICK)
    assert rmse(model, future) < 2.5 and coverage(model, future) > 0.7


@pytest.mark.parametrize("day", [2550, -1820])
def test_a_date_far_from_training_gets_a_warning_and_a_wide_interval(day):
    model = xnn.train(daily(730), **QUICK)
    with pytest.warns(xnn.DataWarning, match="'date' lie far outside"):
        low, high = model.predict_interval({"date": str(START + pd.Timedelta(days=day)), "x": 0})
    assert low[0] <= max(50 + 0.05 * day, 0) < high[0]


def subjects(seed, name="patient", count=150, size=6, spell="u{}".format):
    """Subjects whose own inputs give them away, and whose labels are a toss of a coin each."""
    random, who = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    table = pd.DataFrame(random.normal(size=(count, 4))[who], columns=list("abcd"))
    table += 0.15 * random.normal(size=table.shape)
    ids = random.choice(10**6, count, replace=False) + 10**6
    table = table.assign(x=random.normal(size=len(who)), **{name: [*map(spell, ids[who])]})
    return table.assign(target=random.choice(["yes", "no"], count)[who])


@settings(max_examples=3, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999))
@pytest.mark.parametrize(
    ("name", "spell"), [("patient", str), ("MRN", int), ("session", "s{:x}".format), ("V1", int)]
)
def test_groups_are_found_under_any_name_and_in_any_order(name, spell, seed):
    for table in reordered(subjects(seed, name, spell=spell), seed):
        assert found(table) == [f"group {name}"]


def test_replicates_are_grouped_by_the_stem_of_their_ids():
    table = subjects(0, "LeafID", size=3, spell=str)
    table["LeafID"] += [f"_{n % 3 + 1}" for n in range(len(table))]
    summary = xnn.train(table, **QUICK).summary
    assert summary["split"] == "group" and summary["accuracy"] < 0.65


def test_several_columns_may_make_the_group():
    table = subjects(0, "n").assign(site=np.arange(900) // 60, n=np.arange(900) // 6 % 10)
    summary = xnn.train(table, group=["site", "n"], **QUICK).summary
    assert summary["validations"][0]["column"] == "site and n" and summary["accuracy"] < 0.65


def areas(seed, count, spell):
    random = np.random.default_rng(seed)
    area, x = random.integers(count, size=1500), random.normal(size=1500)
    target = 100 + 10 * random.normal(size=count)[area] + 2 * x + random.normal(size=1500)
    return pd.DataFrame({"area": [*map(spell, area)], "x": x, "target": target})


@settings(max_examples=5, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999))
@pytest.mark.parametrize("spell", [lambda n: f"area {chr(97 + n)}", int])
def test_a_table_that_is_sorted_by_a_category_has_no_groups(spell, seed):
    assert found(areas(seed, 12, spell).sort_values("area")) == ["random"]


def test_a_group_that_may_not_be_the_job_is_scored_but_does_not_lead(tmp_path, capsys):
    areas(0, 60, "D{}".format).sort_values("area").to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(tmp_path / "t.csv"), "--recipe", "fast", "--out", str(tmp_path / "o")])
    said, asides = (" ".join(text.split()) for text in capsys.readouterr())
    assert "R² is 0.9" in said and "On new values of area it is" in said
    assert "if that is its job, give --group area" in asides
    assert not xnn.load(tmp_path / "o/model.safetensors").specialists


def test_a_group_or_a_quantity_that_means_nothing_is_dropped():
    table = subjects(0).assign(target=lambda t: t.x + np.random.default_rng(1).normal(size=900))
    age = np.repeat(np.arange(20, 70), 18)
    assert found(table) == found(table.assign(age=age, target=age / 4 + table.target)) == ["random"]


def panel(groups, weeks, name, growth=0.5):
    random, levels = np.random.default_rng(len(groups)), np.arange(99) * 3 % 5 / 1.4 - 1.4
    group, week = (one.ravel() for one in np.meshgrid(groups, weeks))
    x, dates = random.normal(size=len(week)), START + pd.to_timedelta(7 * week, "D")
    target = 50 + growth * week + 4 * levels[group] + x + random.normal(size=len(week))
    return pd.DataFrame({"date": dates, name: [f"C{n}" for n in group], "x": x, "target": target})


def test_shops_that_go_on_are_a_forecast():
    table = panel(range(12), range(100), "branch", growth=0).sort_values(["branch", "date"])
    summary = xnn.train(table, **QUICK).summary
    assert summary["split"] == "time" and summary["r2"] > 0.8
    assert summary["importance"]["branch"] > 0.5


def test_rows_that_are_both_later_and_new_have_their_own_members_and_intervals():
    model = xnn.train(panel(range(40), range(110), "customer_id"), **QUICK)
    scores = {one["split"]: one["rmse"] for one in model.summary["validations"]}
    new = panel(range(40, 90), range(110, 130), "customer_id")
    assert model.summary["split"] == "time" and coverage(model, new) > 0.8
    assert rmse(model, new) == pytest.approx(scores["time and group"], rel=0.35)


@pytest.mark.parametrize("arriving", [False, True])
def test_patients_with_dates_are_kept_apart(arriving):
    def patients(count, first, start):
        random, who = np.random.default_rng(first), np.repeat(np.arange(count), 4)
        table = pd.DataFrame(random.normal(size=(count, 6))[who], columns=list("abcdef"))
        days = random.integers(700, size=len(who))
        days = who * 700 // count + days // 20 if arriving else days
        table = table.assign(v=random.normal(size=len(who)), patient_id=first + who)
        table["date"] = START + pd.to_timedelta(start + days, "D")
        return table.assign(target=3 * random.normal(size=count)[who] + table.v)

    model, new = xnn.train(patients(300, 0, 0), **QUICK), patients(400, 1000, 720)
    assert model.summary["split"] == ("time and group" if arriving else "group")
    assert coverage(model, new) > 0.8
    assert model.summary["rmse"] == pytest.approx(rmse(model, new), rel=0.2)


@pytest.mark.parametrize(("jitter", "numbered"), [(0, True), (0.01, False), (0.01, True)])
def test_copies_may_differ_in_an_order_number_or_by_jitter(jitter, numbered):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(300, 5)).round(3), random.integers(2, size=300)
    table = pd.DataFrame(np.tile(x, (4, 1)) + jitter * random.normal(size=(1200, 5)))
    table = table.add_prefix("x").assign(label=np.tile(y, 4))
    table = table.assign(order_no=random.permutation(10**5)[:1200]) if numbered else table
    summary = xnn.train(table, **QUICK).summary
    assert summary["split"] == "copies" and summary["accuracy"] < 0.6


def test_rows_that_repeat_by_nature_or_share_only_rare_values_are_no_copies():
    random = np.random.default_rng(0)
    small = pd.DataFrame(random.integers(3, size=(600, 4)), columns=[*"abc", "label"])
    kind = np.r_[np.arange(600) // 20, 30 + np.arange(600) // 2]  # common, then rare
    rare = pd.DataFrame({name: [f"{name}{n}x" for n in kind] for name in "abc"})
    rare = rare.assign(x=np.r_[random.normal(size=600), np.zeros(600)], label=[0, 1] * 600)
    assert found(small) == found(rare) == ["random"]


def test_a_frequency_table_learns_what_its_repeated_rows_teach(tmp_path):
    cells = pd.DataFrame([(a, b) for a in "abcdefgh" for b in "pqrstu"], columns=["a", "b"])
    chance = np.random.default_rng(0).uniform(0.05, 0.95, len(cells))
    table = pd.concat(
        [cells.assign(label=y, n=(100 * p).astype(int)) for y, p in enumerate([1 - chance, chance])]
    )
    model = xnn.train(table, weight="n", out=tmp_path)
    assert np.sqrt(np.mean((model.predict_proba(cells)[:, 1] - chance) ** 2)) < 0.08
    best = np.maximum(chance, 1 - chance).mean()
    assert model.summary["accuracy"] == pytest.approx(best, abs=0.03)
    again = xnn.train(table, weight="n", out=tmp_path, resume=True)
    assert "had finished" in again.summary["notes"][0]


@pytest.mark.parametrize(("name", "effect"), [("patient", 0), ("patient", 3), ("MRN", 3)])
def test_no_number_of_a_group_of_few_rows_is_stored(name, effect):
    """Forty subjects have six rows each. The others have two, or five copies of one."""
    random, table = np.random.default_rng(0), subjects(0, name, count=240, spell=int)
    number, visit = np.divmod(np.arange(len(table)), 6)
    table["target"] = table.x + effect * random.normal(size=240)[number]
    copied = table[(number >= 220) & (visit == 0)]
    table = pd.concat([table[(number < 40) | ((number < 220) & (visit < 2))], *[copied] * 5])
    content, tensors = serialize(xnn.train(table, **QUICK))
    stored = np.concatenate([np.float64(one).ravel() for one in tensors.values()])
    common, rare = np.split(table[name].unique(), [40])
    near = abs(np.unique(stored[np.isfinite(stored) & (stored > 10**5)])[:, None] - rare) < 1
    assert not near.any() and not any(str(one) in str(content) for one in rare)
    assert np.isin(common, stored).all()
