"""`xnn sweep`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from xnn.cli.parameters import (
    ANNOTATIONS,
    RECIPE,
    DataArgument,
    Json,
    Sizes,
    names_in,
    numbers,
    parsed,
    taking,
)
from xnn.errors import DivergenceError, XnnError
from xnn.options import SweepOptions
from xnn.settings import kinds_of, pick

if TYPE_CHECKING:
    from xnn.cli.screen import Screen
    from xnn.workflows.combine.sweep import SweepResult


@taking(*names_in(SweepOptions), "resume", *RECIPE, repeatable=RECIPE)
def sweep(
    options: SweepOptions, data: DataArgument, sizes: Sizes = None, json: Json = False
) -> None:
    """Train many networks at once, rank their settings, and save the best.

    Repeat an option to try each value: --lr 0.01 --lr 0.001.
    With --samples, a number may be a range: --lr 0.0001:0.1.
    """
    from xnn.cli.screen import Screen, resumable
    from xnn.report.parts import counted
    from xnn.workflows.combine.sweep import finish_sweep
    from xnn.workflows.plan.sweep import Search
    from xnn.workflows.run.folders import output_folder
    from xnn.workflows.run.resume import plan_sweep
    from xnn.workflows.run.store import Store

    screen = Screen(options, json)
    space = {name: _values(name, texts) for name, texts in options.items() if name in RECIPE}
    stores, options = Store.to_resume("sweep", options), pick(options, SweepOptions)
    if sizes is not None:
        space["size"] = sorted(numbers("--sizes", sizes))
    planned, earlier = plan_sweep(Search.of(data, space, options), stores)
    screen.announce(planned.rows, planned.plan)

    if earlier:
        options["out"] = earlier
    with output_folder("sweep", data, options) as folder:
        with resumable(screen), screen.bars() as bars:
            report = bars(counted(len(planned.runs), "run"))
            result = finish_sweep(planned, Store("sweep", folder), screen.running(options), report)
        with screen.warnings_as_notes():
            _publish(screen, folder, f"A sweep on {Path(data).name or data}", result)


def _values(name: str, texts: Any) -> Any:
    """The alternatives for one setting, with numbers and ranges of them read from their text."""
    from xnn.workflows.plan.space import Range

    kind = kinds_of(ANNOTATIONS[name])[0]
    if kind not in (int, float):
        return texts if kind is bool else [parsed(name, text) for text in texts]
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


def _publish(screen: "Screen", folder: Path, title: str, result: "SweepResult") -> None:
    from xnn.files import write_atomically
    from xnn.model.metrics import scores
    from xnn.report.sweep import records_as_csv, sweep_sections
    from xnn.workflows.run.folders import MODEL, save_model

    summary: dict[str, Any] = {"results": result.results, "ranking": result.ranking, "test": None}
    summary |= {"device": ", ".join(result.devices), "resumed": result.resumed}
    summary["split"] = result.plan.scenarios[0].splitter.kind
    summary["metric"], test = result.metric, None
    if result.model is not None:
        screen.pass_on(save_model(result.model, folder / MODEL))
        summary["model"] = str(folder / MODEL)
    write_atomically(folder / "runs.csv", records_as_csv(result.results))
    write_atomically(folder / "ranking.csv", records_as_csv(result.ranking))
    if not result.candidates[0].scores:
        raise DivergenceError("every run diverged: try lower learning rates")
    if result.model is not None and result.rows.test is not None:
        test = result.model.predictions(result.rows.test)
        summary["test"] = scores(test)
    if result.resumed:
        screen.say(f"Of the runs, {result.resumed:,} had finished before.")
    sections = sweep_sections(result, test)
    screen.show(sections[0])
    screen.finish(*screen.write(folder, title, sections, summary))
