"""Two runs that are given one folder, and a disk that fills while a workbook is written."""

import errno
import gc
import subprocess
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from xlsxwriter.worksheet import Worksheet

from xnn import XnnError, train
from xnn.files import locking
from xnn.training.stochastic import Training
from xnn.workflows.combine.sweep import run_sweep
from xnn.workflows.serve.writers import write_table

X = np.random.default_rng(0).normal(size=(100, 3))
QUICK = {"hidden": (), "epochs": 2, "folds": 2}


def stop_early(monkeypatch, y, out):
    def stopping(self, losses):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "_finish_epochs", stopping)
        train(X, y, out=out, **QUICK)


def test_a_folder_in_use_is_refused_until_its_run_is_killed(xnn, tmp_path, monkeypatch):
    out = tmp_path / "out"
    stop_early(monkeypatch, X[:, 0], out)
    np.savez("data.npz", x=X, y=X[:, 0])
    holding = "with locking(Path('out')): print(flush=True); input()"
    script = f"from pathlib import Path; from xnn.files import locking\n{holding}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(XnnError, match="in use by another run"):
            train(X, X[:, 0], out=out, resume=True)
        with pytest.raises(XnnError, match="in use by another run"):
            run_sweep((X, X[:, 0]), {"epochs": [1, 2]}, out=out)
        assert "in use by another run" in xnn.error("sweep", "data.npz", "--out", out)
        other.kill()
    resumed = train(X, X[:, 0], out=out, resume=True)
    assert resumed.to_bytes() == train(X, X[:, 0], **QUICK).to_bytes()
    assert not list(out.glob(".*"))


def test_a_refused_run_leaves_the_lock_in_place(tmp_path):
    with locking(tmp_path):
        for _ in range(2):
            with pytest.raises(XnnError, match="in use"), locking(tmp_path):
                pass


@pytest.mark.parametrize("resume", [False, True])
def test_a_run_that_began_while_the_data_was_read_is_left_alone(tmp_path, monkeypatch, resume):
    class Slow:
        shape, ndim = X.shape, 2

        def __len__(self):
            return len(X)

        def __array__(self, dtype=None, copy=None):
            if not (tmp_path / "out").exists():
                stop_early(monkeypatch, X[:, 0], tmp_path / "out")
            return X

    with pytest.raises(XnnError, match="another run has used it"):
        train(Slow(), -X[:, 0], out=tmp_path / "out", resume=resume, **QUICK)
    assert train(X, X[:, 0], out=tmp_path / "out", resume=True).summary["notes"]


@pytest.mark.parametrize("step", ["_write_single_row", "_assemble_xml_file"])
def test_a_full_disk_leaves_nothing_of_a_workbook(tmp_path, monkeypatch, step):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(Worksheet, step, full)
    with pytest.raises(XnnError, match=r"x\.xlsx: cannot be written \(No space left"):
        write_table(tmp_path / "x.xlsx", [{"a": np.arange(5)}])
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_dates_fit_their_column_and_early_ones_are_text(tmp_path):
    dates = np.array(["2024-05-01T10:30", "1850-02-03", "NaT"], "M8[s]")
    write_table(tmp_path / "x.xlsx", [{"when": dates, "a": np.arange(3)}])
    sheet = openpyxl.load_workbook(tmp_path / "x.xlsx").active
    cells = [cell.value for cell in sheet["A"][1:]]
    assert cells == [datetime(2024, 5, 1, 10, 30), "1850-02-03 00:00:00", None]
    assert sheet.column_dimensions["A"].width > len(sheet["A2"].number_format)
