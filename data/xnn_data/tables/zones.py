"""Time zones. A time counts as its clock shows it, since that is what people and shops go by."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from xnn_data.schema import Column
from xnn_data.tables.table import Field

MINUTE = 60_000_000  # microseconds
SUMMER_TIME = 60  # minutes
_FIXED_ZONE = re.compile(r"Z|UTC|([+-])(\d\d):?(\d\d)?")
# Zones are looked up between these times, which every platform can convert.
_EARLIEST, _LATEST = np.datetime64("1800-01-01"), np.datetime64("9000-01-01")


def zones_of(times: np.ndarray, offsets: np.ndarray | None) -> list[int]:
    """The minutes from UTC that some times have, the commonest first."""
    if offsets is None:
        return []
    if (offsets == offsets[0]).all():
        return [int(offsets[0])]
    zones, counts = np.unique(offsets[~np.isnan(times + offsets)], return_counts=True)
    return [int(zone) for zone in zones[np.argsort(-counts, kind="stable")]]


def in_saved_zone(
    field: Field, times: np.ndarray, offsets: np.ndarray | None, column: Column, notes: list[str]
) -> np.ndarray:
    """`times`, with those in a zone that training did not have converted to its commonest.

    Times without a zone stay as they are, and so do all if training had none.
    """
    zones = column.get("zones", [0])
    if offsets is None or not zones:
        return times
    foreign = [zone for zone in zones_of(times, offsets) if not _is_local(zone, zones)]
    if not foreign:
        return times
    if "zones" in column:
        hours, minutes = divmod(abs(zones[0]), 60)
        name = f"UTC{'-' if zones[0] < 0 else '+'}{hours:02}:{minutes:02}"
        notes.append(f"Column {field.name!r} was converted to {name}, the zone of training.")
    return np.where(np.isin(offsets, foreign), times + (zones[0] - offsets) * float(MINUTE), times)


def _is_local(zone: int, zones: list[int]) -> bool:
    """Whether `zone` is one of the `zones`, or the same place in another season, as UTC is not."""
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
    known = np.clip(np.where(np.isnat(times), _EARLIEST, times), _EARLIEST, _LATEST)
    # Clocks change on a quarter of an hour.
    quarters, places = np.unique(known.astype("datetime64[15m]"), return_inverse=True)
    place, minute = ZoneInfo(zone), timedelta(minutes=1)
    moments: list[datetime] = quarters.astype("datetime64[s]").tolist()
    offsets = [each.replace(tzinfo=UTC).astimezone(place).utcoffset() for each in moments]
    return np.array([(offset or timedelta()) / minute for offset in offsets])[places]
