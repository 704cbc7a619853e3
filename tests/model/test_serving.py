"""Records, single rows, and ONNX from a table's own columns."""

import json
import pickle
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xnn
from xnn.export import export_onnx
from xnn_data import DataError

pytestmark = pytest.mark.filterwarnings("ignore::xnn.errors.DataWarning")
RELEASED = Path(__file__).parents[1] / "released"


def orders(rows, seed, first="1999-06-01"):
    random = np.random.default_rng(seed)
    hours = np.sort(random.integers(24 * 900, size=rows))
    table = pd.DataFrame(
        {
            "size (kg)": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "wood": random.choice(["ash", "élm", None], rows),
            "shop": [f"s{n}x" for n in random.integers(150, size=rows)],
            "placed": pd.Timestamp(first) + pd.to_timedelta(hours, "h"),
            "years": random.uniform(1, 3, rows),
        }
    )
    rate = np.exp(table["size (kg)"].fillna(1) / 2 + (table.placed.dt.day_of_week == 2))
    return table.assign(target=random.poisson(rate * table.years * (1 + hours / 1e4)))


@pytest.fixture(scope="module", params=["values", "counts", "classes"])
def model(request):
    table, options = orders(1500, 0), {"values": {}, "counts": {"exposure": "years"}}
    if request.param == "classes":
        table, options["classes"] = table.assign(target=table.target > 9), {"metric": "f1"}
    return xnn.train(table, recipe="fast", folds=2, **options[request.param])


def answers(model, data):
    return model.predict(data) if model.classes is None else model.predict_proba(data)


def test_one_row_gets_the_answer_that_it_gets_in_a_table(model):
    table = orders(30, 1, "2000-09-01")
    table.loc[3, "shop"], table.loc[4, "wood"], table.loc[5, "placed"] = "new", " ASH", None
    wanted, records = answers(model, table), table.to_dict("records")
    assert_allclose(answers(model, records), wanted, rtol=1e-5)
    for row, record in enumerate(records):
        as_json = record | {"placed": None if row == 5 else record["placed"].isoformat()}
        for one in (record, as_json, [record], table[row : row + 1]):
            assert_allclose(answers(model, one), wanted[row : row + 1], rtol=1e-4)
    midnight = [records[0] | {"placed": day} for day in (date(2000, 2, 29), datetime(2000, 2, 29))]
    assert_array_equal(*(answers(pickle.loads(pickle.dumps(model)), one) for one in midnight))


def test_a_record_that_does_not_fit_is_refused(model):
    record = orders(1, 1).to_dict("records")[0]
    for bad, message in [
        ({"wood": "ash"}, "lacks 'size"),
        (record | {"size (kg)": "big"}, "'big' is not a number"),
        (record | {"size (kg)": np.inf}, "size"),
        (record | {"placed": "2001-02-30"}, "2001-02-30"),
        (record | {"wood": ["ash", "élm"]}, "one value a column"),
        ([record, 3], "row 1 is a int"),
    ]:
        with pytest.raises(DataError, match=message):
            model.predict(bad)
    with pytest.warns(xnn.errors.DataWarning, match="outside its categories"):
        model.predict(record | {"wood": "teak"})


def session_of(model, path, **options):
    pytest.importorskip("ndonnx")
    export_onnx(model, path, **options)
    return pytest.importorskip("onnxruntime").InferenceSession(path)


def test_raw_onnx_agrees_with_predict(model, tmp_path):
    table = orders(300, 1, "2000-09-01")
    table.loc[3, "shop"], table.loc[4, "wood"], table.loc[5, "placed"] = "new", "NA", None
    table.loc[6:9, "placed"] = pd.to_datetime(
        ["1900-03-01", "1969-12-31", "2000-12-31", "2100-12-31"]
    )
    session = session_of(model, tmp_path / "m.onnx", raw=True)
    kinds = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    assert list(kinds) == [one.name for one in session.get_inputs()] == list(table)[:-1]
    feed = {name: table[name].fillna("").to_numpy(object) for name in ("wood", "shop")}
    feed |= {name: table[name].to_numpy() for name in ("size (kg)", "years")}
    feed["placed"] = (table.placed - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    found = session.run(None, feed)
    assert_allclose(found[-1].squeeze(), answers(model, table), rtol=2e-4, atol=1e-4)
    if model.classes is not None:
        assert_array_equal(found[0], model.predict(table))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_matrix_is_the_onnx_input_as_it_stands(offset, tmp_path):
    table = orders(200, 0)[["years", "wood", "target"]].assign(years=lambda t: t.years + offset)
    model = xnn.train(table, regression=True, hidden=(), folds=2)
    [found] = session_of(model, tmp_path / "m.onnx").run(None, {"x": model.inputs.matrix(table)})
    assert_allclose(found[:, 0], model.predict(table), rtol=1e-4)


def test_what_raw_onnx_cannot_hold_is_refused_by_name(tmp_path):
    table = pd.DataFrame({"values": np.arange(40.0) % 7, "target": np.arange(40.0) / 3})
    with pytest.raises(xnn.XnnError, match="column 'values' has the name of an ONNX output"):
        session_of(xnn.train(table, hidden=(), folds=2), tmp_path / "m.onnx", raw=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["0.1.0/table", "format-2/shops", "format-2/digits"])
def test_released_models_of_tables_answer_single_rows_and_explain(name):
    model = xnn.load(RELEASED / f"{name}.safetensors")
    if model.inputs.image_shape:
        with pytest.raises(xnn.XnnError, match="no columns to explain"):
            model.explain(np.zeros((1, model.inputs.width)))
        return
    x = np.random.default_rng(0).integers(2, size=(20, model.inputs.width)).astype(float)
    wanted = answers(model, x).reshape(20, -1)
    assert_allclose(answers(model, x[:1]).ravel(), wanted[0], rtol=1e-4, atol=1e-6)
    rest = wanted - model.explain(x).sum(axis=2)
    assert np.ptp(rest, axis=0).max() < 1e-4 * max(abs(wanted).max(), 1)
