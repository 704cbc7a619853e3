"""The members that an ensemble may be made of, for familiar rows, new groups and later times."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, NamedTuple

from xnn.encoders.bags import bag_places
from xnn.encoders.components import Reduction
from xnn.encoders.dates import Level, fit_level
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.workflows.plan.recipes import (
    ensemble_recipes,
    few_row_recipes,
    linear_recipes,
    shortened_for_text,
    specialist_recipes,
    text_linear_recipe,
)
from xnn.workflows.plan.trials import Trial, TrialMaker
from xnn.workflows.prepare.dependence import columns_of, is_date
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.prepare.splits import Split, Splitter, trained_on

FEW_EPOCHS = 6


@dataclass(frozen=True, eq=False)
class Candidate:
    """One kind of member: a trial on each split, and any `refits` on all rows to replace them."""

    trials: tuple[Trial, ...]
    refits: tuple[Trial, ...] = ()


class Variant(NamedTuple):
    """A recipe, the columns that it does `without`, and how it extrapolates the targets' level.

    With a `reduction`, it learns from principal components.
    """

    recipe: Recipe
    without: Collection[int] = ()
    level: Literal["flat", "slope"] | None = None
    reduction: Reduction | None = None


class Candidates:
    """Makes the candidates of each of a plan's ensembles, numbering their trials in one series."""

    def __init__(self, sets: Sets, given: dict[str, Any], effort: str, groups: str = "") -> None:
        """`groups` names the column whose values are the rows' groups, if there is one."""
        places = columns_of(sets, groups) if groups and sets.encodes_table else []
        self._codes = [place for place in places if sets.inputs.columns[place].kind == "amount"]
        self._bags = bag_places(sets.inputs.columns) if sets.encodes_table else []
        self.sets, self.given, self.effort, self._numbers = sets, given, effort, count()

    def on(self, splitter: Splitter, splits: Sequence[Split]) -> Iterator[Candidate]:
        """Each variant on each split. No member is monitored on the rows that score it.

        If some rows are in no split's training rows, as the latest are, the members are refitted.
        """
        maker, whole = TrialMaker(self.sets, splitter, self._codes), self.sets.every_row
        needs_refit = len(trained_on(splits)) < len(whole.train)

        def trial(variant: Variant, split: Split) -> Trial:
            number, recipe = next(self._numbers), variant.recipe
            return maker.trial(
                recipe,
                split,
                splitter.seed * 1000 + number,
                scaled_on=split if splitter.kind == "time" else whole,
                without=variant.without,
                level=variant.level and self._level(splitter, split, variant.level == "slope"),
                reduction=variant.reduction,
                name=str(number),
                keeps_epochs=split is not whole and self._may_overfit(variant, splitter),
            )

        for variant in self._variants(splitter, self.sets.in_source(len(splits[0].train))):
            trials = tuple(trial(variant, split) for split in splits)
            yield Candidate(trials, (trial(variant, whole),) if needs_refit else ())

    def _may_overfit(self, variant: Variant, splitter: Splitter) -> bool:
        """Whether an earlier epoch may be the best. Ridge and few epochs on like rows are safe."""
        if not set(self._bags) <= set(variant.without):
            return True
        recipe = variant.recipe
        is_ridge = not (recipe.hidden or "hidden" in self.given)
        is_brief = recipe.epochs <= FEW_EPOCHS and splitter.kind in ("random", "copies")
        return not (is_ridge or (is_brief and "epochs" not in self.given))

    def _variants(self, splitter: Splitter, rows: int) -> list[Variant]:
        """The variants to try. With text they include some without it, in case it means nothing."""
        sets, given, bags = self.sets, self.given, self._bags
        is_usual = splitter.kind not in ("time", "group") or not sets.encodes_table
        variants = self._for_familiar(rows) if is_usual else self._for_unfamiliar(splitter, rows)
        if not bags:
            return variants
        if is_usual:
            recipes = ensemble_recipes(sets, rows, given, self.effort, with_text=True)
            reading = [*map(Variant, recipes)]
        else:
            reading = [
                one._replace(recipe=shortened_for_text(one.recipe, rows, given))
                for one in variants
                if one.recipe.hidden
            ]
        if "hidden" not in given:
            linear = text_linear_recipe(rows, given.get("loss"))
            reading.append(Variant(linear, () if is_usual else variants[0].without))
        if len(bags) == len(sets.inputs.columns):  # one member is enough to predict a constant
            variants = variants[-1:]
        return reading + [one._replace(without=[*one.without, *bags]) for one in variants]

    def _for_familiar(self, rows: int) -> list[Variant]:
        sets, given, effort = self.sets, self.given, self.effort
        variants = [*map(Variant, ensemble_recipes(sets, rows, given, effort, with_text=False))]
        if sets.encodes_table and "hidden" not in given:  # given layers are the only ones
            variants += map(Variant, linear_recipes(rows, given.get("loss"), effort))
            few = few_row_recipes(sets, rows, given, effort)
            variants += [Variant(recipe, reduction=own) for recipe, own in few]
        return variants

    def _for_unfamiliar(self, splitter: Splitter, rows: int) -> list[Variant]:
        sets, given = self.sets, self.given
        recipes = specialist_recipes(sets, rows, given, splitter.kind)
        places = columns_of(sets, splitter.column)
        if splitter.kind == "group":  # with its column, a member would learn who is who
            return [Variant(recipe, places) for recipe in recipes]
        variants = [Variant(recipe) for recipe in recipes]
        if places and sets.inputs.columns[places[0]].kind == "amount":
            levels: list[Any] = [None]
            if sets.is_regression and head_for("values", given.get("loss")).takes_any_value:
                levels += ["flat", "slope"]
            variants += [Variant(one, places[:1], level) for one in recipes for level in levels]
        return variants

    def _level(
        self, splitter: Splitter, split: Split, with_slope: bool
    ) -> tuple[int, Level] | None:
        """The time column's place, and the level of the split's training targets along it."""
        sets, column = self.sets, columns_of(self.sets, splitter.column)[0]
        y = sets.y[split.train].reshape(len(split.train), -1)
        level = fit_level(
            sets.x[split.train, column], y, is_date(sets, splitter.column), with_slope
        )
        logs = sets.outputs.scale is not None and sets.outputs.scale.logged is not None
        return (column, level) if level and (level.multiplies or not logs) else None
