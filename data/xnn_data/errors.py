"""The one error that every reader raises."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

StrPath = str | PathLike[str]


class DataError(ValueError):
    """A file cannot be used. The message is `file: cause`."""

    def __init__(self, source: StrPath, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


@contextmanager
def fitting_in_memory(path: StrPath) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise DataError(path, "does not fit in this computer's memory") from None


@contextmanager
def decoding(path: StrPath, kind: str) -> Iterator[None]:
    """Report a library's failure to decode `path` as a `DataError`.

    Decoders raise nearly every built-in exception on damaged bytes, hence the wide net.
    """
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        raise DataError(path, f"is a damaged or cut-short {kind} file ({error})") from error
