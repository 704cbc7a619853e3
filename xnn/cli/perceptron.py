"""`xnn perceptron`"""

from dataclasses import replace
from typing import Annotated

from typer import Context, Option

from xnn.cli.parameters import (
    DEVICE,
    DIGIT_SETS,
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


@taking("out", *DEVICE, *DIGIT_SETS, "rate", "epochs", "initial_range", "shuffle")
def perceptron(
    context: Context,
    options: ExerciseOptions,
    data: Data = "mnist",
    digit: Annotated[str, Option(help="The digit to recognise.")] = "7",
    sizes: Sizes = None,
    runs: Annotated[int, Option(min=1, max=1000, help="Runs at each size.")] = 5,
    authors: Authors = None,
    archive: Archive = None,
    attachments: Attachments = None,
    json: Json = False,
) -> None:
    """Train one sigmoid unit to tell a digit from the rest."""
    from xnn.cli.exercises import exercises
    from xnn.exercises.perceptron import RECIPE
    from xnn.settings import RecipeOptions, pick

    recipe = replace(RECIPE, **pick(options, RecipeOptions))
    with exercises(context, data, options, authors, json) as run:
        section, results = run.perceptron(run.load_digits(), digit, sizes_from(sizes), runs, recipe)
        run.publish("The perceptron exercise", [section], results)
