"""`xnn report`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from xnn.cli import options
from xnn.cli.folders import output_folder

TITLE = "From one neuron to a network"


@options.gathering(reading=options.READING_OPTIONS)
def report(
    reading: dict[str, Any],
    gestures: Annotated[
        Path | None, Option(metavar="DIR", help="Holds the two downgesture lists.")
    ] = None,
    data: options.Data = "mnist",
    labels: options.Labels = None,
    test: options.Test = None,
    test_labels: options.TestLabels = None,
    out: options.Out = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Run every exercise, and write them up as HTML and PDF."""
    from xnn.cli.exercises import Exercises
    from xnn.cli.screen import Screen
    from xnn.jobs.digits import in_frames
    from xnn.jobs.sources import Source
    from xnn.report.gestures import NOT_RUN
    from xnn.report.sources import sources_section
    from xnn_data import load_gestures

    screen, source = Screen(device, json, seed), Source(data, labels, reading)
    hands = None if gestures is None else load_gestures(gestures)
    with output_folder(out, "report") as folder:
        exercises = Exercises(screen, folder)
        parts = exercises.load_digits(source, source.sibling(test, test_labels))
        outcomes = {"perceptron": exercises.perceptron(parts)}
        outcomes["digits"] = exercises.digits(
            (in_frames(parts[0], data), in_frames(parts[1], data))
        )
        if hands is None:
            screen.show(NOT_RUN)
        else:
            outcomes["gestures"] = exercises.gestures(hands)
            outcomes["gestures_best"] = exercises.better_gestures(hands)
        sections = [outcome.section for outcome in outcomes.values()] + [NOT_RUN] * (not hands)
        sections.append(sources_section(data, gestures is not None, screen.notes))
        results = {name: outcome.results for name, outcome in outcomes.items()}
        screen.publish(folder, TITLE, sections, {"gestures": None, **results}, pdf=True)
