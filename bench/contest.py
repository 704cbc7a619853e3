"""The digit contest: python bench/contest.py [fast] [best] [--seeds N]

`fast` times the whole of `xnn digits`, in a new process, beside the training loop alone of a small
PyTorch CNN. They take turns, a seed at a time. `best` times that recipe by itself. The models
are left under runs/contest.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

from xnn_data import load_mnist

CNN_EPOCHS, CNN_BATCH = 2, 128


def run_xnn(recipe, seed):
    """The seconds that the command takes, and its test accuracy at full size."""
    folder = f"runs/contest/{recipe}-{seed}"
    options = ["--recipe", recipe, "--seed", str(seed), "--device", "cpu", "--out", folder]
    command = [sys.executable, "-m", "xnn", "digits", "--json", *options]
    started = time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started, json.loads(done.stdout)["runs"][-1]["accuracy"]


def run_cnn(seed):
    """The same for the CNN, leaving out imports, reading the data and testing."""
    import torch
    from torch import nn

    def tensors(part):
        data = load_mnist(part)
        return torch.from_numpy(data.x).reshape(-1, 1, 28, 28), torch.from_numpy(data.y)

    def block(inputs, outputs, size):
        convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
        return convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()

    torch.manual_seed(seed)
    (x, y), (test_x, test_y) = tensors("train"), tensors("test")
    body = (*block(1, 24, 5), *block(24, 48, 3), *block(48, 64, 3))
    head = nn.Flatten(), nn.Linear(64 * 3 * 3, 128), nn.ReLU(), nn.Linear(128, 10)
    network = nn.Sequential(*body, *head).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    steps = CNN_EPOCHS * -(-len(x) // CNN_BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps)
    started = time.perf_counter()
    for _ in range(CNN_EPOCHS):
        for rows in torch.randperm(len(x)).split(CNN_BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[rows]), y[rows], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    seconds = time.perf_counter() - started
    with torch.inference_mode():
        said = torch.cat([network.eval()(part).argmax(1) for part in test_x.split(500)])
    return seconds, (said == test_y).double().mean().item()


def show(name, runs):
    """Print the runs' summary, and return their median time."""
    times, scores = zip(*runs, strict=True)
    print(
        f"{name:6}{statistics.median(times):7.2f} s ({min(times):.2f} to {max(times):.2f})  "
        f"accuracy {statistics.mean(scores):.2%} ({min(scores):.2%} to {max(scores):.2%})",
        flush=True,
    )
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["fast"])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds = range(options.seeds)
    if "fast" in options.recipes:
        ours, theirs = zip(*((run_xnn("fast", seed), run_cnn(seed)) for seed in seeds), strict=True)
        print(f"xnn is done {show('CNN', theirs) / show('fast', ours):.1f}x sooner")
    if "best" in options.recipes:
        show("best", [run_xnn("best", seed) for seed in seeds])


if __name__ == "__main__":
    main()
