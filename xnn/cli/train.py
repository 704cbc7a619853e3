"""`xnn train`"""

from xnn.cli.parameters import DataArgument, Json, names_in, taking
from xnn.options import TrainOptions


@taking(*names_in(TrainOptions))
def train(options: TrainOptions, data: DataArgument, json: Json = False) -> None:
    """Train a model on your images or table, and save it."""
    from xnn.api import train_and_report
    from xnn.cli.screen import Screen, resumable
    from xnn.report.data import columns_table, task_sentence
    from xnn.workflows.plan.plan import Plan
    from xnn.workflows.prepare.rows import Rows

    screen = Screen(options, json)

    def announce(rows: Rows, plan: Plan) -> None:
        screen.pass_on(rows.notes)
        screen.explain(columns_table(plan.problem), task_sentence(rows, plan))

    with resumable(screen), screen.bars() as bars:
        model, sections, pages = train_and_report(
            data, screen.running(options), True, announce, bars
        )
    screen.pass_on(model.summary["notes"])
    screen.show(*sections[:1])
    screen.finish(model.summary, pages)
