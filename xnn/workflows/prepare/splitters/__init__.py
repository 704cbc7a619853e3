"""One class for each way to hold rows out, and the choice among them.

Candidates for the time and the group come from the values, and names only rank them. A candidate is
kept if it matters: if a cheap model does clearly worse on its splits than on random folds.
So neither the order of the rows nor the spelling of a time changes the choice, unless the order is
the only evidence.
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

from xnn.errors import XnnError
from xnn.options import TaskOptions
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters.base import ByColumn, Given, Splitter
from xnn.workflows.prepare.splitters.copies import find_copies
from xnn.workflows.prepare.splitters.group_columns import group_candidates, without_rare_names
from xnn.workflows.prepare.splitters.groups import Groups
from xnn.workflows.prepare.splitters.probe import probe
from xnn.workflows.prepare.splitters.time import Time, TimeAndGroups
from xnn.workflows.prepare.splitters.time_columns import time_candidates, with_time
from xnn_backends.blas import one_blas_thread

__all__ = ["ByColumn", "Given", "Groups", "Splitter", "Splitters", "Time", "TimeAndGroups"]

Candidate = TypeVar("Candidate", Time, Groups)

LEAST_ROWS = 40  # below which no column is looked for
MOST_PROBED = 3  # candidates of each kind
# The ratios of a split's loss to that of random folds, from which it matters.
SOME_GAP, CLEAR_GAP, WIDE_GAP = 1.08, 1.25, 1.5
MOST_FLATTERY = 2.0  # the ratio that is enough, however easy the latest rows are
MOSTLY = 0.5


class Splitters(NamedTuple):
    """The ways in which a table's rows are held out.

    Attributes:
        usual: for rows like the training rows. It is random, but holds any copies together.
        unfamiliar: for each kind of row that gets members of its own, the likeliest job first.
        doubtful: for kinds of row that are only scored, since they may not be the user's job.
    """

    usual: Splitter
    unfamiliar: list[ByColumn]
    doubtful: list[ByColumn]

    @property
    def leading(self) -> Splitter:
        """The splitter to use where there can be only one."""
        return self.unfamiliar[0] if self.unfamiliar else self.usual

    @property
    def for_given_folds(self) -> Splitter:
        """The splitter that has any groups, which a scikit-learn splitter may need."""
        return next((one for one in self.unfamiliar if one.groups is not None), self.usual)


@one_blas_thread()
def find_splitters(rows: Rows, options: TaskOptions) -> tuple[Rows, Splitters]:
    """The splitters, and the `rows` with their time and group columns prepared for those."""
    wanted, random = options.get("split", "auto"), Splitter.of_rows(rows)
    if wanted == "random" or rows.validation:
        return without_rare_names(rows, None, options), Splitters(random, [], [])
    may_look = wanted != "auto" or len(rows.train) >= LEAST_ROWS
    times, groups = [], []
    if wanted != "group" and (may_look or "time" in options):
        times = time_candidates(rows, options)
    if wanted != "time" and (may_look or "group" in options):
        groups = group_candidates(rows, options)
    if wanted != "auto" and not (times or groups):
        raise XnnError(
            f"--split {wanted} needs a {wanted} column, and none was found: give --{wanted}"
        )

    is_asked = {kind: wanted == kind or kind in options for kind in ("time", "group")}
    usual = find_copies(rows) or random
    group = _asked(groups) if is_asked["group"] else _group_that_matters(rows, usual, groups)
    time = _asked(times) if is_asked["time"] else _time_that_matters(rows, usual, times)
    if not time and times and times[0].is_sure and group and _is_forecast(times[0], group):
        time = times[0]
    rows = with_time(without_rare_names(rows, group, options), time, times)
    found: list[ByColumn] = [one for one in (time, group) if one]
    sure, doubtful = [one for one in found if one.is_sure], [x for x in found if not x.is_sure]
    if time and group and not doubtful:
        both = TimeAndGroups.of(time, group)
        new_ones_arrive = time.share_of_new(group.keys) > MOSTLY or is_asked["group"]
        sure = [both, time, group] if new_ones_arrive else [time, both, group]
    return rows, Splitters(usual, sure, doubtful)


def _asked(candidates: list[Candidate]) -> Candidate | None:
    return replace(candidates[0], is_sure=True) if candidates else None


def _time_that_matters(rows: Rows, usual: Splitter, candidates: list[Time]) -> Time | None:
    """The likeliest of the `candidates` that matters at least half as much as any.

    If its latest rows are so easy that they would flatter the model, its gap must outweigh that.
    """
    excesses = []
    for time in candidates[:MOST_PROBED]:
        gap = probe(rows, usual, time)
        least = max(SOME_GAP if time.is_sure else CLEAR_GAP, min(gap.flattery, MOST_FLATTERY))
        excesses.append(gap.ratio - 1 if gap.exceeds(least) else 0.0)
    pairs = zip(candidates, excesses, strict=False)
    return next((time for time, own in pairs if own > 0 and 2 * own >= max(excesses)), None)


def _group_that_matters(rows: Rows, usual: Splitter, candidates: list[Groups]) -> Groups | None:
    """The likeliest of the `candidates` that matters.

    Whatever their name, groups are surely subjects if the other inputs give them away, and random
    folds then do far better. The sample of a large table is too thin to rule a sure one out.
    """
    doubtful = None
    for group in candidates[:MOST_PROBED]:
        gap = probe(rows, usual, group)
        is_leak = gap.exceeds(WIDE_GAP) and gap.recognised > MOSTLY and not group.are_words
        if is_leak or (group.is_sure and (rows.table or gap.exceeds(SOME_GAP))):
            return replace(group, is_sure=True)
        doubtful = doubtful or (group if gap.exceeds(CLEAR_GAP) else None)
    return doubtful


def _is_forecast(time: Time, group: Groups) -> bool:
    """Whether the same groups go on to the end, and are no people, or have a row at most times."""
    is_panel = len(time.keys) > MOSTLY * time.distinct_keys * group.distinct_keys
    goes_on = time.share_of_new(group.keys) <= MOSTLY
    return group.is_sure and goes_on and (is_panel or not group.are_subjects)
