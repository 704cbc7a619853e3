"""Score a digit model on other people's digits: python bench/handwriting.py MODEL...

--continental names an .npz file of scans `x` and labels `y`. Settings are chosen on its
even-numbered rows, so the odd-numbered ones are the test.

--usps names usps_resampled.mat, the US Postal Service digits as the book "Gaussian Processes
for Machine Learning" divides them. Only its test half is scored.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import scipy.io
from sklearn.datasets import load_digits

import xnn
from xnn_data import load_mnist

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from photographs import PENS, photograph

PHOTOGRAPHS = 200  # with each pen


def collections(usps, continental):
    if continental is not None:
        scans = np.load(continental)
        for start, half in enumerate(("even", "odd")):
            yield f"continental, {half} rows", scans["x"][start::2], scans["y"][start::2]
    if usps is not None:
        arrays = scipy.io.loadmat(usps)
        yield "USPS, 16 x 16", arrays["test_patterns"].T, arrays["test_labels"].argmax(axis=0)
    small = load_digits()
    yield "scikit-learn's digits, 8 x 8", small.images / 16, small.target
    digits, random = load_mnist("test").take(slice(PHOTOGRAPHS)), np.random.default_rng(1)
    for pen in PENS:
        pictures = [photograph(image, pen, random) for image in digits.x.reshape(-1, 28, 28)]
        yield f"made-up photographs, {pen}", pictures, digits.y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--usps", metavar="FILE")
    parser.add_argument("--continental", metavar="FILE")
    options = parser.parse_args()
    models = [xnn.load(path) for path in options.models]
    for name, pictures, labels in collections(options.usps, options.continental):
        frames = models[0].frames(pictures)
        scores = (f"{model.score(frames, labels):8.1%}" for model in models)
        print(f"{name:32}{len(labels):6,}", *scores, flush=True)


if __name__ == "__main__":
    main()
