import _thread
import errno
import os
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest
from PIL import Image

from xnn.workflows.run.store import Checkpoint


def press_ctrl_c(monkeypatch, stage, after):
    """Send this process SIGINT when the stage has paused `after` times, and let it take effect."""
    is_due, pauses = Checkpoint.is_due, count()

    def pressing(self):
        if self.path.name == stage and next(pauses) == after:
            _thread.interrupt_main()
            time.sleep(0.5)
        return is_due(self)

    monkeypatch.setattr(Checkpoint, "is_due", pressing)


@pytest.mark.parametrize("stage", ["checkpoint.safetensors", "checkpoint-refit.safetensors"])
def test_ctrl_c_then_resume_gives_the_same_bits(xnn, table, monkeypatch, stage):
    command = ["train", table, "--epochs", 12, "--dropout", 0.1, "--refit"]
    unbroken = xnn.json(*command, "--out", "unbroken")
    press_ctrl_c(monkeypatch, stage, after=3)
    assert xnn(*command).status == 130
    [checkpoint] = Path().glob(f"runs/*/{stage}")

    assert "unfinished run" in xnn.error(*command, "--out", checkpoint.parent)
    assert "its seed was 0, and is now 1" in xnn.error(*command, "--resume", "--seed", 1)
    resumed = xnn.json(*command, "--resume")
    assert Path(resumed["model"]).read_bytes() == Path(unbroken["model"]).read_bytes()
    assert resumed["validation_scores"] == unbroken["validation_scores"]
    assert Path(resumed["out"]) == checkpoint.parent
    assert not list(checkpoint.parent.glob("checkpoint*"))


def test_resume_refuses_changed_data(xnn, table, monkeypatch):
    press_ctrl_c(monkeypatch, "checkpoint.safetensors", after=1)
    xnn("train", table, "--out", "r")
    table.write_text(table.read_text().replace("1", "2"))
    assert "its data was" in xnn.error("train", table, "--out", "r", "--resume")


def test_kill_then_resume_gives_the_same_bits(xnn, digits_file):
    command = ["train", str(digits_file), "--epochs", "30", "--patience", "30", "--hidden", "32"]
    killed = [sys.executable, "-m", "xnn", *command, "--out", "r", "--checkpoint-seconds", "0"]
    checkpoint, versions = Path("r/checkpoint.safetensors"), set()
    with subprocess.Popen(killed, stderr=subprocess.DEVNULL) as process:
        while len(versions) < 3 and process.poll() is None:
            time.sleep(0.001)
            versions |= {checkpoint.stat().st_mtime_ns} if checkpoint.exists() else set()
        process.kill()
    assert checkpoint.exists()
    resumed, unbroken = xnn.json(*command, "--out", "r", "--resume"), xnn.json(*command)
    assert Path(resumed["model"]).read_bytes() == Path(unbroken["model"]).read_bytes()


@pytest.mark.parametrize("room", range(8))
def test_a_full_disk_damages_no_earlier_file(xnn, table, monkeypatch, room):
    def contents(seed):
        xnn.json("train", table, "--epochs", 2, "--out", "r", "--seed", seed)
        return {path: path.read_bytes() for path in Path("r").rglob("*.*")}

    def fsync(descriptor):
        if next(writes) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")

    contents(1)  # so that every later run finds a model to keep, and notes the same name for it
    earlier, later, writes = contents(0), contents(1), count()
    contents(0)
    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in xnn.error("train", table, "--epochs", 2, "--out", "r", "--seed", 1)
    assert all(path.read_bytes() in (earlier[path], later[path]) for path in earlier)


def test_a_folder_that_refuses_files_is_reported_at_once(xnn, table, monkeypatch):
    """On Windows, `tempfile` takes this refusal for a name that is in use, and tries another."""
    refusals = []

    def refusing(function):
        def call(path, *arguments, **options):
            if "locked" in str(path):
                refusals.append(path)
                assert len(refusals) == 1
                raise PermissionError(errno.EACCES, "Access is denied")
            return function(path, *arguments, **options)

        return call

    monkeypatch.setattr(os, "open", refusing(os.open))
    monkeypatch.setattr(Path, "open", refusing(Path.open))
    assert "(Access is denied); give another --out" in xnn.error("train", table, "--out", "locked")


def test_an_ensemble_resumes_with_the_same_bits(xnn, table, monkeypatch):
    command = ["train", table, "--recipe", "fast"]
    unbroken = xnn.json(*command, "--out", "unbroken")
    press_ctrl_c(monkeypatch, "checkpoint-2.safetensors", after=2)
    assert xnn(*command, "--out", "r").status == 130
    assert "its epochs was" in xnn.error(*command, "--out", "r", "--resume", "--epochs", 3)
    resumed = xnn.json("train", table, "--out", "r", "--resume")
    assert Path(resumed["model"]).read_bytes() == Path(unbroken["model"]).read_bytes()
    assert not list(Path("r").glob("checkpoint*")) + list(Path("r").glob("*plan*"))


def test_a_finished_model_is_never_lost(xnn, table):
    model = Path(xnn.json("train", table, "--epochs", 2, "--out", "r")["model"])
    first = model.read_bytes()
    assert (
        "is kept" in xnn.json("train", table, "--epochs", 1, "--out", "r", "--resume")["notes"][0]
    )
    assert "saved model" in xnn.error("predict", shutil.copy(model, "copy"), table, "--out", model)
    assert "FILE.onnx" in xnn.error("export", "copy", model)
    assert model.read_bytes() == first
    assert (
        "model.1.safetensors" in xnn.json("sweep", table, "--epochs", 1, "--out", "r")["notes"][0]
    )
    assert Path("r/model.1.safetensors").read_bytes() == first != model.read_bytes()


@pytest.mark.parametrize("name", ["sales.xls", "SALES.ODS"])
def test_csv_is_never_written_under_the_name_of_another_format(xnn, table, name):
    model = xnn.json("train", table, "--epochs", 1)["model"]
    Path(name).write_bytes(b"earlier")
    assert "written as .xlsx" in xnn.error("predict", model, table, "--out", name)
    assert Path(name).read_bytes() == b"earlier"


def test_a_model_is_saved_before_it_is_scored(xnn, table, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("xnn.model.Model.predictions", fail)
    assert "not enough memory" in xnn.error("train", table, "--epochs", 2, "--out", "r")
    assert Path("r/model.safetensors").exists()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("runs.csv", ["sweep", "runs.csv"]),
        ("ranking.csv", ["sweep", "table.csv", "--validation", "ranking.csv"]),
        ("results.json", ["train", "table.csv", "--test", "results.json"]),
    ],
)
def test_no_command_writes_over_its_input(xnn, table, name, arguments):
    shutil.copy(table, name)
    assert "one of this command's inputs" in xnn.error(*arguments, "--epochs", 1, "--out", ".")
    assert Path(name).read_bytes() == table.read_bytes()


def test_a_picture_in_an_input_folder_is_not_drawn_over(xnn, digits):
    for number, image in enumerate(digits[0][:6]):
        Path(f"p/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"p/{number % 2}/{number}.png")
    model, before = xnn.json("train", "p", "--epochs", 1)["model"], Path("p/0/0.png").read_bytes()
    assert "inputs" in xnn.error("predict", model, "p", "--show", "p/0/0.png")
    assert Path("p/0/0.png").read_bytes() == before


def test_resuming_follows_the_saved_plan_whatever_the_defaults_have_become(xnn, table, monkeypatch):
    command = ["train", table, "--recipe", "fast"]
    unbroken = xnn.json(*command, "--out", "unbroken")
    press_ctrl_c(monkeypatch, "checkpoint-1.safetensors", after=1)
    assert xnn(*command, "--out", "r").status == 130
    for planning in (
        "plan.new_model.make_plan",
        "run.resume.make_plan",
        "prepare.splitters.base.k_folds",
    ):
        monkeypatch.delattr(f"xnn.workflows.{planning}")
    resumed = xnn.json(*command, "--out", "r", "--resume")
    assert Path(resumed["model"]).read_bytes() == Path(unbroken["model"]).read_bytes()


def test_resuming_a_finished_run_with_other_data_is_refused(xnn, table):
    command = ["train", table, "--epochs", 1, "--out", "r"]
    xnn.json(*command)
    table.write_text(table.read_text().replace("1", "2"))
    assert "finished run on other data" in xnn.error(*command, "--resume")
    table.unlink()
    assert "table.csv" in xnn.error(*command, "--resume")
