"""Lengths of time as people and programs spell them, in seconds."""

import re
from collections.abc import Sequence

_SECONDS = {
    name: seconds
    for seconds, names in {
        604_800: "w wk wks week weeks",
        86_400: "d day days",
        3600: "h hr hrs hour hours",
        60: "m min mins minute minutes",
        1: "s sec secs second seconds",
        0.001: "ms",
    }.items()
    for name in names.split()
}
_PART = re.compile(rf"(\d+(?:[.,]\d{{1,2}}|\.\d+)?) ?({'|'.join(_SECONDS)})(?![a-z])\.?,? ?")
_DURATION = re.compile(
    rf"(?P<minus>-)?(?P<parts>(?:{_PART.pattern})*)"
    r"(?:(?P<plus>\+)?(?:(?P<hours>\d+):(?=[0-5]\d:))?(?P<minutes>\d+):"
    r"(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
)
_ISO = re.compile(r"(-?)p(\d+[wd])?(?:t(\d[\d.hms]+))?")


def parse_duration(cell: str) -> float | None:
    """The seconds in `2:09:37`, `45:10`, `5h 20m`, `2 days 02:35:24` or `PT5H20M`, or None."""
    text = cell.strip().casefold()
    if iso := _ISO.fullmatch(text):
        text = iso.expand(r"\1\2\3")
    match = _DURATION.fullmatch(text)
    if match is None or not (match["parts"] or match["minutes"]):
        return None
    parts = sum(_number(count) * _SECONDS[name] for count, name in _PART.findall(match["parts"]))
    clock = 0.0
    if match["minutes"]:
        clock = 60 * int(match["minutes"]) + _number(match["seconds"])
        # After a number of days, 2:30 is hours and minutes.
        clock = 3600 * int(match["hours"]) + clock if match["hours"] else clock
        clock *= 60 if match["parts"] and not match["hours"] else 1
    if not match["minus"]:
        return parts + clock
    # Python and pandas write minus one hour as "-1 day, 23:00:00".
    return clock - parts if match["parts"] else -clock


def may_be_months(cells: Sequence[str]) -> list[bool]:
    """Which cells have an m that, beside days or weeks and no hours, could stand for months."""
    units = [{name for _, name in _PART.findall(cell.casefold())} for cell in cells]
    others = {_SECONDS[name] for name in set().union(*units) - {"m"}}
    is_coarse = min(others, default=0) >= _SECONDS["day"] and not any(":" in c for c in cells)
    return [is_coarse and "m" in each for each in units]


def _number(digits: str) -> float:
    return float(digits.replace(",", "."))
