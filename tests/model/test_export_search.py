"""An exported model finds a value among many by a binary search."""

import numpy as np
import pandas as pd
import pytest

import xnn
from xnn.export import export_onnx
from xnn.maths.bins import searchsorted

ndonnx, onnxruntime = pytest.importorskip("ndonnx"), pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("count", [0, 1, 7, 8, 300_000])
def test_the_search_is_numpys_and_needs_no_matrix_of_edges_by_values(count):
    edges = np.arange(count, dtype=np.float32) // 2
    values = np.r_[np.arange(-2, 300_000) / 2, -np.inf, np.inf].astype(np.float32)
    x = ndonnx.argument(shape=("rows",), dtype=ndonnx.float32)
    graph = ndonnx.build({"x": x}, {"places": searchsorted(ndonnx, ndonnx.asarray(edges), x)})
    [found] = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"x": values})
    np.testing.assert_array_equal(found, np.searchsorted(edges, values))


def test_target_encodings_and_new_groups_give_the_models_answers(tmp_path):
    random = np.random.default_rng(0)
    shop, area = random.permutation(1500) % 150, random.normal(size=1500)
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shop], "owner": shop // 3, "area": area})
    model = xnn.train(frame, np.sin(shop) + area, recipe="fast", folds=2, group="owner")
    export_onnx(model, tmp_path / "model.onnx")
    x = model.inputs.matrix(frame.assign(owner=frame.owner + 25))
    [found] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})
    np.testing.assert_allclose(found[:, 0], model.predict(x), atol=1e-4)
