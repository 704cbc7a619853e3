"""Machine code and programs' tables, kept on disk between processes. Any failure is a cache miss.

An entry is one file, named by its key's hash. It starts with a checksum of that name and the rest
of its content, so one that is cut short, altered or renamed is never returned. A writer renames a
finished file into place, so processes need no lock.
"""

import hashlib
import marshal
import os
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs

MAX_BYTES = 2**26
SUFFIX = ".xnn-code"
CHECKSUM_BYTES = hashlib.sha256().digest_size

# The bytes stored in each folder since this process last evicted from it, which takes a while.
_written: dict[Path, int] = {}


def load(key: str) -> Any:
    """What is stored under `key`, if it is intact and only this user can write it; else None."""
    with suppress(OSError):
        path = _entry(key)
        if path and _is_private(path.parent.lstat()) and path.is_file():
            with path.open("rb") as file:
                content = file.read(MAX_BYTES) if _is_private(os.fstat(file.fileno())) else b""
            checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if checksum == _checksum(path, payload):
                with suppress(OSError):  # a read-only cache still serves
                    os.utime(path)
                return marshal.loads(payload)
    return None


def store(key: str, value: Any) -> None:
    """Keep a `value` under `key` if that is possible, and evict the least recently used entries."""
    with suppress(OSError):
        if path := _entry(key):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(path.parent.lstat()):
                payload = marshal.dumps(value)
                _write(path, _checksum(path, payload) + payload)
                _written[path.parent] = _written.get(path.parent, MAX_BYTES) + len(payload)
                if _written[path.parent] > MAX_BYTES // 16:
                    _written[path.parent] = 0
                    _evict(path.parent)


def _entry(key: str) -> Path | None:
    """The entry's path, or None if the cache is off or there is no home folder to hold it."""
    chosen = os.environ.get("XNN_CACHE_DIR")
    if chosen and chosen.lower() == "off":
        return None
    try:
        root = Path(chosen or platformdirs.user_cache_dir("xnn", appauthor=False)).expanduser()
    except RuntimeError:
        return None
    return root / "cpu" / (hashlib.sha256(key.encode()).hexdigest() + SUFFIX)


def _is_private(status: os.stat_result) -> bool:
    """Windows shows no owner here; its access lists keep a user's own cache folder private."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _write(path: Path, content: bytes) -> None:
    """The temporary file has an entry's suffix, so one that a killed process left is evicted too.

    `tempfile` is avoided: on Windows it can retry for hours in a folder that it may not write to.
    """
    temporary = path.with_stem(os.urandom(16).hex())
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _evict(folder: Path) -> None:
    """Another process may delete an entry meanwhile or, on Windows, keep it by holding it open."""
    entries = []
    for path in folder.glob("*" + SUFFIX):
        with suppress(OSError):
            status = path.lstat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    room = MAX_BYTES
    for _, size, path in sorted(entries, reverse=True):
        if size <= room:
            room -= size
        else:
            with suppress(OSError):
                path.unlink()
