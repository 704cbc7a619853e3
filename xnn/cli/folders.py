"""Where a command's files go."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from xnn.errors import XnnError

RUNS = Path("runs")


@contextmanager
def output_folder(out: Path | None, command: str) -> Iterator[Path]:
    """`out`, or a new folder under runs/, proved writable. A new one is removed if left empty."""
    is_new = out is None or not out.exists()
    try:
        folder = out or _new_folder(command)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"xnn")
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise XnnError(
            f"{out or RUNS}: cannot hold the results ({cause}); give another --out"
        ) from None
    try:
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


def refuse_to_overwrite(target: Path, inputs: list[str]) -> None:
    if target.exists() and any(Path(path).exists() and target.samefile(path) for path in inputs):
        raise XnnError(f"{target}: is one of this command's inputs; name another file to write")
