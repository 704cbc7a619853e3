"""`xnn predict`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xnn.cli.parameters import DEVICE, Json, ModelFile, taking
from xnn.errors import XnnError
from xnn.options import PredictOptions


@taking(*DEVICE, "target", "ignore", "encoding", "transpose")
def predict(
    options: PredictOptions,
    model: ModelFile,
    inputs: Annotated[list[str], Argument(help="Images, folders, lists or tables.")],
    out: Annotated[
        Path | None, Option("--out", "--csv", metavar="FILE", help="Write the predictions as CSV.")
    ] = None,
    show: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the images as the network saw them.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Give the probability of every class.")
    ] = False,
    interval: Annotated[
        float | None,
        Option(metavar="SHARE", help="Give bounds that cover this share, such as 0.9."),
    ] = None,
    json: Json = False,
) -> None:
    """Give a saved model's prediction for each example."""
    from xnn.cli.screen import Screen
    from xnn.files import write_atomically
    from xnn.model import load
    from xnn.options import ReadingOptions
    from xnn.report.predictions import flattened, predictions_table
    from xnn.settings import pick
    from xnn.workflows.folders import refuse_to_overwrite
    from xnn.workflows.predict import as_csv, records_of
    from xnn_data.locations import WORKBOOK_SUFFIXES

    if out is not None and out.suffix.lower() in (*WORKBOOK_SUFFIXES, ".parquet"):
        raise XnnError(
            f"{out}: predictions are written as CSV; give --out {out.with_suffix('.csv')}"
        )
    screen, reading = Screen(options, json), pick(options, ReadingOptions)
    for path in filter(None, (out, show)):
        refuse_to_overwrite(path, [model, *inputs])
    loaded = load(model, screen.backend)
    with screen.bars():
        parts = [loaded.predictions(loaded.inputs.read(path, **reading)) for path in inputs]
        screen.pass_on(note for part in parts for note in part.data.notes)
        records = [r for part in parts for r in records_of(loaded, part, probabilities, interval)]
    if show is not None:
        from xnn.report.seen import draw_seen

        write_atomically(show, draw_seen(parts))
    if out is not None:
        rows = flattened(records, loaded.outputs)
        write_atomically(out, as_csv(rows, list(rows[0])))
    elif not json:
        screen.show(predictions_table(flattened(records, loaded.outputs)))
    classes = (
        {"classes": loaded.classes.tolist()} if probabilities and loaded.classes is not None else {}
    )
    screen.finish({"predictions": records, **classes}, CSV=out, Seen=show)
