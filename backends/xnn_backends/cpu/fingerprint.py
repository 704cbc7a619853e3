"""A hash of the compiler's source, which tells versions of xnn apart, released or not."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def fingerprint() -> str | None:
    """The hash, or None if there is no source to read, as in a frozen application.

    Modification times count too, so an edit shows even after it has been undone.
    """
    digest, paths = hashlib.sha256(), sorted(PACKAGE.rglob("[!.]*.py"))
    try:
        for path in paths:
            digest.update(f"{path.name} {path.stat().st_mtime_ns}\n".encode() + path.read_bytes())
    except OSError:
        return None
    return digest.hexdigest() if paths else None


AT_IMPORT = fingerprint()  # of the code that this process runs, whatever is edited later


@cache
def is_unchanged() -> bool:
    """Whether the source was still the same, once the whole compiler had been imported."""
    return AT_IMPORT is not None and fingerprint() == AT_IMPORT
