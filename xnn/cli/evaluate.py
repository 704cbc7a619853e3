"""`xnn evaluate`"""

from typing import Annotated

from typer import Argument

from xnn.cli.parameters import DEVICE, READING, Data, Json, taking
from xnn.options import PredictOptions, ReadingOptions
from xnn.settings import pick


@taking(*DEVICE, *READING, "labels", "metric", "weight")
def evaluate(
    options: PredictOptions,
    models: Annotated[list[str], Argument(help="Saved models.")],
    data: Data,
    json: Json = False,
) -> None:
    """Rank saved models on one labelled set."""
    from xnn.cli.screen import Screen
    from xnn.model import load
    from xnn.report.predictions import drift_table, ranking_table
    from xnn.workflows.serve.predict import differ_clearly, rank

    screen, reading = Screen(options, json), pick(options, ReadingOptions)
    loaded = {path: load(path, screen.backend) for path in models}
    with screen.bars():
        metric, ranking = rank(
            loaded,
            data,
            options.get("labels"),
            options.get("metric"),
            options.get("weight"),
            **reading,
        )
    screen.pass_on(note for one in ranking for note in one.notes)
    results = [
        {
            "model": one.name,
            **one.scores,
            "promised": loaded[one.name].training.get(metric),
            "moved": list(one.moved),
        }
        for one in ranking
    ]
    screen.show(ranking_table(results, metric))
    if moved := {name: column for one in ranking[::-1] for name, column in one.moved.items()}:
        screen.show(drift_table(moved))
    is_clear = differ_clearly(ranking[0], ranking[1], metric) if len(ranking) > 1 else None
    if is_clear is not None:
        verdict = "more than" if is_clear else "no more than"
        screen.say(f"The first two differ by {verdict} the noise of these examples.")
    about = {"metric": metric, "examples": ranking[0].examples, "clear_winner": is_clear}
    screen.finish({"results": results, **about})
