"""`xnn report`"""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from xnn.cli.parameters import DEVICE, DIGIT_SETS, Archive, Attachments, Authors, Data, Json, taking
from xnn.options import ExerciseOptions

TITLE = "From one neuron to a network"


@taking("out", *DEVICE, *DIGIT_SETS)
def report(
    context: Context,
    options: ExerciseOptions,
    gestures: Annotated[
        Path | None, Option(metavar="DIR", help="Folder with the two downgesture lists.")
    ] = None,
    data: Data = "mnist",
    authors: Authors = None,
    archive: Archive = None,
    attachments: Attachments = None,
    json: Json = False,
) -> None:
    """Run every exercise, and write them up as HTML and PDF."""
    from xnn.cli.exercises import exercises
    from xnn.exercises.gestures import METHODS
    from xnn.images.frames import in_frames
    from xnn.report.exercises.gestures import NOT_RUN
    from xnn.report.exercises.sources import sources_section
    from xnn_data import load_gestures

    hands = None if gestures is None else load_gestures(gestures)
    with exercises(context, data, options, authors, json) as run:
        screen, parts = run.screen, run.load_digits()
        outcomes = {"perceptron": run.perceptron(parts)}
        outcomes["digits"] = run.digits((in_frames(parts[0], data), in_frames(parts[1], data)))
        if hands is None:
            screen.show(NOT_RUN)
        else:
            outcomes["gestures"] = run.gestures(hands, METHODS["classic"])
            outcomes["gestures_best"] = run.better_gestures(hands)
        sections = [outcome.section for outcome in outcomes.values()] + [NOT_RUN] * (not hands)
        sections.append(sources_section(data, gestures is not None, screen.notes))
        results = {name: outcome.results for name, outcome in outcomes.items()}
        run.publish(TITLE, sections, {"gestures": None, **results})
