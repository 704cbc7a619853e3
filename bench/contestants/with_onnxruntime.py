"""onnxruntime, for prediction only, on the usual graph of Gemm, Relu and Softmax."""

import os

import onnx
import onnxruntime

from contestants import with_sklearn


def prepare(workload, device):
    train = with_sklearn.prepare(workload, device)
    if not (train and workload.predict):
        return None

    def fit(x, y, epochs):
        model, nodes, arrays, last = train(x, y, epochs).__self__, [], {}, "x"
        for depth, layer in enumerate(zip(model.coefs_, model.intercepts_, strict=True), start=1):
            names = f"w{depth}", f"b{depth}"
            arrays.update(zip(names, layer, strict=True))
            nodes.append(onnx.helper.make_node("Gemm", [last, *names], [f"z{depth}"]))
            last, activation = f"a{depth}", "Softmax" if depth == len(model.coefs_) else "Relu"
            nodes.append(onnx.helper.make_node(activation, [f"z{depth}"], [last]))
        ends = [
            [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, width])]
            for name, width in (("x", workload.sizes[0]), (last, workload.sizes[-1]))
        ]
        weights = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
        graph = onnx.helper.make_graph(nodes, "network", *ends, weights)
        opsets = [onnx.helper.make_opsetid("", 18)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = os.cpu_count()
        file = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        session = onnxruntime.InferenceSession(file, options)
        return lambda rows: session.run(None, {"x": rows})[0]

    return fit
