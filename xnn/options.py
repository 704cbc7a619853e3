"""The options of the workflows, as keywords in Python and as options of the commands."""

from collections.abc import Sequence
from os import PathLike
from typing import Annotated, Any, TypedDict

from xnn.settings import (
    ClassWeight,
    Device,
    Metric,
    Power,
    Quantile,
    RecipeOptions,
    Seed,
    Setting,
    Threshold,
    ValidationFraction,
)

Columns = Sequence[str | int]
File = str | PathLike[str]
Data = str | Any  # a path, a `Dataset`, a data frame, an array, or a pair (x, y)
Categorical = Annotated[Columns, Setting("Columns to read as categories.", metavar="COLUMN")]
Numeric = Annotated[Columns, Setting("Columns to read as numbers.", metavar="COLUMN")]
Text = Annotated[Columns, Setting("Columns to read as free text.", metavar="COLUMN")]
Effort = Annotated[
    str, Setting("How much time to spend on a table.", choices=("fast", "default", "best"))
]
SplitKind = Annotated[
    str,
    Setting(
        "How rows are held out; auto looks for time, groups and copies.",
        choices=("auto", "random", "time", "group"),
    ),
]


class ReadingOptions(TypedDict, total=False):
    """Keywords of `load_dataset`, which hold for every set that a command reads."""

    label_field: Annotated[
        int, Setting("Take labels from file names: field 1 of scan_7_12.png is 7.")
    ]
    label_word: Annotated[str, Setting("Label a file 1 if its name contains this word, else 0.")]
    target: Annotated[
        Columns, Setting("Column to predict, by name or position. Repeatable.", metavar="COLUMN")
    ]
    ignore: Annotated[Columns, Setting("Column to leave out. Repeatable.", metavar="COLUMN")]
    categorical: Categorical
    numeric: Numeric
    text: Text
    min_category_rows: Annotated[
        int,
        Setting("Categories in fewer rows count as unknown; 5 if unset.", least=1),
    ]
    encoding: Annotated[str, Setting("Encoding of text files, such as cp1252; by default UTF-8.")]
    transpose: Annotated[
        bool, Setting("Swap each image's rows and columns.", flags=("--transpose",))
    ]


class DataOptions(ReadingOptions, total=False):
    labels: Annotated[File, Setting("A file of labels.", metavar="FILE")]
    test: Annotated[Data, Setting("Examples to test on.", metavar="DATA")]
    test_labels: Annotated[File, Setting("A file of the test set's labels.", metavar="FILE")]
    frame: Annotated[bool, Setting("Redraw pictures of digits as MNIST draws them.")]


class TaskOptions(TypedDict, total=False):
    regression: Annotated[
        bool,
        Setting("The task; by default the labels decide.", flags=("--regression/--classes",)),
    ]
    standardise: Annotated[bool, Setting("Scale and impute each column; the default for tables.")]
    keep_outliers: Annotated[
        bool, Setting("Keep targets that lie far beyond all others.", flags=("--keep-outliers",))
    ]
    class_weight: ClassWeight
    weight: Annotated[
        Data,
        Setting(
            "Column that says how much each row counts. In Python, also an array.", metavar="COLUMN"
        ),
    ]
    exposure: Annotated[
        str | int,
        Setting(
            "Column, such as years insured, to which a count or amount is proportional.",
            metavar="COLUMN",
        ),
    ]
    metric: Metric
    threshold: Threshold
    positive: Annotated[
        Data, Setting("The class that thresholds and precision are about.", metavar="CLASS")
    ]
    folds: Annotated[
        int | Any,
        Setting(
            "Number of cross-validation folds. In Python, also a scikit-learn splitter or a list "
            "of (train, held) row numbers.",
        ),
    ]
    time: Annotated[
        Columns | Data,
        Setting(
            "Column that orders the rows; the latest are held out. Repeatable, as for a year and "
            "a month.",
            metavar="COLUMN",
        ),
    ]
    group: Annotated[
        Columns | Data,
        Setting(
            "Column, such as a patient's id, whose rows are held out together. Repeatable.",
            metavar="COLUMN",
        ),
    ]
    split: SplitKind
    validation: Annotated[Data, Setting("Examples to validate on.", metavar="DATA")]
    validation_labels: Annotated[
        File, Setting("A file of the validation set's labels.", metavar="FILE")
    ]
    validation_fraction: ValidationFraction


class RunOptions(TypedDict, total=False):
    out: Annotated[File, Setting("Folder for the results.", metavar="DIR")]
    scheduler: Annotated[str, Setting("Train on this Dask scheduler.", metavar="ADDRESS")]
    device: Device
    seed: Seed


class FitOptions(TypedDict, total=False):
    recipe: Effort
    quantile: Quantile
    power: Power
    series: Annotated[
        Columns,
        Setting("Column that names a series, such as a shop. Repeatable.", metavar="COLUMN"),
    ]
    horizon: Annotated[
        int, Setting("Periods to forecast from each series' past; 0 not to read that.", least=0)
    ]
    from_: Annotated[
        Data, Setting("Start from this saved model.", flags=("--from",), metavar="MODEL")
    ]
    refit: Annotated[bool, Setting("Train one network, then retrain it with nothing held out.")]
    resume: Annotated[bool, Setting("Resume an unfinished run.", flags=("--resume",))]
    checkpoint_seconds: Annotated[float, Setting("Time between checkpoints; 5 if unset.", least=0)]


class SearchOptions(TypedDict, total=False):
    seeds: Annotated[
        int, Setting("Number of runs of each setting, each with its own seed.", least=1)
    ]
    samples: Annotated[int, Setting("Try this many random settings, not the whole grid.", least=1)]


class TrainOptions(DataOptions, TaskOptions, FitOptions, RecipeOptions, RunOptions, total=False):
    """The keywords of `xnn.train`."""


class SweepOptions(DataOptions, TaskOptions, SearchOptions, RunOptions, total=False):
    """The keywords of `xnn.run_sweep`."""


class ExerciseOptions(DataOptions, RecipeOptions, RunOptions, total=False):
    """The options of the exercises' commands."""


class PredictOptions(DataOptions, TaskOptions, RunOptions, total=False):
    """The options of the commands that use a saved model."""
