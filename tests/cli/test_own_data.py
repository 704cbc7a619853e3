import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import xnn as library


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def predicted(results):
    return [(one["predicted"], round(one["confidence"], 4)) for one in results["predictions"]]


def write_pixel_table(path, images, labels):
    header = ",".join(["label", *(f"pixel{n}" for n in range(784))])
    rows = np.column_stack([labels, images.reshape(len(images), -1)])
    np.savetxt(path, rows, "%d", ",", header=header, comments="")


@pytest.mark.parametrize("trained_on", ["images", "table"])
def test_an_image_gets_one_answer_in_any_format(xnn, digits, digits_file, trained_on):
    images, labels = digits
    write_pixel_table("train.csv", images[:300], labels[:300])
    source = digits_file if trained_on == "images" else "train.csv"
    model = xnn.json("train", source, "--epochs", 10)["model"]
    write_pixel_table("one.csv", images[300:301], labels[300:301])
    np.save("one.npy", images[300:301] / 255)
    np.save("row.npy", images[300:301].reshape(1, -1))
    for name in ("one.png", "one.pgm"):
        Image.fromarray(images[300]).save(name)
    files = ["one.csv", "one.npy", "row.npy", "one.png", "one.pgm"]
    first, *others = predicted(xnn.json("predict", model, *files))
    assert others == [first] * 4


def test_an_image_of_another_size_is_stretched_or_else_named(xnn, digits):
    images, labels = digits
    np.savez("inverted.npz", x=255 - images, y=labels)
    model = xnn.json("train", "inverted.npz", "--epochs", 1)["model"]
    Image.fromarray(images[300, :, :20]).save("narrow.png")
    assert "stretched to 28 x 28" in xnn.json("predict", model, "narrow.png")["notes"][0]
    model = library.load(model)
    replace(model, inputs=replace(model.inputs, resize=None)).save("older")
    assert "narrow.png: holds images 20 wide" in xnn.error("predict", "older", "narrow.png")


def test_evaluate_ranks_models_on_the_test_part(xnn, digits, digits_file):
    weak = xnn.json("train", digits_file, "--epochs", 1, "--lr", 1e-6)
    strong = xnn.json("train", digits_file, "--epochs", 10)
    ranking = xnn.json("evaluate", weak["model"], strong["model"], "--data", digits_file)
    assert [(one["model"], one["accuracy"]) for one in ranking["results"]] == [
        (run["model"], run["accuracy"]) for run in (strong, weak)
    ]
    assert strong["accuracy"] > 0.75
    np.savez("ten_for_zero.npz", x=digits[0][300:], y=(digits[1][300:] - 1) % 10 + 1)
    [result] = xnn.json("evaluate", strong["model"], "--data", "ten_for_zero.npz")["results"]
    assert result["accuracy"] == strong["accuracy"]


def test_tables_are_scaled_filled_in_and_matched_by_name(xnn, table):
    results = xnn.json("train", table)
    assert results["accuracy"] > 0.95
    Path("new.csv").write_text("b,note,a\n2000,x,0\n0,y,-0.002\n,z,0.002\n")
    assert xnn("predict", results["model"], "new.csv", "--out", "answers.csv").status == 0
    assert [row["predicted"] for row in read_csv("answers.csv")] == ["high", "low", "high"]
    assert "inputs" in xnn.error("predict", results["model"], "new.csv", "--out", "new.csv")
    assert Path("new.csv").read_text().startswith("b,note")


def test_unknown_classes_count_as_wrong_and_are_named(xnn, table):
    model = xnn.json("train", table, "--epochs", 20)["model"]
    Path("new.csv").write_text("a,b,label\n0,2000,high\n0,0,middle\n")
    results = xnn.json("evaluate", model, "--data", "new.csv")
    assert results["results"][0]["accuracy"] == 0.5
    assert "'middle' at new.csv:3" in results["notes"][0]


def test_whole_number_amounts_are_learned_by_regression_in_their_own_units(xnn):
    size = np.random.default_rng(0).uniform(20, 200, 300)
    rows = np.column_stack([size, np.rint(50_000 + 3000 * size)])
    np.savetxt("homes.csv", rows, "%.2f,%d", header="size,price", comments="")
    results = xnn.json("train", "homes.csv", "--target", "price")
    assert results["r2"] > 0.99
    Path("new.csv").write_text("size\n100\n")
    [one] = xnn.json("predict", results["model"], "new.csv")["predictions"]
    assert one["predicted"] == pytest.approx(350_000, rel=0.03)


def test_class_weights_tip_the_balance_where_the_inputs_say_nothing(xnn):
    Path("flat.csv").write_text("x,label\n" + "1,common\n" * 90 + "1,rare\n" * 30)
    for weights, share in [("rare=1", 0.25), ("balanced", 0.5), ("rare=9", 0.75)]:
        options = ["--class-weight", weights, "--hidden", "none", "--solver", "lbfgs", "--alpha", 0]
        model = library.load(xnn.json("train", "flat.csv", *options)["model"])
        assert model.predict_proba([[1]])[0, 1] == pytest.approx(share, abs=0.01)


def test_a_validation_set_of_ones_own_stops_training_early(xnn, table):
    opposite = table.read_text().replace("high", "?").replace("low", "high").replace("?", "low")
    Path("opposite.csv").write_text(opposite)
    results = xnn.json("train", table, "--validation", "opposite.csv", "--patience", 2)
    assert (results["best_epoch"], results["epochs"]) == (1, 4)
    assert results["accuracy"] == results["validation_scores"][0] < 0.5


def test_twenty_examples_are_enough_to_be_learned(xnn, digits):
    np.savez("few.npz", x=digits[0][:20], y=digits[1][:20])
    assert xnn.json("train", "few.npz")["scores"]["training"] == 1


def test_labels_stay_text_in_the_page_the_terminal_and_csv(xnn, table):
    text = table.read_text().replace("high", "=1+1").replace("low", "<b>[/red]$x$")
    table.write_text(text)
    ran = xnn("train", table, "--epochs", 20, "--out", "r")
    page = Path("r/report.html").read_text(encoding="utf-8")
    assert "<b>[/red]$x$" in ran.out
    assert "&lt;b&gt;[/red]$x$" in page
    assert "<b>[" not in page + Path("r/figures/confusion.svg").read_text(encoding="utf-8")
    shutil.copy(table, "@sum.csv")
    xnn("predict", "r/model.safetensors", "@sum.csv", "--out", "answers.csv")
    rows = read_csv("answers.csv")
    assert {row["predicted"] for row in rows} == {"'=1+1", "<b>[/red]$x$"}
    assert rows[0]["name"] == "'@sum.csv:2"


def test_output_redirected_on_windows_spells_out_what_its_code_page_lacks(xnn, table, monkeypatch):
    table.write_text(table.read_text().replace("high", "猫").replace("low", "blé"), "utf-8")
    with Path("out.txt").open("w", encoding="cp1252") as out, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", out)
        assert xnn("train", "--help").status == 0
        assert xnn("train", table, "--epochs", 20, "--out", "é猫").status == 0
        assert xnn("predict", "é猫/model.safetensors", table, "--out", "猫.csv").status == 0
    assert all(word in Path("out.txt").read_text("cp1252") for word in (r"\u732b", "blé"))
    assert "猫" in Path("猫.csv").read_text("utf-8")


def test_an_exported_model_answers_alike(xnn, table):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("ndonnx")
    model = xnn.json("train", table, "--epochs", 20)["model"]
    assert xnn.json("export", model, "model.onnx")["onnx"] == "model.onnx"
    x = np.float32([[0, 2000], [-0.002, 0]])
    assert list(runtime.InferenceSession("model.onnx").run(["label"], {"x": x})[0]) == [
        "high",
        "low",
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "table.csv"], "table.csv: cannot hold the results"),
        (["--out", "table.csv/below"], "cannot hold the results"),
        (["--class-weight", "medium=2"], "'medium'"),
        (["--class-weight", "high"], "cat=2"),
        (["--regression"], "table.csv:2: regression needs a number"),
        (["--validation-fraction", "1"], "below 1"),
        (["--solver", "sgd", "--lr", "1e30"], "diverged"),
        (["--resume"], "no unfinished run"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(xnn, table, options, cause):
    assert cause in xnn.error("train", "table.csv", *options)
    assert not list(Path().glob("runs/*"))


def test_the_run_says_how_it_took_each_column_and_the_task(xnn):
    rows = (f"{n},0{n % 3}1,2024-03-{n % 28 + 1:02},{n % 7},{n % 9}\n" for n in range(90))
    Path("counts.csv").write_text("id,zip,day,rooms,target\n" + "".join(rows))
    ran = xnn("train", "counts.csv", "--epochs", 1, "--categorical", "rooms", "--out", "r")
    page = Path("r/report.html").read_text(encoding="utf-8")
    for text in ("left out", "code, 3 values", "date", "category, 7 values", "give --regression"):
        assert text in ran.err and text in page


def test_several_targets_are_predicted_with_intervals(xnn):
    size = np.random.default_rng(0).uniform(20, 200, 300)
    rows = np.column_stack([size, 3 * size, 1000 - size])
    np.savetxt("homes.csv", rows, "%.3f", ",", header="size,price,=tax", comments="")
    model = xnn.json("train", "homes.csv", "--target", "price", "--target", "=tax")["model"]
    Path("new.csv").write_text("size\n100\n")
    assert xnn("predict", model, "new.csv", "--interval", 0.9, "--out", "said.csv").status == 0
    [row] = read_csv("said.csv")
    assert float(row["predicted price"]) == pytest.approx(300, rel=0.01)
    assert (
        float(row["low =tax"]) < float(row["predicted =tax"]) + 0.1 < float(row["high =tax"]) + 0.2
    )
    assert "Predicted price" in xnn("predict", model, "new.csv").out
    assert "not probabilities" in xnn.error("predict", model, "new.csv", "--probabilities")


def test_the_metric_decides_the_ranking(xnn):
    random = np.random.default_rng(0)
    rare = random.random(1000) < 0.08
    rows = np.column_stack([random.normal(size=1000) + rare, rare])
    np.savetxt("rare.csv", rows, "%.3f,%d", header="a,label", comments="")
    command = ["train", "rare.csv", "--recipe", "fast"]
    models = [xnn.json(*command, *more)["model"] for more in ([], ["--class-weight", "balanced"])]
    for metric, order in [("accuracy", 1), ("log_loss", 1), ("balanced_accuracy", -1)]:
        ranking = xnn.json("evaluate", *models, "--data", "rare.csv", "--metric", metric)
        assert [one["model"] for one in ranking["results"]] == models[::order]
