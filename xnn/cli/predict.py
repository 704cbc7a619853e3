"""`xnn predict`"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from xnn.cli.parameters import DEVICE, History, Json, ModelFile, taking
from xnn.options import PredictOptions


@taking(*DEVICE, "target", "ignore", "encoding", "transpose", "threshold")
def predict(
    options: PredictOptions,
    model: ModelFile,
    inputs: Annotated[list[str], Argument(help="Images, folders, lists or tables.")],
    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="Write a .csv, .xlsx or .parquet file."),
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
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy this column beside the predictions. Repeatable."),
    ] = None,
    explain: Annotated[
        int,
        Option(metavar="N", min=0, help="Name the N columns with most effect on each answer."),
    ] = 0,
    history: History = None,
    json: Json = False,
) -> None:
    """Give a saved model's prediction for each example."""
    from xnn.cli.screen import Screen
    from xnn.files import write_atomically
    from xnn.model import load
    from xnn.options import ReadingOptions
    from xnn.report.predictions import predictions_table
    from xnn.settings import pick
    from xnn.workflows.run.folders import refuse_to_overwrite
    from xnn.workflows.serve.answers import Asked, answer_parts, as_records, flattened, kept_columns
    from xnn.workflows.serve.predict import Parts
    from xnn.workflows.serve.writers import check_format, write_table

    screen, reading = Screen(options, json), pick(options, ReadingOptions)
    if out is not None:
        check_format(out)
    for path in filter(None, (out, show)):
        refuse_to_overwrite(path, [model, *inputs, *filter(None, [history])])
    loaded = load(model, screen.backend)
    if "threshold" in options:
        loaded = replace(loaded, outputs=loaded.outputs.with_threshold(options["threshold"]))
    with screen.bars():
        loaded = loaded.with_history(history)
        sources = [Parts(loaded.inputs, path, reading) for path in inputs]
        kept = kept_columns(loaded, (d for one in sources for d in one.read("Reading")), keep or ())
        sets: Any = (loaded.predictions(d) for one in sources for d in one.read("Predicting"))
        sets = sets if show is None else list(sets)
        parts: Iterable[Any] = answer_parts(
            loaded, sets, Asked(kept, probabilities, interval, explain)
        )
        parts = list(parts) if json or out is None else parts
        flat = (flattened(part, loaded.outputs) for part in parts)
        if out is not None:
            write_table(out, flat)
        screen.pass_on(note for one in sources for note in one.notes)
    if show is not None:
        from xnn.report.seen import draw_seen

        write_atomically(show, draw_seen(sets))
    results: dict[str, Any] = {}
    if json:
        records = (record for part in parts for record in as_records(part))
        results["predictions"] = [one | {"confidence": one.get("confidence")} for one in records]
        if probabilities and loaded.classes is not None:
            results["classes"] = loaded.classes.tolist()
    elif out is None:
        screen.show(predictions_table(list(flat), loaded.outputs))
    screen.finish(results, Table=out, Seen=show)
