"""What `xnn predict` writes: the table's own columns, reasons, and three formats."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from xnn.cli import main
from xnn.workflows.serve import answers
from xnn.workflows.serve import writers as table_files

NOTES = ["=1+1", "007", "http://example.org", None, "1e5"]


def predict(folder, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["predict", *map(str, (folder / "m", folder / "t.csv", *arguments))])
    return stop.value.code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("passengers"), np.random.default_rng(0)
    table = pd.DataFrame({"PassengerId": np.arange(200) + 892, "note": NOTES * 40})
    table[["age", "fare"]] = random.normal(size=(200, 2))
    table.assign(target=5 * table.age + table.fare / 10).to_csv(folder / "t.csv", index=False)
    xnn.train(folder / "t.csv", ignore="note", hidden=(), folds=2).save(folder / "m")
    return folder


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_file_has_the_id_the_kept_text_and_no_empty_column(folder, suffix, monkeypatch):
    monkeypatch.setattr(answers, "PART_VALUES", 300)
    out = folder / f"out.{suffix}"
    assert predict(folder, "--keep", "note", "--explain", 1, "--interval", 0.9, "--out", out) == 0
    if suffix == "xlsx":
        sheet = openpyxl.load_workbook(out).active
        assert [(cell.value, cell.data_type) for cell in sheet["B"][1:3]] == [
            ("=1+1", "s"),
            ("007", "s"),
        ]
        header, *rows = sheet.values
        found = pd.DataFrame(rows, columns=header)
    else:
        found = pd.read_csv(out, dtype={"note": str}) if suffix == "csv" else pd.read_parquet(out)
    wanted = ["PassengerId", "note", "name", "predicted", "low", "high", "reason 1", "share 1"]
    assert list(found) == wanted and found.PassengerId.tolist() == list(range(892, 1092))
    first = "'=1+1" if suffix == "csv" else "=1+1"
    assert found.note.fillna("").tolist() == [first, *(note or "" for note in NOTES[1:])] * 40
    model = xnn.load(folder / "m")
    assert_allclose(found.predicted, model.predict(folder / "t.csv"), atol=1e-5)
    by_age = found["reason 1"].str.startswith("age = ")
    assert by_age.mean() > 0.9
    assert_allclose(
        found["share 1"][by_age], model.explain(folder / "t.csv")[by_age, 0, 0], atol=1e-5
    )


def test_json_has_them_too(folder, capsys):
    assert predict(folder, "--keep", "note", "--json") == 0
    record = json.loads(capsys.readouterr().out)["predictions"][1]
    assert (record["PassengerId"], record["note"], record["confidence"]) == (893, "007", None)


def test_a_failure_leaves_the_earlier_file(folder, monkeypatch, capsys):
    monkeypatch.setattr(table_files, "SHEET_ROWS", 100)
    (out := folder / "earlier.xlsx").write_text("earlier")
    assert predict(folder, "--out", out) and "a sheet holds at most" in capsys.readouterr().err
    assert predict(folder, "--out", out, "--keep", "cabin")
    assert "has no column 'cabin'" in capsys.readouterr().err and out.read_text() == "earlier"
