"""`xnn train`"""

from xnn.cli.parameters import DataArgument, Json, names_in, taking
from xnn.options import TrainOptions

MOST_USED = (
    *("target", "ignore", "test", "out", "recipe", "metric"),
    *("time", "group", "horizon", "hidden", "device", "seed"),
)


@taking(*names_in(TrainOptions), first=MOST_USED)
def train(options: TrainOptions, data: DataArgument, json: Json = False) -> None:
    """Train a model on your images or table, and save it."""
    from xnn.api import train_and_report
    from xnn.cli.screen import Screen, resumable

    screen = Screen(options, json)
    with resumable(screen), screen.bars() as bars:
        model, sections, pages = train_and_report(
            data, screen.running(options), True, screen.announce, bars
        )
    screen.pass_on(model.summary["notes"])
    screen.show(*sections[:1])
    screen.finish(model.summary, pages)
