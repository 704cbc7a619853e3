"""`xnn forecast`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from xnn.cli.parameters import DEVICE, History, Json, ModelFile, taking
from xnn.options import PredictOptions


@taking(*DEVICE)
def forecast(
    options: PredictOptions,
    model: ModelFile,
    horizon: Annotated[
        int | None, Option(min=1, help="Periods to forecast; by default as in training.")
    ] = None,
    history: History = None,
    interval: Annotated[
        float, Option(metavar="SHARE", help="The share of values that the bounds cover.")
    ] = 0.9,
    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="Write a .csv, .xlsx or .parquet file, and draw it."),
    ] = None,
    json: Json = False,
) -> None:
    """Forecast the next periods of each series that a saved model knows."""
    from xnn.cli.screen import Screen
    from xnn.files import write_atomically
    from xnn.model import load
    from xnn.report.html import render_svg
    from xnn.report.predictions import predictions_table
    from xnn.report.series import draw_series
    from xnn.workflows.run.folders import refuse_to_overwrite
    from xnn.workflows.serve.answers import as_records
    from xnn.workflows.serve.writers import check_format, write_table

    screen, picture = Screen(options, json), out and out.with_name(f"{out.name}.svg")
    if out is not None:
        check_format(out)
        refuse_to_overwrite(out, [model, *filter(None, [history])])
    with screen.warnings_as_notes():
        loaded = load(model, screen.backend).with_history(history)
        table = loaded.forecast(horizon, coverage=interval)
    if out and picture:
        write_table(out, [table])
        write_atomically(picture, render_svg(draw_series(loaded, horizon, interval)))
    elif not json:
        screen.show(predictions_table([table], loaded.outputs))
    screen.finish({"forecasts": as_records(table)} if json else {}, Table=out, Chart=picture)
