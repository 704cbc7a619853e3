"""`xnn perceptron`"""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from xnn.cli import options
from xnn.cli.folders import output_folder

SETTINGS = options.only(options.RECIPE_OPTIONS, "rate", "epochs", "initial_range", "shuffle")


@options.gathering(reading=options.READING_OPTIONS, settings=SETTINGS)
def perceptron(
    reading: dict[str, Any],
    settings: dict[str, Any],
    data: options.Data = "mnist",
    digit: Annotated[str, Option(help="The digit to recognise.")] = "7",
    sizes: options.Sizes = None,
    runs: Annotated[int, Option(min=1, max=1000, help="Runs at each size.")] = 5,
    labels: options.Labels = None,
    test: options.Test = None,
    test_labels: options.TestLabels = None,
    out: options.Out = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Teach one sigmoid unit to tell a digit from the rest."""
    from xnn.cli.exercises import Exercises
    from xnn.cli.screen import Screen
    from xnn.experiments.perceptron import RECIPE
    from xnn.jobs.sources import Source

    screen, source = Screen(device, json, seed), Source(data, labels, reading)
    asked = {"recipe": replace(RECIPE, **settings), "sizes": options.sizes_from(sizes)}
    with output_folder(out, "perceptron") as folder:
        exercises = Exercises(screen, folder)
        parts = exercises.load_digits(source, source.sibling(test, test_labels))
        outcome = exercises.perceptron(parts, digit=digit, runs=runs, **asked)
        exercises.publish("The perceptron exercise", outcome)
