"""`xnn train`"""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from xnn.cli import options
from xnn.cli.folders import RUNS, output_folder
from xnn.cli.options import optional
from xnn.errors import XnnError

if TYPE_CHECKING:
    from xnn.cli.screen import Screen
    from xnn.jobs.checkpoints import Checkpoints
    from xnn.jobs.plan import Plan
    from xnn.jobs.train import Trained
    from xnn_data import Dataset

INTERRUPTED = 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
TASK = "Task and validation"
PLAN_OPTIONS = {
    "regression": optional(bool, TASK, "By default the labels decide.", "--regression/--classes"),
    "standardise": optional(bool, TASK, "Scale and fill in each column. By default, for tables."),
    "class_weight": optional(str, TASK, "balanced, or weights such as cat=2,dog=1."),
    "validation": optional(str, TASK, "Examples by which to choose the epoch.", metavar="DATA"),
    "validation_labels": optional(str, TASK, "The labels for --validation.", metavar="FILE"),
    "validation_fraction": optional(float, TASK, "Or the share to hold out: by default 0.1."),
    "refit": optional(bool, TASK, "Train anew with that share too. By default, on small data."),
}


@options.gathering(
    reading=options.READING_OPTIONS, choices=PLAN_OPTIONS, settings=options.RECIPE_OPTIONS
)
def train(
    reading: dict[str, Any],
    choices: dict[str, Any],
    settings: dict[str, Any],
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    labels: options.Labels = None,
    test: options.Test = None,
    test_labels: options.TestLabels = None,
    frame: options.Frame = False,
    out: options.Out = None,
    resume: Annotated[bool, Option("--resume", help="Go on with this command's last run.")] = False,
    checkpoint_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 5,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Train a network on your images or table, and save it."""
    from xnn.cli.screen import Screen
    from xnn.jobs.checkpoints import Checkpoints, find_unfinished, is_unfinished
    from xnn.jobs.plan import make_plan
    from xnn.jobs.predict import noting_unknown
    from xnn.jobs.sources import Form, Source, load_as, load_for_training

    screen, source = Screen(device, json, seed), Source(data, labels, reading)
    if out is not None and is_unfinished(out) and not resume:
        raise XnnError(f"{out}: holds an unfinished run; add --resume, or give another --out")
    if "class_weight" in choices:
        choices["class_weight"] = class_weights_from(choices["class_weight"])
    own = source.sibling(choices.pop("validation", None), choices.pop("validation_labels", None))
    examples, held = load_for_training(source, source.sibling(test, test_labels), frame)
    validation = choices.pop("validation_fraction", 0.1)
    if own is not None:
        validation = load_as(Form.of_data(examples), own, labelled=True)
    plan = make_plan(examples, settings, validation=validation, seed=seed, **choices)
    others = [noting_unknown(plan.classes, part) for part in (plan.validation, held) if part]
    screen.pass_on_notes([plan.train, *others])

    fingerprint = plan.fingerprint()
    if resume and out is None:
        out = find_unfinished(RUNS.glob("train-*"), fingerprint)
    with output_folder(out, "train") as folder:
        if resume:
            screen.say(
                f"Resuming {folder}." if is_unfinished(folder) else "No checkpoint: starting anew."
            )
        # L-BFGS cannot pause: Ctrl-C ends it on the spot, and it resumes from its beginning.
        with _deferring(() if plan.recipe.solver == "lbfgs" else STOP_SIGNALS) as stop:
            checkpoints = Checkpoints(folder, fingerprint, checkpoint_seconds, stop)
            trained = _run(screen, plan, held, checkpoints)
        _publish(screen, folder, data, trained)
        checkpoints.remove()


def _run(
    screen: "Screen", plan: "Plan", test: "Dataset | None", checkpoints: "Checkpoints"
) -> "Trained":
    from xnn.jobs.checkpoints import Interrupted
    from xnn.jobs.train import train

    try:
        with screen.bars() as watch:
            return train(plan, test, checkpoints, screen.backend, watch)
    except Interrupted:
        screen.say(f"Stopped, with a checkpoint in {checkpoints.folder}.")
        screen.say("To go on, repeat the command with --resume added.")
        raise Exit(INTERRUPTED) from None


def _publish(screen: "Screen", folder: Path, data: str, trained: "Trained") -> None:
    path = folder / "model.safetensors"
    trained.model.save(path)

    from xnn.report.training import training_sections

    sections = training_sections(trained, screen.notes)
    screen.show(sections[0])
    title = f"A network for {Path(data).name or data}"
    screen.publish(folder, title, sections, {**trained.summary(), "model": str(path)})


def class_weights_from(text: str) -> str | dict[str, float]:
    if text == "balanced":
        return text
    try:
        pairs = (pair.rsplit("=", 1) for pair in text.split(","))
        return {name.strip(): float(weight) for name, weight in pairs}
    except ValueError:
        raise XnnError(f"--class-weight takes balanced or cat=2,dog=1, not {text!r}") from None


@contextmanager
def _deferring(signals: Sequence[int]) -> Iterator[Callable[[], bool]]:
    """Yields whether one of the `signals` has come, so that training can stop between steps."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in signals
    }
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:  # too late to stop the training itself, which is all in its checkpoint
        raise Exit(INTERRUPTED)
