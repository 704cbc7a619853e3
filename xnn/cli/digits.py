"""`xnn digits`"""

from typing import Annotated

from typer import Context, Option

from xnn.cli.parameters import (
    DEVICE,
    DIGIT_SETS,
    IMAGE_RECIPE,
    Archive,
    Attachments,
    Authors,
    Data,
    Json,
    Sizes,
    sizes_from,
    taking,
)
from xnn.options import ExerciseOptions


@taking("out", *DEVICE, *DIGIT_SETS, "frame", *IMAGE_RECIPE)
def digits(
    context: Context,
    options: ExerciseOptions,
    data: Data = "mnist",
    sizes: Sizes = None,
    recipe: Annotated[str, Option(help="classic, fast or best.")] = "fast",
    authors: Authors = None,
    archive: Archive = None,
    attachments: Attachments = None,
    json: Json = False,
) -> None:
    """Train a network to read all ten digits."""
    from xnn.cli.exercises import exercises
    from xnn.exercises.digits import METHODS
    from xnn.exercises.method import choose
    from xnn.settings import RecipeOptions, pick

    method = choose(METHODS, recipe, pick(options, RecipeOptions))
    with exercises(context, data, {"frame": True} | options, authors, json) as run:
        section, results = run.digits(run.load_digits(), method=method, sizes=sizes_from(sizes))
        run.publish("The ten-digit exercise", [section], results)
