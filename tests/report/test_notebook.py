"""`xnn.train` in a real Jupyter kernel, which is reached over the loopback interface."""

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
pytest.importorskip("ipykernel")

CELL = """
import numpy as np, xnn
x = np.random.default_rng(0).normal(size=(200, 2))
xnn.train(x, np.where(x[:, 0] > 0, "<b>", "no"), recipe="fast")
"""


def test_it_shows_a_bar_and_then_the_summary_and_learning_curves():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    nbclient.execute(notebook, timeout=120)
    bar, result = (output["data"] for output in notebook.cells[0].outputs)
    assert '<progress value="1.000">' in bar["text/html"]
    assert "out of fold" in result["text/html"] and result["text/html"].count("<img") == 2
    assert "<b>" not in result["text/html"] and result["text/plain"].startswith("Model(")
