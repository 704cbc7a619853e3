"""`--archive` packs all that is needed to repeat an exercise."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest
from PIL import Image

import backprop

QUICK = ("--epochs", 2, "--hidden", 4, "--no-compare")


@pytest.fixture
def hands(digits, xnn):
    """Two lists, which name pictures outside their own folder."""
    Path("lists").mkdir(), Path("pictures").mkdir()
    names = [f"../pictures/{n}_{'down' if n % 2 else 'up'}.pgm" for n in range(12)]
    for name, image in zip(names, digits[0], strict=False):
        Image.fromarray(image).save(Path("lists", name))
    for part, own in ("train", names[:8]), ("test", names[8:]):
        Path(f"lists/downgesture_{part}.list").write_text("\n".join(own))
    return "lists"


@pytest.mark.parametrize("name", ["my work.zip", "my work.TAR.GZ"])
def test_the_unpacked_source_repeats_the_results_from_the_packed_inputs(xnn, hands, name):
    for attachment in "cover.pdf", "Report.pdf":
        Path(attachment).write_text("mine")
    Path("out").mkdir(), Path("out/private.txt").write_text("not of this run")
    options = ["--attach", "cover.pdf", "--attach", "Report.pdf", "--author", "A. O'Name: $all"]
    first = xnn.json("gestures", hands, *QUICK, *options, "--archive", name, "--out", "out")
    shutil.unpack_archive(first["archive"], "there", "zip" if name.endswith("zip") else "gztar")
    shutil.rmtree("lists"), shutil.rmtree("pictures")

    root = Path("there/my work").resolve()
    assert {path.name for path in root.iterdir()} == {
        *("README.txt", "report.pdf", "report.html", "results.json", "figures", "inputs", "source"),
        *("gestures.safetensors", "gestures-predictions.csv", "cover.pdf", "attached-Report.pdf"),
        *("perceptron.py", "backprop.py"),
    }
    project = tomllib.loads((root / "source/pyproject.toml").read_text())["project"]
    assert any(one.startswith("numpy") for one in project["dependencies"])
    lines = [line.strip() for line in (root / "README.txt").read_text().splitlines()]
    named = [line.split()[0] for line in lines if re.match(r"\w+/\w+\.py ", line)]
    assert len(named) == 6 and all((root / "source/xnn" / file).is_file() for file in named)

    [command] = [shlex.split(line)[1:] for line in lines if line.startswith(".venv/bin/xnn")]
    environment = os.environ | {"PYTHONPATH": str(root / "source")}
    command = [sys.executable, "-m", "xnn", *command, "--archive", "again.zip"]
    subprocess.run(command, cwd=root, env=environment, check=True)
    again = json.loads((root / "again/results.json").read_text())
    assert (again["predictions"], again["authors"]) == (first["predictions"], first["authors"])
    # The packed source is laid out as a wheel is, with no clone around it.
    with ZipFile(root / "again.zip") as archive:
        assert archive.read("again/backprop.py") == Path(backprop.__file__).read_bytes()

    [example] = [shlex.split(line)[1:] for line in lines if line.startswith("python3 backprop")]
    printed = subprocess.check_output([sys.executable, *example, "--epochs", "1"], cwd=root)
    assert re.search(rb"Test accuracy: \d/4", printed)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--archive", "work.rar"], ".zip or .tar.gz"),
        (["--attach", "cover.zip"], "give --archive too"),
        (["--archive", "work.zip", "--attach", "missing.pdf"], "not a file"),
        (["--archive", "cover.zip", "--attach", "cover.zip"], "also an attachment"),
        (["--archive", "cover.zip", "--data", "cover.zip"], "inputs"),
    ],
)
def test_a_mistake_is_refused_before_training(xnn, options, words):
    Path("cover.zip").write_text("mine")
    assert words in xnn.error("perceptron", *options)
    assert [path.name for path in Path().iterdir()] == ["cover.zip"]
