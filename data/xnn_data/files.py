"""Getting at a file's bytes, and saying what they are when they are not data."""

import io
import os
import re
import stat
import zipfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, BinaryIO

from xnn_data.errors import DataError, StrPath, decoding
from xnn_data.limits import MAX_FILE_BYTES, check_bytes

try:
    from isal import igzip as gzip
except ImportError:  # Windows for Arm
    import gzip  # type: ignore[no-redef]

_PACKED_START = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY&SY)|(?P<xz>\xfd7zXZ\0)")
MAGIC_BYTES = 16
PICTURE_SUFFIX = r"\.(?:pgm|png|jpe?g|jfif|bmp|gif|p[bnp]m|tiff?|webp|hei[cf]|avif)(?:\.gz)?"
_LITTER = re.compile(r"(^|/)(\.[^./]|__macosx/|readme|licen[cs]e)|/$", re.IGNORECASE)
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
    (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"rar!\x1a"): "is a Zstandard, 7z or RAR file; unpack it",
    (b"\xd0\xcf\x11\xe0",): "is an Office document; save its table as .xlsx or CSV",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "is a pickle, which could run code",
}


def read_bytes(path: StrPath, count: int = MAX_FILE_BYTES) -> bytes:
    """The content of `path`, or its first `count` bytes, unpacked if it `is_packed`."""
    try:
        with io.FileIO(path) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise DataError(path, "is a pipe or a device; save its content to a file")
            check_bytes(path, status.st_size)
            wants_start = count < min(status.st_size, UNMEASURED_BYTES)
            data = file.read(max(count, MAGIC_BYTES) if wants_start else -1)
        if packing := _packing(path, data):
            data = _unpack(path, packing, count)
    except FileNotFoundError:
        raise DataError(path, "no such file or folder") from None
    except OSError as error:
        raise DataError(path, f"cannot be read ({error.strerror})") from error
    if not data:
        raise DataError(path, "is empty")
    return data[:count]


def _packing(path: StrPath, start: bytes) -> str | None:
    """How a file is compressed. A zip archive must be named .zip, as workbooks are zips too."""
    if match := _PACKED_START.match(start):
        return match.lastgroup
    return "zip" if start.startswith(b"PK") and os.fspath(path).lower().endswith(".zip") else None


def _only_member(path: StrPath, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [each for each in archive.infolist() if not _LITTER.search(each.filename)]
    if len(members) != 1:
        raise DataError(path, f"is a zip archive of {len(members):,} files; unpack it")
    check_bytes(path, members[0].file_size)
    return members[0]


@contextmanager
def open_unpacked(path: StrPath) -> Iterator[IO[bytes]]:
    """The content of `path` as a stream, unpacked if it `is_packed`."""
    with Path(path).open("rb") as file:
        packing = _packing(path, file.peek(MAGIC_BYTES))
        if packing is None:
            yield file
        elif packing == "zip":
            with zipfile.ZipFile(file) as archive, archive.open(_only_member(path, archive)) as one:
                yield one
        else:
            names = {"bzip2": "bz2", "xz": "lzma"}
            library: Any = import_module(names[packing]) if packing in names else gzip
            with library.open(os.fspath(path)) as stream:
                yield stream


def unpacked_name(path: Path) -> str:
    """The name of the file that `path` is or holds, in lower case."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with decoding(path, "zip"), zipfile.ZipFile(path) as archive:
            return base_name(_only_member(path, archive).filename).lower()
    return re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())


def _unpack(path: StrPath, packing: str, count: int) -> bytes:
    with decoding(path, packing), open_unpacked(path) as stream:
        data = stream.read(min(count, UNMEASURED_BYTES))
        size = len(data)
        while size <= count and (chunk := stream.read(CHUNK_BYTES)):
            size += len(chunk)
            check_bytes(path, size)
        if len(data) < min(size, count):
            stream.seek(0)
            data = stream.read(min(size, count))
        return data


def is_packed(path: StrPath) -> bool:
    """Whether `path` is compressed by gzip, bzip2 or xz, or is a .zip file."""
    with io.FileIO(path) as file:
        return _packing(path, file.read(MAGIC_BYTES)) is not None


def open_seekable(path: StrPath) -> BinaryIO:
    """The unpacked content of `path`, for a library that reads only the parts it needs."""
    return io.BytesIO(read_bytes(path)) if is_packed(path) else Path(path).open("rb")


def refuse_impostor(path: StrPath, data: bytes) -> None:
    """Raise if `data` is a web page, an archive or the like, which people mistake for data."""
    start = data[:256].removeprefix(BOM_UTF8).lstrip().lower()
    for signatures, cause in IMPOSTORS.items():
        if start.startswith(signatures):
            raise DataError(path, cause)


def read_text(path: StrPath, encoding: str | None) -> str:
    return decode_text(path, read_bytes(path), encoding)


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
    """The last part of `path`, with either kind of slash."""
    return os.fspath(path).replace("\\", "/").rpartition("/")[2]
