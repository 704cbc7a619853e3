"""Networks that differ from a table's usual one, and must earn their place on the first folds.

No one setting suits all tables, and members that differ help a blend more than longer training.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from xnn.encoders.components import Reduction
from xnn.training import Recipe
from xnn.workflows.plan.recipes import HUGE_TABLE, LARGE_TABLE, MOST_COMPONENTS, MOST_VISITS
from xnn.workflows.plan.trials import Scaling
from xnn.workflows.prepare.problem import Problem

SMOOTH_RUN = 2400, 400  # on a small table, the least steps, unless they take more than these epochs


def challengers(
    problem: Problem, rows: int, usual: Recipe, given: Mapping[str, Any], effort: str
) -> list[tuple[Recipe, Scaling | Reduction]]:
    """The challengers of the `usual` recipe for so many training `rows`, with their inputs."""
    is_plain = effort == "fast" or (effort == "default" and problem.size > HUGE_TABLE)
    if is_plain or usual.solver != "adam":
        return []

    def like_usual(lengthening: float = 1, **settings: Any) -> Recipe:
        epochs = max(min(round(lengthening * usual.epochs), MOST_VISITS // rows), 1)
        return replace(usual, **{"epochs": epochs, "label_smoothing": 0.0, **settings, **given})

    steps, most_epochs = SMOOTH_RUN
    least_epochs = min(steps / math.ceil(rows / usual.batch_size), most_epochs)
    longer = max(2, 0 if problem.size > LARGE_TABLE else least_epochs / usual.epochs)
    smooth = like_usual(longer, bins=0, hidden=(32, 32), dropout=0.0, rate=0.005)
    if effort == "default":
        has_numbers = any(column.kind == "amount" for column in problem.inputs.columns)
        return [(smooth, Scaling(squashed=False))] if has_numbers else []
    components = Reduction(min(len(problem.inputs.columns), MOST_COMPONENTS))
    whitened, decay = Scaling(whitened=True), usual.weight_decay
    return [
        (smooth, Scaling(squashed=False)),
        (
            like_usual(2.5, bins=0, hidden=(64, 64), dropout=0.0, weight_decay=decay / 4),
            Scaling(squashed=False, whitened=True),
        ),
        (like_usual(1.5, bins=0, hidden=(64, 64)), components),
        (like_usual(2, bins=min(usual.bins, 12), hidden=(64, 64, 32), dropout=0.0), Scaling()),
        (like_usual(bins=min(usual.bins, 6)), Scaling()),
        (like_usual(0.7, bins=min(usual.bins, 16), hidden=usual.hidden[:1]), Scaling()),
        (like_usual(0.7, bins=usual.bins // 4, weight_decay=decay / 2), whitened),
    ]
