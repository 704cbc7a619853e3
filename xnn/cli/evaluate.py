"""`xnn evaluate`"""

from typing import Annotated, Any

from typer import Argument

from xnn.cli import options


@options.gathering(reading=options.READING_OPTIONS)
def evaluate(
    reading: dict[str, Any],
    models: Annotated[list[str], Argument(help="Saved models.")],
    data: options.Data,
    labels: options.Labels = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Rank saved models on one labelled set."""
    from xnn.cli.screen import Screen
    from xnn.jobs.predict import rank
    from xnn.jobs.sources import Source
    from xnn.model_file import load
    from xnn.report.answers import ranking_table

    screen = Screen(device, json, seed)
    ranking = rank(
        {path: load(path, screen.backend) for path in models}, Source(data, labels, reading)
    )
    screen.pass_on_notes(answers.data for _, answers in ranking)
    screen.show(ranking_table(ranking))
    results = [{"model": path, **answers.scores()} for path, answers in ranking]
    screen.finish({"results": results, "examples": len(ranking[0][1].data)})
