"""`xnn predict`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from xnn.cli import options
from xnn.cli.folders import refuse_to_overwrite


@options.gathering(reading=options.only(options.READING_OPTIONS, "target", "ignore", "transpose"))
def predict(
    reading: dict[str, Any],
    model: options.ModelFile,
    inputs: Annotated[list[str], Argument(help="Images, folders, lists or tables.")],
    out: Annotated[
        Path | None, Option("--out", "--csv", metavar="FILE", help="Write the answers as CSV.")
    ] = None,
    show: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the images as the network saw them.")
    ] = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Give a saved model's answer for each example."""
    from xnn.cli.screen import Screen
    from xnn.files import write_atomically
    from xnn.jobs import predict as job
    from xnn.jobs.sources import Source
    from xnn.model_file import load
    from xnn.report.answers import predictions_table

    screen = Screen(device, json, seed)
    files = [(kind, path) for kind, path in (("CSV", out), ("Seen", show)) if path is not None]
    for _, path in files:
        refuse_to_overwrite(path, [model, *inputs])
    sources = [Source(path, options=reading) for path in inputs]
    answers = job.predict(load(model, screen.backend), sources)
    screen.pass_on_notes(part.data for part in answers)
    records = [record for part in answers for record in part.records()]
    if show is not None:
        from xnn.report.seen import draw_seen

        write_atomically(show, draw_seen(answers))
    if out is not None:
        write_atomically(out, job.as_csv(records))
    elif not json:
        screen.show(predictions_table(records))
    screen.finish({"predictions": records}, files)
