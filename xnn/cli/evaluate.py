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
    from xnn.report.predictions import ranking_table
    from xnn.workflows.serve.predict import rank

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
    results = [{"model": one.name, **one.scores} for one in ranking]
    screen.show(ranking_table(results, metric))
    screen.finish({"results": results, "metric": metric, "examples": ranking[0].examples})
