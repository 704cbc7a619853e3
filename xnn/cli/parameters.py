"""The commands' options, made from the settings' own types and help."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Annotated, Any, get_origin

from typer import Argument, Option

from xnn.errors import XnnError
from xnn.options import (
    DataOptions,
    FitOptions,
    ReadingOptions,
    RunOptions,
    SearchOptions,
    TaskOptions,
)
from xnn.settings import NetworkOptions, OptimizerOptions, checked, kinds_of, setting_of

DATA_HELP = "A file, a folder, or the word mnist."
PANELS = {
    RunOptions: None,
    DataOptions: "Reading the data",
    TaskOptions: "Task and validation",
    FitOptions: "Training",
    SearchOptions: "Search",
    NetworkOptions: "Network",
    OptimizerOptions: "Optimizer",
}
ANNOTATIONS = {name: one for group in PANELS for name, one in group.__annotations__.items()}

Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
DataArgument = Annotated[str, Argument(help=DATA_HELP)]
Data = Annotated[str, Option(help=DATA_HELP)]
ModelFile = Annotated[str, Argument(help="A saved model.")]
History = Annotated[
    str | None, Option(metavar="FILE", help="Rows with targets that are newer than training's.")
]
Sizes = Annotated[str | None, Option(metavar="A,B", help="Training-set sizes.")]

Command = Callable[..., None]


def names_in(*groups: type) -> list[str]:
    return [name for group in groups for name in group.__annotations__]


def taking(
    *names: str, repeatable: Collection[str] = (), first: Sequence[str] = ()
) -> Callable[[Command], Command]:
    """Give a command these options. Its parameter `options` gets a dict of those that are given.

    Each `repeatable` one that is not a switch comes as a list of its texts. The help opens with the
    `first` ones, and has the others in their `PANELS`.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**values: Any) -> None:
            given = {name: value for name in names if (value := values.pop(name)) is not None}
            options = {
                name: value if name in repeatable else parsed(name, value)
                for name, value in given.items()
            }
            command(options=options, **values)

        keyword = inspect.Parameter.KEYWORD_ONLY

        def added(name: str) -> inspect.Parameter:
            option = _option(name, name in repeatable, _panel(name, first))
            return inspect.Parameter(name, keyword, default=None, annotation=option)

        parameters = inspect.signature(command).parameters.values()
        own = [p.replace(kind=keyword) for p in parameters if p.name != "options"]
        later = [name for name in names if name not in first]
        signature = inspect.Signature([*map(added, first), *own, *map(added, later)])
        gather.__signature__ = signature  # type: ignore[attr-defined]
        gather.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
        return gather

    return decorate


def _panel(name: str, first: Sequence[str]) -> str | None:
    """The title of an option's panel, or None for the top one. Any `first` have that alone."""
    if name in first:
        return None
    title = next(title for group, title in PANELS.items() if name in group.__annotations__)
    return title or (PANELS[FitOptions] if first else None)


def _option(name: str, repeatable: bool, panel: str | None) -> Any:
    """The annotation by which Typer knows an option, which is None unless it is given."""
    setting, kind = setting_of(ANNOTATIONS[name]), kinds_of(ANNOTATIONS[name])[0]
    if get_origin(kind) is Sequence or (repeatable and kind is not bool):
        kind = list[str]
    elif kind not in (bool, int, float):
        kind = str
    option = Option(
        *setting.flags, help=str(setting), metavar=setting.metavar, rich_help_panel=panel
    )
    return Annotated[kind | None, option]


def parsed(name: str, value: Any) -> Any:
    """An option's checked value. Some of them spell a sequence or a mapping in their text."""
    if name == "hidden":
        value = () if value.strip().lower() in ("", "0", "none") else numbers("--hidden", value)
    elif name == "activation" and "," in value:
        value = [each.strip() for each in value.split(",")]
    elif name in ("time", "group") and len(value) == 1:
        [value] = value
    elif name == "class_weight" and value != "balanced":
        value = _class_weights(value)
    return checked(name, ANNOTATIONS[name], value)


def _class_weights(text: str) -> Mapping[str, float]:
    try:
        pairs = (pair.rsplit("=", 1) for pair in text.split(","))
        return {name.strip(): float(weight) for name, weight in pairs}
    except ValueError:
        raise XnnError(f"--class-weight takes balanced or cat=2,dog=1, not {text!r}") from None


def numbers(option: str, text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise XnnError(f"{option} takes whole numbers such as 100,300, not {text!r}") from None


def sizes_from(text: str | None) -> tuple[int, ...] | None:
    return None if text is None else numbers("--sizes", text)


DEVICE = ("device", "seed")
READING = names_in(ReadingOptions)
RECIPE = names_in(NetworkOptions, OptimizerOptions)
