"""Where results go, and keeping them from destroying an input or a finished model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from xnn.errors import XnnError
from xnn.files import draft_in, locking, write_atomically
from xnn.model import Model
from xnn_data import is_input

RUNS = Path("runs")
MODEL = "model.safetensors"
SOURCE_OPTIONS = ("labels", "test", "test_labels", "validation", "validation_labels")
# All that a command may write into its folder, but for models and checkpoints.
RESULT_FILES = (
    *("report.html", "report.pdf", "results.json", "runs.csv", "ranking.csv", "runs.jsonl"),
    *("perceptron-weights.pgm", "figures/*.svg", "figures/*.pdf", "figures/perceptron-weights.png"),
    *(f"{name}-predictions.csv" for name in ("digits", "gestures", "gestures-best")),
)


@contextmanager
def output_folder(command: str, source: Any, options: Mapping[str, Any]) -> Iterator[Path]:
    """The option `out`, or a new folder under runs/. A new one is removed if it is left empty.

    It is locked and proved writable, and no result will replace what `source` or `options` name.
    """
    out = Path(options["out"]) if "out" in options else None
    for path in (path for pattern in RESULT_FILES for path in out.glob(pattern)) if out else ():
        refuse_to_overwrite(path, [source, *map(options.get, SOURCE_OPTIONS)])
    is_new = out is None or not out.exists()
    try:
        folder = out or _new_folder(command)
        folder.mkdir(parents=True, exist_ok=True)
        with draft_in(folder) as trial:
            trial.write_bytes(b"xnn")
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise XnnError(
            f"{out or RUNS}: cannot hold the results ({cause}); give another --out"
        ) from None
    try:
        with locking(folder):
            yield folder
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _new_folder(command: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    name, numbers = f"{command}-{datetime.now():%Y%m%d-%H%M%S}", count(2)
    folder = RUNS / name
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            folder = RUNS / f"{name}-{next(numbers)}"


def refuse_to_overwrite(target: Path, sources: Iterable[Any]) -> None:
    """Refuse to write a result over a model, or over a file that any of the `sources` reads."""
    if not target.exists():
        return
    if any(is_input(target, one) for one in sources if isinstance(one, str | os.PathLike)):
        raise XnnError(f"{target}: is one of this command's inputs; write the results elsewhere")
    if target.suffix == ".safetensors":
        raise XnnError(f"{target}: is a saved model; write the results elsewhere")


def save_model(model: Model, path: Path) -> list[str]:
    """Save it. A different model at `path` is first kept under a numbered name, as a note says."""
    content, notes = model.to_bytes(), []
    if path.is_file() and (earlier := path.read_bytes()) != content:
        names = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
        kept = next(name for name in names if not name.exists() or name.read_bytes() == earlier)
        write_atomically(kept, earlier)
        notes.append(f"The earlier model in {path.parent} was kept as {kept.name}.")
    write_atomically(path, content)
    return notes
