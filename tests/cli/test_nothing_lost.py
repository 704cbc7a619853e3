import _thread
import errno
import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

from xnn.workflows.checkpoints import Checkpoint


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

    later, earlier, writes = contents(1), contents(0), count()
    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in xnn.error("train", table, "--epochs", 2, "--out", "r", "--seed", 1)
    assert all(path.read_bytes() in (earlier[path], later[path]) for path in later)
