"""Time zones. A time counts as its clock shows it, since that is what people and shops go by."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from xnn_data.errors import DataError
from xnn_data.notes import Note
from xnn_data.schema import Column
from xnn_data.tables.table import Field

MINUTE = 60_000_000  # microseconds
SUMMER_TIME = 60  # minutes
_FIXED_ZONE = re.compile(r"Z|UTC|([+-])(\d\d):?(\d\d)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY_SECONDS = 86_400
# Zones are looked up between about the years 1900 and 2500, in seconds since 1970.
_EARLIEST, _LATEST = -70 * 365 * DAY_SECONDS, 530 * 365 * DAY_SECONDS


def zones_of(times: np.ndarray, offsets: np.ndarray | None) -> list[int]:
    """The minutes from UTC that some times have, the commonest first."""
    if offsets is None:
        return []
    if (offsets == offsets[0]).all():
        return [int(offsets[0])]
    known = offsets[~np.isnan(times + offsets)].astype(np.int64)
    lowest = known.min(initial=0)
    counts = np.bincount(known - lowest)
    zones = np.flatnonzero(counts)
    return (zones[np.argsort(-counts[zones], kind="stable")] + lowest).tolist()


def in_saved_zone(
    field: Field, times: np.ndarray, offsets: np.ndarray | None, column: Column, notes: list[str]
) -> np.ndarray:
    """`times`, of which any in a zone that training did not have go to its commonest zone.

    Times without a zone stay as they are. If training had no zones, all the times do.
    """
    zones = column["zones"]
    if offsets is None or not zones:
        return times
    foreign = [zone for zone in zones_of(times, offsets) if not _is_local(zone, zones)]
    if not foreign:
        return times
    if not column.get("always_utc"):
        hours, minutes = divmod(abs(zones[0]), 60)
        name = f"UTC{'-' if zones[0] < 0 else '+'}{hours:02}:{minutes:02}"
        notes.append(Note(f"Column {field.name!r} was converted to {name}, the zone of training."))
    return np.where(np.isin(offsets, foreign), times + (zones[0] - offsets) * float(MINUTE), times)


def _is_local(zone: int, zones: list[int]) -> bool:
    """Whether `zone` is one of the `zones`, or is an hour from the commonest, as in summer time.

    UTC has no summer time.
    """
    return zone in zones or (0 not in (zone, zones[0]) and abs(zone - zones[0]) == SUMMER_TIME)


def fixed_offset(zone: str) -> int | None:
    """The minutes from UTC of a zone such as "Z" or "+09:00"; None for any other."""
    if not (match := _FIXED_ZONE.fullmatch(zone)):
        return None
    sign, hours, minutes = match.groups("0")
    return (60 * int(hours) + int(minutes)) * (-1 if sign == "-" else 1)


def offsets_in(zone: str, times: np.ndarray) -> np.ndarray:
    """The minutes from UTC of a `zone`, such as Europe/Berlin, at each of some `times` in UTC."""
    if (offset := fixed_offset(zone)) is not None:
        return np.broadcast_to(float(offset), len(times))
    # Days are looked up, and single times only on the days when the clocks change.
    seconds = np.clip(times.view(np.int64) // 10**6, _EARLIEST, _LATEST)
    seconds[np.isnat(times)] = seconds.max()
    first = seconds.min() // DAY_SECONDS
    days = seconds // DAY_SECONDS - first
    used = np.flatnonzero(np.bincount(days))
    starts, ends = np.zeros((2, used[-1] + 1))
    starts[used], ends[used] = (_look_up(zone, (used + first + n) * DAY_SECONDS) for n in (0, 1))
    offsets, changing = starts[days], (starts != ends)[days]
    offsets[changing] = _look_up(zone, seconds[changing])
    return offsets


def _look_up(zone: str, seconds: np.ndarray) -> list[float]:
    try:
        place, minute = ZoneInfo(zone), timedelta(minutes=1)
    except (ZoneInfoNotFoundError, ValueError) as error:
        cause = "is unknown to this computer; run `pip install --upgrade tzdata`"
        raise DataError(f"the time zone {zone!r}", cause) from error
    times = (_EPOCH + timedelta(seconds=each) for each in seconds.tolist())
    return [(time.astimezone(place).utcoffset() or timedelta()) // minute for time in times]
