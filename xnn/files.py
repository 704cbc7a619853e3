"""Writing a file so that a failure, such as a full disk, leaves any earlier file as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xnn.errors import XnnError

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A new binary file, which takes the place of `path` only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".xnn-{os.urandom(8).hex()}.part")
    try:
        if target.exists() and not target.is_file():
            raise XnnError(f"{path}: cannot be written (it is a folder or a device)")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise XnnError(f"{path}: cannot be written ({error.strerror or error})") from error


def write_atomically(path: StrPath, content: bytes | str) -> None:
    """Make `content` the whole of `path`. Text is written as UTF-8, with its line ends kept."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
