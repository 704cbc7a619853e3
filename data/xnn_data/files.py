"""Getting at a file's bytes, and saying what they are when they are not data."""

import io
import os
import stat
from pathlib import Path
from typing import BinaryIO

from xnn_data.errors import DataError, StrPath, decoding
from xnn_data.limits import MAX_FILE_BYTES, check_bytes

try:
    from isal import igzip as gzip
except ImportError:  # Windows for Arm
    import gzip  # type: ignore[no-redef]

GZIP_MAGIC = b"\x1f\x8b"
# Gzip states no trustworthy size, so a stream longer than this is measured before it is kept.
UNMEASURED_BYTES = 64 * 2**20
CHUNK_BYTES = 2**18

IMPOSTORS = {
    (b"<!doctype", b"<html", b"<head", b"<?xml"): "is a web page, not data; download it again",
    (b"version https://git-lfs",): "is a Git LFS pointer, not data; run `git lfs pull`",
    (b"# created by octave",): "is in Octave's text format; save it again with `save -v7`",
    (b"octave-1-",): "is in Octave's binary format; save it again with `save -v7`",
    (b"%pdf",): "is a PDF document, not data",
    (b"pk\x03\x04",): "is a zip archive; unpack it",
    (b"\xd0\xcf\x11\xe0",): "is an Office document; save its table as .xlsx or CSV",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "is a pickle, which could run code",
}


def read_bytes(path: StrPath, count: int = MAX_FILE_BYTES) -> bytes:
    """The content of `path`, or its first `count` bytes, unpacked if it is gzipped."""
    try:
        with io.FileIO(path) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise DataError(path, "is a pipe or a device; save its content to a file")
            check_bytes(path, status.st_size)
            data = file.read(count if count < min(status.st_size, UNMEASURED_BYTES) else -1)
        if data.startswith(GZIP_MAGIC):
            data = _gunzip(path, count)
    except FileNotFoundError:
        raise DataError(path, "no such file or folder") from None
    except OSError as error:
        raise DataError(path, f"cannot be read ({error.strerror})") from error
    if not data:
        raise DataError(path, "is empty")
    return data[:count]


def _gunzip(path: StrPath, count: int) -> bytes:
    with decoding(path, "gzip"), gzip.open(os.fspath(path)) as stream:
        data = stream.read(min(count, UNMEASURED_BYTES))
        size = len(data)
        while size <= count and (chunk := stream.read(CHUNK_BYTES)):
            size += len(chunk)
            check_bytes(path, size)
        if len(data) < min(size, count):
            stream.seek(0)
            data = stream.read(min(size, count))
        return data


def is_gzipped(path: StrPath) -> bool:
    with io.FileIO(path) as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def open_seekable(path: StrPath) -> BinaryIO:
    """The unpacked content of `path`, for a library that reads only the parts it needs."""
    return io.BytesIO(read_bytes(path)) if is_gzipped(path) else Path(path).open("rb")


def refuse_impostor(path: StrPath, data: bytes) -> None:
    """Raise if `data` is one of the things that people get in place of their data."""
    start = data[:256].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for signatures, cause in IMPOSTORS.items():
        if start.startswith(signatures):
            raise DataError(path, cause)


def decode_text(path: StrPath, data: bytes, encoding: str | None = None) -> str:
    refuse_impostor(path, data)
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise DataError(path, f"cannot be read with the unknown --encoding {encoding!r}") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(
            path,
            f"line {line} is not {encoding or 'UTF-8'} text; "
            "name the file's encoding with --encoding, such as cp1252 or utf-16",
        ) from None


def base_name(path: StrPath) -> str:
    """The last part of `path`, whichever way its slashes lean."""
    return os.fspath(path).replace("\\", "/").rpartition("/")[2]
