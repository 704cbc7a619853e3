"""Time each format beside the bare library call.

    python bench/reading.py [FORMAT...] [--folder DIR] [--repeats N] [--cpu]

Images have MNIST's size, and both sides end with the same float32 array. The mixed tables have
dates, codes, text and missing values, and both sides end with each column as a typed array. The
bare side is told the format, the layout and the order of the files, and checks nothing. Files stay
in --folder, so a second run need not write them.
"""

import argparse
import gzip
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import scipy.io
from PIL import Image
from pyarrow import compute, csv, parquet
from python_calamine import CalamineWorkbook

from xnn_data import load_dataset, load_mnist, write_pgm

GOAL = 1.5
TABLE_ROWS = 2_000_000
WORKBOOK_ROWS = 100_000


class Format(NamedTuple):
    name: str
    write: Callable[[Path, np.ndarray, np.ndarray], object]
    bare: Callable[[Path], np.ndarray]


def scaled(images: np.ndarray) -> np.ndarray:
    return np.divide(images, 255, dtype=np.float32, order="C").reshape(-1, 784)


def idx_bytes(images: np.ndarray) -> bytes:
    return struct.pack(">4I", 0x803, *images.shape) + images.tobytes()


def write_csv(path: Path, images: np.ndarray, labels: np.ndarray) -> None:
    header = ",".join(["label", *(f"pixel{index}" for index in range(784))])
    rows = np.column_stack([labels, images.reshape(-1, 784)])
    np.savetxt(path, rows, "%d", ",", header=header, comments="")


def bare_csv(path: Path) -> np.ndarray:
    batches = csv.read_csv(path).drop_columns("label").to_batches()
    return np.concatenate([batch.to_tensor().to_numpy() for batch in batches], dtype=np.float32)


def write_mat(path: Path, images: np.ndarray, labels: np.ndarray) -> None:
    arrays = {"train_images": np.moveaxis(images, 0, 2).astype(float), "train_labels": labels}
    scipy.io.savemat(path, arrays, do_compression=True)


def bare_mat(path: Path) -> np.ndarray:
    return scaled(np.moveaxis(scipy.io.loadmat(path)["train_images"], 2, 0))


def write_hdf5(path: Path, images: np.ndarray, labels: np.ndarray) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        file["train_images"], file["train_labels"] = images.swapaxes(1, 2), labels[np.newaxis]


def bare_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return scaled(file["train_images"][()].swapaxes(1, 2))


def write_java(path: Path, image: np.ndarray) -> None:
    path.write_bytes(np.concatenate([image.shape, image.ravel()]).astype(">i4").tobytes())


def small_files(
    suffix: str, write: Callable[[Path, np.ndarray], object], read: Callable[[str], np.ndarray]
) -> Format:
    def write_all(folder: Path, images: np.ndarray, labels: np.ndarray) -> None:
        folder.mkdir()
        for number, image in enumerate(images):
            write(folder / f"img{number}.{suffix}", image)

    def read_all(folder: Path) -> np.ndarray:
        files = (f"{folder}/img{number}.{suffix}" for number in range(60_000))
        return scaled(np.stack([read(file) for file in files]))

    return Format(suffix, write_all, read_all)


def save_picture(path: Path, image: np.ndarray) -> None:
    Image.fromarray(image).save(path)


def bare_picture(path: str) -> np.ndarray:
    return np.asarray(Image.open(path))


FORMATS = {
    "idx": Format(
        "images-idx3-ubyte",
        lambda path, images, _: path.write_bytes(idx_bytes(images)),
        lambda path: scaled(np.fromfile(path, np.uint8, offset=16)),
    ),
    "idx.gz": Format(
        "images-idx3-ubyte.gz",
        lambda path, images, _: path.write_bytes(gzip.compress(idx_bytes(images), 6)),
        lambda path: scaled(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)),
    ),
    "npy": Format(
        "images.npy",
        lambda path, images, _: np.save(path, images),
        lambda path: scaled(np.load(path)),
    ),
    "npz": Format(
        "arrays.npz",
        lambda path, images, labels: np.savez_compressed(path, x=images, y=labels),
        lambda path: scaled(np.load(path)["x"]),
    ),
    "mat": Format("v7.mat", write_mat, bare_mat),
    "mat73": Format("v73.mat", write_hdf5, bare_hdf5),
    "csv": Format("table.csv", write_csv, bare_csv),
    "java": small_files("bin", write_java, lambda path: np.fromfile(path, ">i4")[2:]),
    "pgm": small_files("pgm", write_pgm, bare_picture),
    "png": small_files("png", save_picture, bare_picture),
    "jpeg": small_files("jpg", save_picture, bare_picture),
}


class TableFormat(NamedTuple):
    name: str
    rows: int
    write: Callable[[pa.Table, Path], object]
    bare: Callable[[Path], list[np.ndarray]]
    goal: float = GOAL


def mixed_table(rows: int) -> pa.Table:
    rng = np.random.default_rng(0)

    def text(values: list[str], gaps: float = 0) -> pa.Array:
        picks = pa.array(rng.integers(len(values), size=rows), mask=rng.random(rows) < gaps)
        return pa.array(values).take(picks)

    start = np.datetime64("2020-01-01")
    return pa.table(
        {
            "id": np.arange(rows),
            "date": start + rng.integers(1500, size=rows),
            "seen": start + rng.integers(10**8, size=rows).astype("timedelta64[s]"),
            "zip": text([f"{code:05}" for code in rng.choice(10**5, 5000, replace=False)]),
            "shop": text([f"shop {letter}" for letter in "abcdefgh"], gaps=0.02),
            "price": pa.array(rng.lognormal(5, 1, rows).round(2), mask=rng.random(rows) < 0.05),
            "count": rng.integers(200, size=rows),
            **{name: rng.normal(size=rows).round(5) for name in ("a", "b", "c", "d")},
            "label": text(["yes", "no"]),
        }
    )


def typed_arrays(table: pa.Table) -> list[np.ndarray]:
    """Each column in NumPy: numbers and times as they are, and text as codes."""
    return [
        column.dictionary_encode().combine_chunks().indices.to_numpy(zero_copy_only=False)
        if pa.types.is_string(column.type)
        else column.to_numpy()
        for column in table.columns
    ]


def bare_mixed_csv(path: Path) -> list[np.ndarray]:
    options = csv.ConvertOptions(column_types={"zip": pa.string()})
    return typed_arrays(csv.read_csv(path, convert_options=options))


def write_money(table: pa.Table, path: Path) -> None:
    """Four columns of amounts such as $1,234.50."""
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(8, 1.5, (4, len(table))).tolist()
    columns = {f"price{i}": [f"${each:,.2f}" for each in row] for i, row in enumerate(amounts)}
    csv.write_csv(pa.table({**columns, "label": table["label"]}), path)


def bare_money(path: Path) -> list[np.ndarray]:
    table = csv.read_csv(path)
    for index, name in enumerate(table.column_names[:-1]):
        digits = compute.replace_substring(compute.utf8_ltrim(table[name], "$"), ",", "")
        table = table.set_column(index, name, digits.cast(pa.float64()))
    return typed_arrays(table)


def write_workbook(table: pa.Table, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(table.column_names)
    for row in zip(*table.to_pydict().values(), strict=True):
        sheet.append(row)
    book.save(path)


def bare_workbook(path: Path) -> list[np.ndarray]:
    book = CalamineWorkbook.from_path(path)
    rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    return list(np.array(rows[1:], object).T)


TABLE_FORMATS = {
    "mixed": TableFormat("mixed.csv", TABLE_ROWS, csv.write_csv, bare_mixed_csv),
    "money": TableFormat("money.csv", TABLE_ROWS // 4, write_money, bare_money, goal=3),
    "parquet": TableFormat(
        "mixed.parquet",
        TABLE_ROWS,
        parquet.write_table,
        lambda path: typed_arrays(parquet.read_table(path)),
    ),
    "xlsx": TableFormat("mixed.xlsx", WORKBOOK_ROWS, write_workbook, bare_workbook),
}
ALL_FORMATS = FORMATS | TABLE_FORMATS


def ensure_written(form: Format | TableFormat, folder: Path) -> Path:
    path = folder / form.name
    if not path.exists():
        unfinished = Path(tempfile.mkdtemp(dir=folder), form.name)
        if isinstance(form, TableFormat):
            form.write(mixed_table(form.rows), unfinished)
        else:
            digits = load_mnist("train")
            form.write(unfinished, digits.values.reshape(-1, 28, 28), digits.y)
        unfinished.rename(path)
    return path


def best_times(
    form: Format | TableFormat, path: Path, repeats: int, clock: Callable[[], float]
) -> tuple[float, float]:
    """The shortest time of xnn and of the bare call, taking turns."""
    ours, bare = [], []
    is_table = isinstance(form, TableFormat)
    for _ in range(repeats):
        start = clock()
        data = load_dataset(path)
        found = data.rows if is_table else data.x
        middle = clock()
        expected = form.bare(path)
        ours.append(middle - start)
        bare.append(clock() - middle)
        if not (len(found) == len(expected[0]) if is_table else np.array_equal(found, expected)):
            raise SystemExit(f"{path}: the two readers disagree")
        del data, found, expected
    return min(ours), min(bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "formats", nargs="*", default=list(ALL_FORMATS), help=", ".join(ALL_FORMATS)
    )
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    print(f"{'format':8}{'xnn, s':>8}{'bare, s':>9}{'ratio':>7}  goal")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.formats:
            path = ensure_written(ALL_FORMATS[name], folder)
            ours, bare = best_times(ALL_FORMATS[name], path, options.repeats, clock)
            goal = getattr(ALL_FORMATS[name], "goal", GOAL)
            verdict = f"{goal:g}, {'met' if ours <= goal * bare else 'missed'}"
            print(f"{name:8}{ours:8.2f}{bare:9.2f}{ours / bare:7.2f}  {verdict}", flush=True)


if __name__ == "__main__":
    main()
