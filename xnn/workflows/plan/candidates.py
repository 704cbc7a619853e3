"""The members that an ensemble may be made of, for familiar rows, new groups and later times."""

from collections.abc import Callable, Collection, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple

from xnn.encoders.bags import bag_places
from xnn.encoders.components import Reduction
from xnn.encoders.dates import Level, fit_level
from xnn.encoders.sentences import embedding_places
from xnn.model import Outputs
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.workflows.plan import recipes
from xnn.workflows.plan.challengers import challengers
from xnn.workflows.plan.trials import Candidate, Scaling, Trial, TrialMaker
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split, trained_on
from xnn.workflows.prepare.splitters import Groups, Splitter, Time, TimeAndGroups

FEW_EPOCHS = 6


class Variant(NamedTuple):
    """A recipe, the columns that it does `without`, and how it extrapolates the targets' level.

    `inputs` are as for `TrialMaker.trial`, and `is_challenger` as for a `Candidate`.
    """

    recipe: Recipe
    without: Collection[int] = ()
    level: Literal["flat", "slope"] | None = None
    inputs: Scaling | Reduction | None = None
    is_challenger: bool = False


def for_later_times(
    problem: Problem, size: int, given: dict[str, Any], time: Time
) -> list[Variant]:
    """Members with the time column; and without it, but with a level along it."""
    tried, places = recipes.later_time_recipes(problem, size, given), time.places(problem)
    variants = [Variant(recipe) for recipe in tried]
    if places and problem.inputs.columns[places[0]].kind == "amount":
        levels: list[Any] = [None]
        if problem.is_regression and head_for("values", given.get("loss")).takes_any_value:
            levels += ["flat", "slope"]
        variants += [Variant(recipe, places, level) for recipe in tried for level in levels]
    return variants


def for_new_groups(
    problem: Problem, size: int, given: dict[str, Any], group: Groups
) -> list[Variant]:
    """Members without the group's columns, which would tell them who is who."""
    tried = recipes.new_group_recipes(problem, size, given)
    return [Variant(recipe, group.places(problem)) for recipe in tried]


def for_later_newcomers(
    problem: Problem, size: int, given: dict[str, Any], both: TimeAndGroups
) -> list[Variant]:
    """The network for new groups, and the members for later times that see neither column."""
    places = both.by_group.places(problem)
    later = for_later_times(problem, size, given, both)
    later = [one for one in later if one.without] or later
    network = for_new_groups(problem, size, given, both.by_group)[0]
    return [network, *(one._replace(without=[*one.without, *places]) for one in later)]


# The variants for each kind of unfamiliar row. Any other kind gets those for familiar rows.
SPECIALISTS: dict[type, Callable[..., list[Variant]]] = {
    Time: for_later_times,
    Groups: for_new_groups,
    TimeAndGroups: for_later_newcomers,
}


class Candidates:
    """Makes the candidates of each of a plan's ensembles, numbering their trials in one series.

    A numeric column by which one of the `splitters` finds groups holds names, and not amounts.
    """

    def __init__(
        self,
        rows: Rows,
        outputs: Outputs,
        given: dict[str, Any],
        effort: str,
        splitters: Sequence[Splitter],
    ) -> None:
        self._rows, self._outputs, self._given, self._effort = rows, outputs, given, effort
        columns = rows.problem.inputs.columns if rows.problem.encodes_table else []
        names = {name for one in splitters if one.groups is not None for name in one.columns}
        self._codes = [n for n, c in enumerate(columns) if c.source in names and c.kind == "amount"]
        self._bags, self._numbers = bag_places(columns), count()
        self._embeddings = set(embedding_places(columns))

    def on(self, splitter: Splitter, splits: Sequence[Split]) -> tuple[Candidate, ...]:
        """Each variant on each split. No member is monitored on the rows that score it.

        If some rows are in no split's training rows, as the latest are, the members are refitted.
        """
        rows, whole = self._rows, self._rows.whole
        maker = TrialMaker(rows, splitter, self._outputs, self._codes)
        refitted_on = [whole] if len(trained_on(splits)) < len(whole.train) else []

        def trial(variant: Variant, split: Split) -> Trial:
            number = next(self._numbers)
            return maker.trial(
                variant.recipe,
                split,
                splitter.seed * 1000 + number,
                scaled_on=split if splitter.is_forward else whole,
                without=variant.without,
                level=variant.level and self._level(splitter, split, variant.level == "slope"),
                inputs=variant.inputs,
                name=str(number),
                keeps_epochs=split is not whole and self._may_overfit(variant, splitter),
            )

        return tuple(
            Candidate(
                tuple(trial(variant, split) for split in splits),
                tuple(trial(variant, split) for split in refitted_on),
                variant.is_challenger,
            )
            for variant in self._variants(splitter, rows.stands_for(splits[0]))
        )

    def _may_overfit(self, variant: Variant, splitter: Splitter) -> bool:
        """Whether an earlier epoch may be the best. Ridge and few epochs on like rows are safe."""
        if not set(self._bags) <= {*variant.without, *self._embeddings}:
            return True
        recipe = variant.recipe
        is_ridge = not (recipe.hidden or "hidden" in self._given)
        is_brief = recipe.epochs <= FEW_EPOCHS and not splitter.is_unfamiliar
        return not (is_ridge or (is_brief and "epochs" not in self._given))

    def _variants(self, splitter: Splitter, size: int) -> list[Variant]:
        """The variants for splits that train on `size` rows.

        With text they include some without it, in case it means nothing. Those on its terms and
        those on any embeddings are separate, since either may be the better.
        """
        problem, given, bags = self._rows.problem, self._given, self._bags
        if self._embeddings:
            given = {name: value for name, value in given.items() if name != "features"}
        specialists = SPECIALISTS.get(type(splitter)) if problem.encodes_table else None
        if specialists:
            variants = specialists(problem, size, given, splitter)
        else:
            variants = self._for_familiar(size, given)
        if not bags:
            return variants
        if specialists:
            with_text = [
                one._replace(recipe=recipes.shortened_for_text(one.recipe, size, given))
                for one in variants
                if one.recipe.hidden
            ]
        else:
            networks = recipes.ensemble_recipes(problem, size, given, self._effort, with_text=True)
            with_text = [*map(Variant, networks)]
        if "hidden" not in given:
            linear = recipes.text_linear_recipe(size, given.get("loss"))
            with_text.append(Variant(linear, variants[0].without))
        if self._embeddings:
            without = [*variants[0].without, *(p for p in bags if p not in self._embeddings)]
            embedded = recipes.embedding_recipes(problem, size, self._given, self._effort)
            with_text += [Variant(recipe, without) for recipe in embedded]
        if len(bags) == len(problem.inputs.columns):  # one member is enough to predict a constant
            variants = [one for one in variants if not one.is_challenger][-1:]
        return with_text + [one._replace(without=[*one.without, *bags]) for one in variants]

    def _for_familiar(self, size: int, given: dict[str, Any]) -> list[Variant]:
        problem, effort = self._rows.problem, self._effort
        usual, *others = recipes.ensemble_recipes(problem, size, given, effort, with_text=False)
        whitened = Scaling(whitened=problem.size <= recipes.HUGE_TABLE) if usual.hidden else None
        variants = [Variant(usual, inputs=whitened)]
        variants += [Variant(recipe, inputs=whitened, is_challenger=True) for recipe in others]
        if problem.encodes_table and "hidden" not in given:  # given layers are the only ones
            variants += map(Variant, recipes.linear_recipes(size, given.get("loss"), effort))
            few = recipes.few_row_recipes(problem, len(self._rows.train), size, given, effort)
            variants += [Variant(recipe, inputs=reduction) for recipe, reduction in few]
            rivals = challengers(problem, size, usual, given, effort)
            variants += [Variant(one, inputs=inputs, is_challenger=True) for one, inputs in rivals]
        return variants

    def _level(self, time: Splitter, split: Split, with_slope: bool) -> tuple[int, Level] | None:
        """The time column's place, and the level of the split's training targets along it."""
        assert isinstance(time, Time)
        rows, place = self._rows, time.places(self._rows.problem)[0]
        y = rows.y[split.train].reshape(len(split.train), -1)
        times, weight = rows.x[split.train, place], rows.weights(split.train)
        level = fit_level(times, y, time.day, with_slope, weight)
        is_logged = self._outputs.scale is not None and self._outputs.scale.logged is not None
        return (place, level) if level and (level.multiplies or not is_logged) else None
