"""`DataError`, which every reader raises, and turning other failures into one."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike

StrPath = str | PathLike[str]

# The libraries that may be absent, by the name that is imported, with the package and more advice.
OPTIONAL = {
    "h5py": ("h5py", "or save it with -v7"),
    "pandas": ("pandas", "or save its periods as text"),
    "pillow_heif": ("pillow-heif", "or save it as JPEG"),
    "pyarrow": ("pyarrow", "which on Windows for Arm needs the x64 build of Python"),
}


class DataError(ValueError):
    """A file cannot be used. The message is `file: cause`."""

    def __init__(self, source: StrPath, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class NoLabelsError(DataError):
    """No row of a table has a target."""


class NoWeightError(DataError):
    """No row of a table has a weight above 0."""


def require(source: StrPath, library: str) -> None:
    """Refuse `source` if its `library`, one of `OPTIONAL`, is not installed."""
    if find_spec(library) is None:
        package, advice = OPTIONAL[library]
        raise DataError(source, f"needs {package}: run `pip install {package}`, {advice}")


@contextmanager
def decoding(path: StrPath, kind: str) -> Iterator[None]:
    """Report a library's failure to decode `path` as a `DataError`.

    Decoders raise nearly every built-in exception on damaged bytes, hence the wide net.
    """
    try:
        yield
    except (DataError, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise  # A PanicException is how a library written in Rust fails.
        raise DataError(path, f"is a damaged or cut-short {kind} file ({error})") from error
