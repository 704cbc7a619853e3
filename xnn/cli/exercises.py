"""`xnn report`, `xnn perceptron`, `xnn digits` and `xnn gestures`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from xnn.cli.parameters import DEVICE, READING, RECIPE, Data, Json, Sizes, sizes_from, taking
from xnn.options import ExerciseOptions
from xnn.settings import RecipeOptions, pick

DIGIT_SETS = (*READING, "labels", "test", "test_labels")
IMAGE_RECIPE = [name for name in RECIPE if name not in ("bins", "adaptive_decay")]

Authors = Annotated[
    list[str] | None,
    Option(
        "--author",
        metavar="NAME",
        help='Name an author: "Your Name", or "Your Name: what you did". Repeat it for each.',
    ),
]
Archive = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Pack the results, their data and xnn's source as .zip or .tar.gz."
    ),
]
Attachments = Annotated[
    list[Path] | None,
    Option("--attach", metavar="FILE", help="Add a file, such as a cover sheet, to the archive."),
]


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
    from xnn.cli.exercise_run import exercise_run
    from xnn.exercises.gestures import METHODS
    from xnn.images.frames import in_frames
    from xnn.report.exercises.gestures import NOT_RUN
    from xnn.report.exercises.sources import sources_section
    from xnn_data import load_gestures

    hands = None if gestures is None else load_gestures(gestures)
    with exercise_run(context, data, options, authors, json) as run:
        train, test = run.load_digits()
        results = {"gestures": None, "perceptron": run.perceptron((train, test))}
        results["digits"] = run.digits((in_frames(train, data), in_frames(test, data)))
        if hands is None:
            run.show(NOT_RUN)
        else:
            results["gestures"] = run.gestures(hands, METHODS["classic"])
            results["gestures_best"] = run.better_gestures(hands)
        run.sections.append(sources_section(data, hands is not None, run.screen.notes))
        run.publish("From one neuron to a network", results)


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
    from xnn.cli.exercise_run import exercise_run
    from xnn.exercises.perceptron import RECIPE as USUAL_RECIPE

    recipe = replace(USUAL_RECIPE, **pick(options, RecipeOptions))
    with exercise_run(context, data, options, authors, json) as run:
        results = run.perceptron(
            run.load_digits(), digit=digit, sizes=sizes_from(sizes), runs=runs, recipe=recipe
        )
        run.publish("The perceptron exercise", results)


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
    from xnn.cli.exercise_run import exercise_run
    from xnn.exercises.digits import METHODS
    from xnn.exercises.method import choose

    method = choose(METHODS, recipe, pick(options, RecipeOptions))
    with exercise_run(context, data, {"frame": True} | options, authors, json) as run:
        results = run.digits(run.load_digits(), method=method, sizes=sizes_from(sizes))
        run.publish("The ten-digit exercise", results)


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
    from xnn.cli.exercise_run import exercise_run
    from xnn.exercises.gestures import METHODS
    from xnn.exercises.method import choose
    from xnn_data import load_gestures

    method, parts = choose(METHODS, recipe, pick(options, RecipeOptions)), load_gestures(directory)
    with exercise_run(context, directory, options, authors, json) as run:
        run.publish("The gesture exercise", run.gestures(parts, method, compare, print_all=True))
