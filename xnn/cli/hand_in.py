"""The one archive to hand in: the report, the results, their data, the examples and the source."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path, PurePosixPath

from typer import Context

from xnn.errors import XnnError
from xnn.files import replacing
from xnn.workflows.run.folders import SOURCE_OPTIONS, refuse_to_overwrite
from xnn_data import input_files

FORMATS = {".zip": "zip", ".tar.gz": "gztar"}
PACKAGES = ("xnn", "xnn_backends", "xnn_data")
EXAMPLES = ("perceptron.py", "backprop.py")
SOURCES = ("data", "directory", "gestures", *SOURCE_OPTIONS)  # the parameters that name inputs
NOT_REPEATED = ("out", "archive", "attachments", "json")
ALGORITHMS = {
    "perceptron": "The perceptron, its runs and its learning curve",
    "digits": "The digit networks and their recipes",
    "gestures": "The gesture network and its recipes",
}
SHARED_ALGORITHMS = {
    "maths/network.py": "The forward pass and back-propagation",
    "maths/activations.py": "The sigmoid and the other activations, with their derivatives",
    "maths/losses.py": "The losses, with their derivatives",
    "maths/optimizers.py": "The update of the weights",
    "training/stochastic.py": "The loop over epochs",
}
README = """\
The write-up is report.pdf, and results.json holds every score. Each .safetensors file is a
trained model, and the .csv file of the same name holds its predictions for the test set.

Start with perceptron.py and backprop.py. Each is a whole algorithm on one page, and needs only
NumPy. They draw their own random weights, so their scores can differ a little from the report's.

  python3 perceptron.py source/xnn_data/mnist
  python3 {backprop}

The report's results come from the source of xnn {version}, under source/xnn:

{algorithms}

To repeat the results, run this here with Python {python}.
On Windows, write py for python3, and .venv\\Scripts\\ for .venv/bin/.

  python3 -m venv .venv
  .venv/bin/pip install ./source
  .venv/bin/{command}

On another kind of processor, rounding can change the scores a little.
"""
PROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "xnn"
version = {version}
requires-python = {python}
dependencies = {dependencies}
scripts = {{ xnn = "xnn.cli:main" }}

[tool.hatch.build.targets.wheel]
packages = {packages}
"""

Contents = dict[str, Path | str]  # by its name in the archive: a file to copy, or a text


@dataclass(frozen=True)
class HandIn:
    """An archive to be made. The `command` repeats the run from the `inputs` that it will hold.

    `gestures` is the folder of the gesture lists among those, if the run has any.
    """

    path: Path
    attachments: Sequence[Path]
    inputs: Contents
    command: str
    gestures: str | None

    @classmethod
    def asked_for(cls, context: Context) -> "HandIn | None":
        """What the command line asks for, checked before any training."""
        given = context.params
        attachments = [Path(one) for one in given["attachments"] or ()]
        if given["archive"] is None:
            if attachments:
                raise XnnError("--attach puts a file into the archive, so give --archive too")
            return None
        path = Path(given["archive"])
        _format_of(path)
        for attachment in attachments:
            if not attachment.is_file():
                raise XnnError(f"{attachment}: cannot be attached, since it is not a file")
            if path.exists() and path.samefile(attachment):
                raise XnnError(f"{path}: is also an attachment; give the archive another name")
        sources = {name: given[name] for name in SOURCES if given.get(name)}
        refuse_to_overwrite(path, sources.values())
        inputs, places = _packed_inputs(sources)
        gestures = places.get("directory") or places.get("gestures")
        return cls(path, attachments, inputs, shlex.join(_arguments(context, places)), gestures)

    def pack(self, folder: Path, results: Iterable[Path], exercises: Iterable[str]) -> None:
        """Write the archive, with the `results` that the named `exercises` left in `folder`."""
        contents: Contents = {one.relative_to(folder).as_posix(): one for one in results}
        contents |= self.inputs | _examples() | _own_source()
        contents["README.txt"] = self._readme(exercises)
        for attachment in self.attachments:
            contents[_free_name(attachment.name, contents)] = attachment
        name, form = _format_of(self.path)
        with tempfile.TemporaryDirectory() as scratch, replacing(self.path) as archive:
            root = Path(scratch, "contents")
            for place, content in contents.items():
                (target := root / name / place).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, Path):
                    shutil.copyfile(content, target)
                else:
                    target.write_text(content, "utf-8", "backslashreplace")
            with Path(shutil.make_archive(str(root), form, root, name)).open("rb") as made:
                shutil.copyfileobj(made, archive)

    def _readme(self, exercises: Iterable[str]) -> str:
        files = {f"exercises/{one}.py": ALGORITHMS[one] for one in exercises} | SHARED_ALGORITHMS
        project = distribution("xnn")
        return README.format(
            version=project.version,
            python=project.metadata["Requires-Python"].removeprefix(">=") + " or later",
            algorithms="\n".join(f"  {file:26}{job}" for file, job in files.items()),
            backprop=shlex.join(["backprop.py", self.gestures or "FOLDER_OF_THE_GESTURE_LISTS"]),
            command=self.command,
        )


def _format_of(path: Path) -> tuple[str, str]:
    """The name of the one folder in the archive, and shutil's name for its format."""
    for suffix, form in FORMATS.items():
        if path.name.lower().endswith(suffix):
            return path.name[: -len(suffix)].strip(".") or "hand-in", form
    raise XnnError(f"{path}: the name of an archive must end in {' or '.join(FORMATS)}")


def _free_name(name: str, contents: Contents) -> str:
    """An attachment's own name, unless the archive holds that already in any letter case."""
    taken = {PurePosixPath(place).parts[0].casefold() for place in contents}
    while name.casefold() in taken:
        name = f"attached-{name}"
    return name


def _packed_inputs(sources: Mapping[str, str]) -> tuple[Contents, dict[str, str]]:
    """The files that the `sources` read, and where each source then is. MNIST comes with xnn."""
    contents: Contents = {}
    places = {}
    for name, source in sources.items():
        if source == "mnist" or not Path(source).exists():
            continue
        here = Path(os.path.abspath(source))  # noqa: PTH100  A link keeps its name.
        files = [Path(os.path.normpath(file)) for file in input_files(here) if file.is_file()]
        root = os.path.commonpath([here.parent, *files])
        packed = {one: Path("inputs", name, one.relative_to(root)).as_posix() for one in files}
        contents |= {place: file for file, place in packed.items()}
        places[name] = Path("inputs", name, here.relative_to(root)).as_posix()
    return contents, places


def _arguments(context: Context, places: Mapping[str, str]) -> Iterator[str]:
    """The command as it was given, but with its inputs at their `places` and a new folder."""
    yield from ("xnn", str(context.info_name))
    for parameter in context.command.params:
        name = str(parameter.name)
        origin, value = context.get_parameter_source(name), places.get(name, context.params[name])
        if name in NOT_REPEATED or origin is None or origin.name != "COMMANDLINE":
            continue
        if parameter.param_type_name == "argument":
            yield str(value)
        elif isinstance(value, bool):
            yield (parameter.opts if value else parameter.secondary_opts)[0]
        else:
            for each in value if parameter.multiple else [value]:
                yield from (parameter.opts[0], str(each))
    yield from ("--out", "again")


def _examples() -> Contents:
    """The examples, which a wheel holds inside the package `xnn`, and a clone beside it."""
    package = Path(import_module("xnn").__path__[0])
    folder = (package if (package / "examples").is_dir() else package.parent) / "examples"
    return {name: folder / name for name in EXAMPLES}


def _own_source() -> Contents:
    """xnn as it is installed, as a project that pip can install."""
    project = distribution("xnn")
    fields = {
        "version": project.version,
        "python": project.metadata["Requires-Python"],
        "dependencies": [one for one in project.requires or () if "extra ==" not in one],
        "packages": PACKAGES,
    }
    as_toml = {name: json.dumps(value, indent=4) for name, value in fields.items()}
    contents: Contents = {
        "source/pyproject.toml": PROJECT.format(**as_toml),
        "source/LICENSE": project.read_text("licenses/LICENSE") or "",
    }
    contents |= {f"source/xnn/examples/{name}": file for name, file in _examples().items()}
    for package in PACKAGES:
        folder = Path(import_module(package).__path__[0])
        for file in sorted(folder.rglob("*")):
            if file.is_file() and file.suffix != ".pyc":
                contents[f"source/{file.relative_to(folder.parent).as_posix()}"] = file
    return contents
