"""Finding data in folders."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from xnn_data.errors import DataError, StrPath
from xnn_data.pictures.decoding import is_picture_name
from xnn_data.pictures.lists import PictureFiles
from xnn_data.request import Part

LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "_success")
PART_NAMES = {"train": ("train", "training"), "test": ("test", "testing", "t10k")}
VALIDATION_NAMES = ("val", "valid", "validation")
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi"}  # tables, by their folders of metadata
_PART = re.compile(
    rf"\b({'|'.join((*PART_NAMES['train'], *PART_NAMES['test'], *VALIDATION_NAMES))})"
    r"(?=\b|\d|set|data)"
)
_SET_NAME = re.compile(
    r"(?<![a-z])(train|test|t10k|val|label)(ing|id|idation|s)?(?=set|data|[^a-z])"
)
_GENERAL_WORDS = re.compile(r"sets?|data|images?|imgs?|pictures|split|folder|dir|files|[\d ]")
_CSV_NAME = re.compile(r"[^_].*\.(?i:csv|tsv)(\.gz|\.bz2|\.xz)?")
_NUMBER = re.compile(r"\d+")


def _natural_order(entry: os.DirEntry[str]) -> str:
    """A sort key that puts img2 before img10."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), entry.name).casefold() + entry.name


def entries_in(folder: StrPath) -> list[os.DirEntry[str]]:
    """What `folder` holds in natural order, without hidden files and operating-system litter."""
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in LITTER]
    except FileNotFoundError:
        raise DataError(folder, "no such folder") from None
    except OSError as error:
        raise DataError(folder, f"cannot be read as a folder ({error.strerror})") from error
    return sorted(kept, key=_natural_order)


def find_pictures(folder: StrPath, entries: list[os.DirEntry[str]]) -> PictureFiles:
    """Every picture among and under `entries`. Its class is the first folder on the way down."""
    files, classes = [], []
    for entry in entries:
        if entry.is_dir():
            inside = _pictures_under(entry.path, {Path(folder).resolve()})
            files += inside
            classes += [entry.name] * len(inside)
        elif is_picture_name(entry.name):
            files.append(entry.path)
            classes.append("")
    return PictureFiles(files, files, classes)


def _pictures_under(folder: str, visited: set[Path]) -> list[str]:
    place = Path(folder).resolve()
    if place in visited:  # A link that leads back up.
        return []
    visited.add(place)
    files = []
    for entry in entries_in(folder):
        if entry.is_dir():
            files += _pictures_under(entry.path, visited)
        elif is_picture_name(entry.name):
            files.append(entry.path)
    return files


def _partition_entries(folder: StrPath) -> Iterator[os.DirEntry[str]]:
    """What `folder` holds, with each folder like `year=2024` replaced by what that holds."""
    for name, kind in VERSIONED.items():
        if Path(folder, name).exists():
            raise DataError(folder, f"is a {kind} table, whose files hold deleted rows; export it")
    for entry in entries_in(folder):
        if entry.is_dir(follow_symlinks=False) and "=" in entry.name:
            yield from _partition_entries(entry.path)
        else:
            yield entry


def _are_of_several_sets(files: Iterable[Path]) -> bool:
    """Whether the names of `files` put them in different sets, as train.csv and test.csv do."""
    words = (_SET_NAME.search(file.name.lower()) for file in files)
    return len({word and word[1] for word in words}) > 1


def parquet_parts(folder: StrPath) -> list[Path]:
    """The Parquet files that make up one table: in `folder`, or in its folders like `year=2024`."""
    files = []
    for entry in _partition_entries(folder):
        if entry.name[0] != "_" and entry.name.lower().endswith(PARQUET_SUFFIXES):
            files.append(Path(entry.path))
    if _are_of_several_sets(files):
        raise DataError(folder, "holds training and test files; name the file to read")
    return files


def is_csv_name(name: str) -> bool:
    return _CSV_NAME.fullmatch(name) is not None


def csv_parts(folder: Path) -> list[Path]:
    """The CSV files that make up one table: in `folder`, or in its folders like `year=2024`.

    There are none if the folder holds anything else, or both training and test files.
    """
    files = []
    for entry in _partition_entries(folder):
        if entry.is_file() and is_csv_name(entry.name):
            files.append(Path(entry.path))
        elif not entry.name.lower().startswith(("_", "readme")):
            return []
    return [] if _are_of_several_sets(files) else files


def wrapped_folder(entries: list[os.DirEntry[str]]) -> Path | None:
    """The folder that unzipping left as the only entry. One that holds pictures is a class."""
    if len(entries) != 1 or not entries[0].is_dir(follow_symlinks=False):
        return None
    inside = entries_in(entries[0].path)
    return None if any(is_picture_name(entry.name) for entry in inside) else Path(entries[0].path)


def find_parts(folder: StrPath, names: list[str]) -> dict[Part, Path]:
    """The "train" and "test" sources among the `names` in `folder`; empty if it is not split.

    They are folders called train and test, or the standard IDX image files.
    """
    folders = _part_folders(folder, names)
    parts: dict[Part, Path] = {}
    for part in ("train", "test"):
        idx = rf"(.*[-_])?({'|'.join(PART_NAMES[part])})[-_]images[-._]idx.*"
        found = {
            _plain_name(name): name
            for name in names
            if folders.get(name) in PART_NAMES[part] or re.fullmatch(idx, name, re.IGNORECASE)
        }
        if len(found) > 1:
            choices = ", ".join(found.values())
            raise DataError(folder, f"holds several sets ({choices}); name the file to read")
        if found:
            parts[part] = _unwrapped(Path(folder, *found.values()))
    if all(path.is_dir() for path in parts.values()) and len(parts) == 1:
        # Beside car/ and plane/, train/ is a class.
        others = [name for name in names if name not in folders]
        return {} if any(Path(folder, name).is_dir() for name in others) else parts
    return parts


def _part_folders(folder: StrPath, names: list[str]) -> dict[str, str]:
    """Those `names` that are parts of a split set, each with its word, such as "train".

    The rest of the name is a general word, as in training_set, or is shared, as in seg_train and
    seg_test. So train_station and test_tube are classes.
    """
    split = {}
    for name in names:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
        if (match := _PART.search(words)) and (match[0] == words or Path(folder, name).is_dir()):
            split[name] = match[1], _GENERAL_WORDS.sub("", words.replace(match[1], "", 1))
    general = {name: word for name, (word, rest) in split.items() if not rest}
    shared = Counter(rest for _, rest in split.values())
    # Of train and train_images, the plain name is the part.
    plain = {name: word for name, word in general.items() if name.lower() == word}
    general = {n: word for n, word in general.items() if n in plain or word not in plain.values()}
    return general or {name: word for name, (word, rest) in split.items() if shared[rest] > 1}


def _unwrapped(path: Path) -> Path:
    """The IDX file at `path`, even if an unzipper has put it in a folder of its own name."""
    inner = entries_in(path) if path.is_dir() and "idx" in path.name.lower() else []
    return Path(inner[0].path) if len(inner) == 1 else path


def _plain_name(name: str) -> str:
    """A file name without what browsers and unzippers change."""
    return re.sub(r"\.gz$", "", name.lower()).replace(".", "-")


def labels_beside(path: Path) -> Path | None:
    """The labels that go with an array file: train-labels for train-images, y_test for x_test."""
    plain = _plain_name(path.name)
    wanted = re.sub(r"(?<![a-z])x(?![a-z])", "y", plain.replace("images", "labels"))
    wanted = re.sub(r"idx\d", "idx1", wanted)
    # The second folder is for files that an unzipper wrapped in folders of their own.
    wrapped = _plain_name(path.parent.name) == plain
    for entry in entries_in(path.parent.parent if wrapped else path.parent):
        if _plain_name(entry.name) == wanted != plain:
            return _unwrapped(Path(entry.path))
    return None
