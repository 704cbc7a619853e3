"""`xnn gestures`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from xnn.cli.parameters import DEVICE, IMAGE_RECIPE, Archive, Attachments, Authors, Json, taking
from xnn.options import ExerciseOptions


@taking("out", *DEVICE, *IMAGE_RECIPE)
def gestures(
    context: Context,
    options: ExerciseOptions,
    directory: Annotated[
        Path, Argument(metavar="DIR", help="Folder with the two downgesture lists.")
    ],
    recipe: Annotated[str, Option(help="classic or best.")] = "classic",
    compare: Annotated[
        bool | None,
        Option(help="Train the network with scikit-learn too. By default, if that is quick."),
    ] = None,
    authors: Authors = None,
    archive: Archive = None,
    attachments: Attachments = None,
    json: Json = False,
) -> None:
    """Train a network to see a thumbs-down gesture."""
    from xnn.cli.exercises import exercises
    from xnn.exercises.gestures import METHODS
    from xnn.exercises.method import choose
    from xnn.settings import RecipeOptions, pick
    from xnn_data import load_gestures

    method, parts = choose(METHODS, recipe, pick(options, RecipeOptions)), load_gestures(directory)
    with exercises(context, directory, options, authors, json) as run:
        section, results = run.gestures(parts, method, compare)
        run.publish("The gesture exercise", [section], results)
