"""`xnn gestures`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from xnn.cli import options
from xnn.cli.folders import output_folder


@options.gathering(settings=options.RECIPE_OPTIONS)
def gestures(
    settings: dict[str, Any],
    directory: Annotated[Path, Argument(metavar="DIR", help="Holds the two downgesture lists.")],
    recipe: Annotated[str, Option(help="classic or best.")] = "classic",
    out: options.Out = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Teach a network to see a thumbs-down gesture."""
    from xnn.cli.exercises import Exercises
    from xnn.cli.screen import Screen
    from xnn.experiments.gestures import METHODS
    from xnn.experiments.method import choose
    from xnn_data import load_gestures

    screen, method = Screen(device, json, seed), choose(METHODS, recipe, settings)
    parts = load_gestures(directory)
    with output_folder(out, "gestures") as folder:
        exercises = Exercises(screen, folder)
        exercises.publish("The gesture exercise", exercises.gestures(parts, method=method))
