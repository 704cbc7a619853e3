"""Writing files so that neither a failure, such as a full disk, nor another run spoils them."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from xnn.errors import XnnError

StrPath = str | os.PathLike[str]
LOCK = ".xnn.lock"


@contextmanager
def locking(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / LOCK
    file = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_TEMPORARY", 0), 0o666)
    try:
        if not _takes_lock(file, path):
            raise XnnError(f"{folder}: is in use by another run; wait, or give another --out")
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
    finally:
        os.close(file)


def _takes_lock(file: int, path: Path) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(file), path.stat())  # Its last holder may have removed it.
    except (BlockingIOError, PermissionError, FileNotFoundError):
        return False
    except OSError:  # Some network file systems have no locks.
        return True


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A free name in `folder`. A file or folder that still has it afterwards is removed.

    `tempfile` is avoided: on Windows it can retry for hours in a folder that it may not write to.
    """
    draft = folder / f".xnn-{os.getpid()}-{os.urandom(8).hex()}.part"
    try:
        yield draft
    finally:
        _remove(draft)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        with suppress(OSError):
            draft.chmod(0o600)  # Windows deletes no read-only file
        draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts that killed processes left in `folder`."""
    for draft in folder.glob(".xnn-*.part"):
        with suppress(OSError):  # Windows itself refuses to delete a file that is being written
            if not _is_running(draft.stem.split("-")[1]):
                _remove(draft)


def _is_running(process: str) -> bool:
    if os.name == "nt" or not process.isdecimal() or len(process) > 9:
        return False
    try:
        os.kill(int(process), 0)  # which sends no signal
    except ProcessLookupError:
        return False
    return True


def write_atomically(path: StrPath, content: bytes | str) -> None:
    """Write all the `content` by `replacing`. Text is written as UTF-8, with its line ends kept."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            raise XnnError(f"{path}: cannot be written (it is a folder or a device)")
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned_drafts(target.parent)
        with draft_in(target.parent) as draft:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            try:
                draft.replace(target)
            except PermissionError as error:  # Windows says only "Access is denied"
                raise XnnError(
                    f"{path}: cannot be replaced; it is open in another program, or protected"
                ) from error
    except OSError as error:
        raise XnnError(f"{path}: cannot be written ({error.strerror or error})") from error
