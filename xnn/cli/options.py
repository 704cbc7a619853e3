"""Options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from xnn.errors import XnnError

DATA_HELP = "A file, a folder, or the word mnist."
READING, NETWORK, OPTIMIZER = "Reading the data", "Network", "Optimizer"

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Decides every random choice.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="By default a new folder under runs/.")]
Data = Annotated[str, Option(help=DATA_HELP)]
ModelFile = Annotated[str, Argument(help="A saved model.")]
Sizes = Annotated[str | None, Option(metavar="A,B", help="Training-set sizes.")]


def optional(kind: type, panel: str, text: str, *flags: str, **more: Any) -> Any:
    """The annotation of an option that is None unless it is given."""
    return Annotated[kind | None, Option(*flags, help=text, rich_help_panel=panel, **more)]


Labels = Annotated[
    str | None, Option(metavar="FILE", help="A file of labels.", rich_help_panel=READING)
]
Test = Annotated[
    str | None, Option(metavar="DATA", help="Examples to test on.", rich_help_panel=READING)
]
TestLabels = Annotated[
    str | None, Option(metavar="FILE", help="The labels for --test.", rich_help_panel=READING)
]

Frame = Annotated[
    bool, Option(help="Redraw pictures of digits as MNIST draws them.", rich_help_panel=READING)
]

# Keywords of `load_dataset`.
READING_OPTIONS = {
    "label_field": optional(int, READING, "Label by this _-separated field of a name, from 0."),
    "label_word": optional(str, READING, "Label 1 the files whose name has this word, others 0."),
    "target": optional(str, READING, "A table's label column: its name, or its place from 0."),
    "ignore": optional(list[str], READING, "A table's column to leave out. Can be repeated."),
    "transpose": optional(bool, READING, "Swap each image's rows and columns.", "--transpose"),
}

# The fields of `Recipe`.
RECIPE_OPTIONS = {
    "hidden": optional(str, NETWORK, "Sizes of the hidden layers, or none.", metavar="A,B"),
    "activation": optional(
        str, NETWORK, "relu, logistic, tanh, leaky_relu, silu, identity; or A,B for each layer."
    ),
    "loss": optional(str, NETWORK, "log_loss, squared_error, absolute_error, huber or poisson."),
    "initial_range": optional(float, NETWORK, "Draw the first weights within ± this."),
    "dropout": optional(float, NETWORK, "Share of hidden units silenced at each step."),
    "alpha": optional(float, NETWORK, "L2 penalty, as part of the loss."),
    "weight_decay": optional(float, NETWORK, "Shrinks the weights, apart from the loss."),
    "label_smoothing": optional(float, NETWORK, "Share of each target spread over all classes."),
    "features": optional(str, NETWORK, "What it sees of an image: pixels, edges or digit."),
    "distort": optional(float, NETWORK, "Distort the images anew each epoch; 1 is usual."),
    "solver": optional(str, OPTIMIZER, "adam, sgd or lbfgs."),
    "rate": optional(float, OPTIMIZER, "Learning rate.", "--lr", "--rate"),
    "schedule": optional(str, OPTIMIZER, "constant, cosine, one_cycle, invscaling or adaptive."),
    "epochs": optional(int, OPTIMIZER, "Passes over the training set."),
    "batch_size": optional(int, OPTIMIZER, "Examples a step."),
    "shuffle": optional(bool, OPTIMIZER, "Take each epoch in a new order."),
    "patience": optional(int, OPTIMIZER, "Stop after more epochs than this without a gain.", min=0),
    "tolerance": optional(float, OPTIMIZER, "The least gain that counts."),
    "momentum": optional(float, OPTIMIZER, "For sgd."),
    "nesterov": optional(bool, OPTIMIZER, "Nesterov's form of momentum."),
    "beta_1": optional(float, OPTIMIZER, "Adam's memory of the gradient."),
    "beta_2": optional(float, OPTIMIZER, "Adam's memory of its square."),
    "epsilon": optional(float, OPTIMIZER, "Keeps Adam from dividing by zero."),
    "power_t": optional(float, OPTIMIZER, "The exponent of invscaling."),
    "evaluations": optional(int, OPTIMIZER, "The most times that lbfgs may compute the loss."),
}


def only(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names}


def gathering(**groups: Mapping[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command whole groups of options.

    The command has a parameter named after each group, which gets a dict of the options given.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def gather(**values: Any) -> None:
            for group, options in groups.items():
                given = {name: x for name in options if (x := values.pop(name)) is not None}
                values[group] = {name: _parsed(name, value) for name, value in given.items()}
            command(**values)

        own = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for options in groups.values()
            for name, kind in options.items()
        ]
        signature = inspect.Signature([*(one for one in own if one.name not in groups), *added])
        gather.__signature__ = signature  # type: ignore[attr-defined]
        gather.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
        return gather

    return decorate


def _parsed(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_parsed(name, each) for each in value]
    if name == "hidden":
        return () if value.strip().lower() in ("", "0", "none") else numbers("--hidden", value)
    if name == "activation" and "," in value:
        return [each.strip() for each in value.split(",")]
    return value


def numbers(option: str, text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise XnnError(f"{option} takes whole numbers such as 100,300, not {text!r}") from None


def sizes_from(text: str | None) -> tuple[int, ...] | None:
    return None if text is None else numbers("--sizes", text)
