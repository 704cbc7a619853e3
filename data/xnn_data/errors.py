"""`DataError`, which every reader raises, and turning other failures into one."""

import errno
import re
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
# How libraries report a lack of memory, other than by a MemoryError. A thread needs a stack.
_NO_MEMORY = re.compile(
    r"bad_alloc|out of memory|not enough memory|allocation (error|fail)|failed to map segment"
    r"|launch worker thread|can't start new thread",
    re.IGNORECASE,
)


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


def lacks_memory(error: BaseException) -> bool:
    """Whether the cause of an `error` is that the process cannot get more memory."""
    is_refused = isinstance(error, OSError) and error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or is_refused or bool(_NO_MEMORY.search(str(error)))


@contextmanager
def decoding(path: StrPath, kind: str) -> Iterator[None]:
    """Report a library's failure to decode `path` as a `DataError`, with its cause.

    Decoders raise nearly every built-in exception on damaged bytes, hence the wide net. The file
    is not blamed for what the system or the library lacks.
    """
    try:
        yield
    except (DataError, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise  # A PanicException is how a library written in Rust fails.
        if lacks_memory(error):
            raise MemoryError(str(error)) from error
        # EINVAL comes of seeking to a damaged offset.
        is_refused = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
        if is_refused or isinstance(error, NotImplementedError | ImportError):
            raise DataError(path, f"cannot be read as {kind} ({error})") from error
        raise DataError(path, f"is a damaged or cut-short {kind} file ({error})") from error
