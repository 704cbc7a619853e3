"""PyTorch with CUDA graphs. Each graph holds many steps, the gathering of their rows included."""

import torch

from contestants import with_torch

GRAPH_STEPS = 50


class Graph:
    """The steps on `count` rows of `x` and `y`, captured once. Capturing moves the weights."""

    def __init__(self, step, x, y, count, batch):
        self.rows = torch.arange(count, device=x.device)

        def steps(rows):
            for part in rows.split(batch):
                step(x.index_select(0, part), y.index_select(0, part))

        # The optimizer and cuBLAS set themselves up on first use, which a graph must not hold.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                steps(self.rows[:batch])
        torch.cuda.current_stream().wait_stream(stream)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            steps(self.rows)

    def __call__(self, rows):
        self.rows.copy_(rows)
        self.graph.replay()


def prepare(workload, device):
    if device == "cpu":
        return None
    if not torch.cuda.is_available():
        raise ImportError("this PyTorch cannot use the GPU")
    torch.cuda.set_device(torch.device(device).index or 0)
    torch.set_float32_matmul_precision("highest")
    step, eager_fit = with_torch.step_and_fit(workload, device)
    length, captured = GRAPH_STEPS * workload.batch, {}

    def capture(x, y):
        """Buffers for data of this size, and the graphs that read them, by their count of rows."""
        x, y = x.to(device), y.to(device)
        counts = {len(part) for part in torch.arange(len(x)).split(length)}
        return x, y, {count: Graph(step, x, y, count, workload.batch) for count in counts}

    def fit(x, y, epochs):
        targets = y.astype("int64") if workload.kind == "softmax" else workload.targets(y)
        data = torch.from_numpy(x), torch.from_numpy(targets)
        if len(x) not in captured:
            captured[len(x)] = capture(*data)
        *buffers, graphs = captured[len(x)]
        predict = eager_fit(x[:1], y[:1], 0)  # resets the network and the optimizer, in place
        for buffer, rows in zip(buffers, data, strict=True):
            buffer.copy_(rows)
        draw = torch.randperm if workload.shuffle else torch.arange
        for _ in range(epochs):
            for rows in draw(len(x), device=device).split(length):
                graphs[len(rows)](rows)
        torch.cuda.synchronize()
        return predict

    return fit
