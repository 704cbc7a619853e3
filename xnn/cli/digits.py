"""`xnn digits`"""

from typing import Annotated, Any

from typer import Option

from xnn.cli import options
from xnn.cli.folders import output_folder


@options.gathering(reading=options.READING_OPTIONS, settings=options.RECIPE_OPTIONS)
def digits(
    reading: dict[str, Any],
    settings: dict[str, Any],
    data: options.Data = "mnist",
    sizes: options.Sizes = None,
    recipe: Annotated[str, Option(help="classic, fast or best.")] = "fast",
    labels: options.Labels = None,
    test: options.Test = None,
    test_labels: options.TestLabels = None,
    frame: options.Frame = True,
    out: options.Out = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Teach a network to read all ten digits."""
    from xnn.cli.exercises import Exercises
    from xnn.cli.screen import Screen
    from xnn.experiments.digits import METHODS
    from xnn.experiments.method import choose
    from xnn.jobs.sources import Source

    screen, source = Screen(device, json, seed), Source(data, labels, reading)
    asked = {"method": choose(METHODS, recipe, settings), "sizes": options.sizes_from(sizes)}
    with output_folder(out, "digits") as folder:
        exercises = Exercises(screen, folder)
        parts = exercises.load_digits(source, source.sibling(test, test_labels), frame)
        exercises.publish("The ten-digit exercise", exercises.digits(parts, **asked))
