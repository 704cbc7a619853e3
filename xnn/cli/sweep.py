"""`xnn sweep`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Exit, Option

from xnn.cli import options
from xnn.cli.folders import RUNS, output_folder
from xnn.cli.options import optional
from xnn.cli.train import INTERRUPTED, PLAN_OPTIONS, TASK, class_weights_from
from xnn.errors import DivergenceError, XnnError

if TYPE_CHECKING:
    from xnn.cli.screen import Screen
    from xnn.sweep.results import SweepResult
    from xnn_data import Dataset

SEARCH = "Search"
SEARCH_OPTIONS = {
    "seeds": optional(int, SEARCH, "Runs of each setting, from --seed up: by default 1."),
    "samples": optional(int, SEARCH, "Try this many random settings, and not the whole grid."),
    "sizes": optional(str, SEARCH, "Training-set sizes.", metavar="A,B"),
    "folds": optional(int, TASK, "Score by cross-validation, with this many folds."),
    "validation": optional(str, TASK, "Or score on these examples.", metavar="DATA"),
    "validation_fraction": optional(float, TASK, "Or the share to hold out: by default 0.2."),
    **options.only(PLAN_OPTIONS, "validation_labels", "regression", "standardise", "class_weight"),
}


def _kind(annotation: Any) -> type:
    return get_args(get_args(annotation)[0])[0]


def _repeatable(annotation: Any) -> Any:
    """An option of `xnn train` that may be given many times. A switch stays as it is."""
    if _kind(annotation) is bool:
        return annotation
    return Annotated[list[str] | None, get_args(annotation)[1]]


SPACE_OPTIONS = {name: _repeatable(option) for name, option in options.RECIPE_OPTIONS.items()}


@options.gathering(reading=options.READING_OPTIONS, choices=SEARCH_OPTIONS, given=SPACE_OPTIONS)
def sweep(
    reading: dict[str, Any],
    choices: dict[str, Any],
    given: dict[str, Any],
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    labels: options.Labels = None,
    test: options.Test = None,
    test_labels: options.TestLabels = None,
    frame: options.Frame = False,
    out: options.Out = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the last such sweep.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
    ] = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Train many networks at once, rank their settings, and save the best.

    Repeat an option to try each value: --lr 0.01 --lr 0.001.
    With --samples, a number may be a range: --lr 0.0001:0.1.
    """
    from xnn.cli.screen import Screen
    from xnn.jobs.predict import noting_unknown
    from xnn.jobs.sources import Form, Source, load_as, load_for_training
    from xnn.sweep.search import carry_out, plan_sweep

    # With a scheduler the device is the workers', and this machine need not have one like it.
    screen = Screen(device if scheduler is None else "cpu", json, seed)
    space = {name: _values(name, texts) for name, texts in given.items()}
    if "sizes" in choices:
        space["size"] = sorted(options.numbers("--sizes", choices.pop("sizes")))
    if "class_weight" in choices:
        choices["class_weight"] = class_weights_from(choices["class_weight"])
    source = Source(data, labels, reading)
    own = source.sibling(choices.pop("validation", None), choices.pop("validation_labels", None))
    examples, held = load_for_training(source, source.sibling(test, test_labels), frame)
    validation = choices.pop("validation_fraction", None)
    if own is not None:
        validation = load_as(Form.of_data(examples), own, labelled=True)
    problem, trials = plan_sweep(examples, space, validation=validation, seed=seed, **choices)
    others = [noting_unknown(problem.plan.classes, x) for x in (problem.plan.validation, held) if x]
    screen.pass_on_notes([examples, *others])

    if resume and out is None:
        out = _latest_folder({problem.key(trial) for trial in trials})
    with output_folder(out, "sweep") as folder:
        try:
            with screen.bars() as watch:
                report = watch(f"{len(trials):,} run{'s' * (len(trials) > 1)}")
                result = carry_out(problem, trials, folder, scheduler, device, report)
        except KeyboardInterrupt:
            screen.say(
                "Stopped. To keep the finished runs, repeat the command with --resume added."
            )
            raise Exit(INTERRUPTED) from None
        if scheduler is not None:
            screen.device = f"{', '.join(result.devices)}, on the Dask workers of {scheduler}"
        _publish(screen, folder, f"A sweep on {Path(data).name or data}", result, held)


def _values(name: str, texts: Any) -> Any:
    """The alternatives for one setting, with numbers and ranges of them read from their text."""
    from xnn.sweep.space import Range

    kind = _kind(options.RECIPE_OPTIONS[name])
    if kind not in (int, float):
        return texts
    values = []
    for text in texts:
        try:
            ends = [kind(end) for end in text.split(":", 1)]
        except ValueError:
            number = "whole number" if kind is int else "number"
            raise XnnError(
                f"--{name.replace('_', '-')} takes a {number} or a range LOW:HIGH, not {text!r}; "
                "to try several values, repeat the option"
            ) from None
        values.append(Range(*ends) if len(ends) == 2 else ends[0])
    return values


def _latest_folder(keys: set[str]) -> Path | None:
    """The newest folder that holds some of these runs."""
    from xnn.sweep.journal import read_journal

    folders = sorted(RUNS.glob("sweep-*"), key=lambda folder: -folder.stat().st_mtime)
    return next((folder for folder in folders if keys & read_journal(folder).keys()), None)


def _publish(
    screen: "Screen", folder: Path, title: str, result: "SweepResult", test: "Dataset | None"
) -> None:
    from xnn.files import write_atomically
    from xnn.jobs.answers import answer
    from xnn.report.sweep import records_as_csv, sweep_sections

    write_atomically(folder / "runs.csv", records_as_csv(result.results))
    write_atomically(folder / "ranking.csv", records_as_csv(result.ranking))
    if not result.candidates[0].scores:
        raise DivergenceError("every run diverged: try lower learning rates")
    summary: dict[str, Any] = {"results": result.results, "ranking": result.ranking}
    summary |= {"device": ", ".join(result.devices), "resumed": result.resumed, "test": None}
    answers = None
    if result.model is not None:
        summary["model"] = str(folder / "model.safetensors")
        result.model.save(summary["model"])
        if test is not None:
            answers = answer(result.model, test)
            summary["test"] = answers.scores()
    if result.resumed:
        screen.say(f"Of the runs, {result.resumed:,} had finished before.")
    sections = sweep_sections(result, answers)
    screen.show(sections[0])
    screen.publish(folder, title, sections, summary)
