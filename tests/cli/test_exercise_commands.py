import json
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader
from rich.text import Text

import xnn as library
from xnn.cli.parameters import RECIPE, names_in
from xnn.settings import OptimizerOptions
from xnn.training import Recipe


@pytest.fixture
def hands(tmp_path):
    """Gesture lists in a folder whose own name says "down". A thumbs-down is bright below."""
    folder, random = tmp_path / "Downloads", np.random.default_rng(0)
    folder.mkdir()
    for part, count in (("train", 12), ("test", 6)):
        names = [f"{part}_{'up' if n % 3 else 'down'}_{n}.pgm" for n in range(count)]
        for n, name in enumerate(names):
            image = random.integers(0, 50, (6, 8), np.uint8)
            image[slice(0, 3) if n % 3 else slice(3, 6)] += 200
            Image.fromarray(image).save(folder / name)
        (folder / f"downgesture_{part}.list").write_text("\n".join(names))
    return folder


def pdf_text(path):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


def test_the_version_is_the_changelogs_latest(xnn):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
    latest = re.search(r"^## ([\d.]+)", changelog, re.MULTILINE)[1]
    assert xnn("--version").out == f"xnn {latest}\n"


def test_help_loads_nothing_heavy():
    code = "import sys; from xnn.cli import build_app; build_app(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "sklearn", "reportlab", "jinja2", "llvmlite"} & set(modules)


def test_the_help_of_train_opens_with_a_dozen_options_and_ends_with_the_optimizer(xnn):
    shown = Text.from_ansi(xnn("train", "--help").out).plain
    first, last = shown.partition("Reading the data")[0], shown.partition("─ Optimizer")[2]
    options = re.findall(r"^\S --([\w-]+)", first, re.MULTILINE)
    assert (options[0], options[12:]) == ("target", ["json", "help"])
    assert len(re.findall(r"^\S --", last, re.MULTILINE)) == len(names_in(OptimizerOptions))


def test_every_recipe_setting_is_an_option():
    only_for_estimators = {"average_outputs"}  # it changes the loss reported, not the training
    assert {field.name for field in fields(Recipe)} - set(RECIPE) <= only_for_estimators


def test_perceptron_gives_a_curve_and_a_pgm_and_overwrites_nothing(xnn, digits_file):
    command = ["perceptron", "--data", digits_file, "--sizes", "100,20", "--runs", 3, "--epochs", 3]
    first, second = xnn.json(*command), xnn.json(*command)
    assert [(p["size"], len(p["accuracies"])) for p in first["curve"]] == [(20, 3), (100, 3)]
    assert first["curve"] == second["curve"] != xnn.json(*command, "--seed", 1)["curve"]
    assert first["out"] != second["out"]
    assert Path(first["out"]).parent == Path("runs")
    with Image.open(Path(first["out"], "perceptron-weights.pgm")) as weights:
        assert (weights.size, weights.mode) == ((28, 28), "L")


def test_digits_saves_the_model_that_it_scored(xnn, digits_file, digits):
    results = xnn.json("digits", "--data", digits_file, "--sizes", "50,300")
    images, labels = digits
    said = library.load(results["model"]).predict(images[300:].reshape(100, -1) / 255)
    assert [run["size"] for run in results["runs"]] == [50, 300]
    assert results["runs"][1]["accuracy"] == np.mean(said == labels[300:]) > 0.7


def test_digits_holds_out_a_test_set_if_there_is_none(xnn, digits):
    np.savez("all.npz", x=digits[0], y=digits[1])
    results = xnn.json("digits", "--data", "all.npz", "--recipe", "classic", "--epochs", 1)
    assert (results["runs"][-1]["size"], np.sum(results["confusion"])) == (320, 80)


def test_gestures_prints_every_prediction_and_the_baseline(xnn, hands):
    ran = xnn("gestures", hands, "--hidden", 4, "--lr", 1, "--epochs", 200)
    assert re.search(r"test_down_3.pgm +down +down", ran.out)
    assert re.search(r"test_up_5.pgm +not down +not down", ran.out)
    assert "6/6 (100.0%). That beats always saying no, which scores 4/6" in " ".join(
        ran.out.split()
    )
    assert "MLPClassifier scores 6/6" in ran.out
    assert "Device:" in ran.out


def test_an_exercise_is_handed_in_as_pdf_with_its_authors(xnn, hands):
    authors = "--author", " Your  Name: ran it: twice", "--author", "שם"
    results = xnn.json("gestures", hands, "--epochs", 1, "--no-compare", "--out", "r", *authors)
    assert results["authors"] == [
        {"name": "Your Name", "contribution": "ran it: twice"},
        {"name": "שם", "contribution": None},
    ]
    assert PdfReader("r/report.pdf").metadata.author == "Your Name, שם"
    assert r"Your Name — ran it: twice \u05e9\u05dd" in pdf_text("r/report.pdf")
    assert "cannot show every letter of “שם”" in results["notes"][-1]
    assert results["library"] is None
    svg, pdf = ({path.stem for path in Path("r/figures").glob(f"*.{x}")} for x in ("svg", "pdf"))
    assert svg == pdf
    assert "Mean loss" in pdf_text("r/figures/gestures-loss.pdf")


def test_a_file_that_cannot_be_written_costs_no_other(xnn, digits_file):
    Path("r/perceptron-weights.pgm").mkdir(parents=True)
    command = "perceptron", "--data", digits_file, "--sizes", 20, "--runs", 1, "--epochs", 1
    assert "perceptron-weights.pgm: cannot be written" in xnn.error(*command, "--out", "r")
    [[score]] = (
        one["accuracies"] for one in json.loads(Path("r/results.json").read_text())["curve"]
    )
    assert f"the mean score is {score:.1%}" in pdf_text("r/report.pdf")
    assert len(list(Path("r/figures").iterdir())) == 5


def test_report_says_the_same_in_the_terminal_json_html_and_pdf(xnn, digits, hands):
    np.savez("few.npz", x=digits[0][:100], y=digits[1][:100])
    (hands / "test_up_5.pgm").write_bytes((hands / "test_down_3.pgm").read_bytes())
    printed = xnn(
        "report", "--data", "few.npz", "--gestures", hands, "--out", "r", "--author", "Your Name"
    ).out
    assert re.search(r"test_up_5.pgm +not down +down .* wrong", printed)
    assert "% right" not in " ".join(printed.split())
    files = re.findall(r"All 6 predictions are in (.*)", printed)
    assert [len(Path(file).read_text().splitlines()) for file in files] == [7, 7]

    page = Path("r/report.html").read_text(encoding="utf-8")
    pdf = pdf_text("r/report.pdf")
    results = json.loads(Path("r/results.json").read_text())
    assert set(results["gestures"]["predictions"][0]) >= {"name", "label", "predicted"}
    for text in (page, pdf):
        assert f"an error rate of {1 - results['digits']['runs'][-1]['accuracy']:.2%}" in text
        assert f"is {np.mean(results['perceptron']['curve'][-1]['accuracies']):.1%}" in text
        assert "test_down_3.pgm" in text
        assert "Your Name" in text
        assert text.count("a[j] = g(z[j])") == 1
        assert "Σ_k W[k, j] · δ[k]" in text
        assert re.search("MLPClassifier scores.*What would improve.*Applications", text, re.DOTALL)
        assert r"\u" not in text
        assert (
            f"MLPClassifier scores {6 * results['gestures']['library']['accuracy']:.0f}/6" in text
        )
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )
    assert page.count("<img") == len(list(Path("r/figures").glob("*.svg"))) >= 6


def test_report_says_how_to_add_the_gestures(xnn, digits):
    np.savez("few.npz", x=digits[0][:100], y=digits[1][:100])
    results = xnn.json("report", "--data", "few.npz", "--out", "r")
    assert json.loads(Path("r/results.json").read_text()) == results
    assert results["gestures"] is None
    assert "--gestures DIR" in Path("r/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["perceptron", "--sizes", "301"], "the 300 training examples"),
        (["perceptron", "--sizes", "ten"], "whole numbers"),
        (["perceptron", "--digit", "11"], "label 11"),
        (["digits", "--author", ": all of it"], "Your Name: what you did"),
        (["digits", "--recipe", "slow"], "classic, fast"),
        (["digits", "--device", "toaster"], "toaster"),
        (["digits", "--lr", "-1"], "rate"),
        (["digits", "--test", "absent.npz"], "absent.npz"),
        (["report", "--gestures", "nowhere"], "nowhere"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(xnn, digits_file, arguments, cause):
    assert cause in xnn.error(*arguments, "--data", digits_file)
    assert not list(Path().glob("runs/*"))
