"""Time zones and calendar components. Times are integer seconds since the Unix epoch."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

CALENDAR_COMPONENTS = ("month", "day", "weekday", "hour", "minute")
SECONDS_PER_DAY = 86_400

_EPOCH = datetime(1970, 1, 1)
_EPOCH_ORDINAL = _EPOCH.toordinal()
_EPOCH_WEEKDAY = _EPOCH.weekday()
_ONE_SECOND = timedelta(seconds=1)
_GREGORIAN_CYCLE_SECONDS = 146_097 * SECONDS_PER_DAY  # the calendar repeats every 400 years
# Slightly inside the range of `datetime`, so that adding a UTC offset cannot overflow.
_MIN_SECONDS = -62_135_000_000
_MAX_SECONDS = 253_402_000_000


def get_time_zone_name(time_zone: tzinfo | str | None) -> str | None:
    """Return a storable name for any library's time zone: its IANA key, or an offset such as +05:30."""
    if time_zone is None or isinstance(time_zone, str):
        return time_zone
    fixed_offset = time_zone.utcoffset(None)
    if fixed_offset is not None:
        return str(timezone(fixed_offset)).removeprefix("UTC") or "UTC"
    # A dateutil zone prints as the path of its file.
    key_match = re.search(r"^[\w/+-]+$|(?<=zoneinfo/)[\w/+-]+", str(time_zone))
    return key_match[0] if key_match else "UTC"


@cache
def get_time_zone(name: str) -> tzinfo:
    """Invert `get_time_zone_name`."""
    try:
        if name[:1] in ("+", "-"):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"Unknown time zone {name!r}; install or update tzdata.") from None


def split_timestamp(timestamp: date) -> tuple[int, int]:
    """Return the seconds since the epoch (in UTC if `timestamp` has a time zone) and the nanoseconds."""
    seconds = (date.toordinal(timestamp) - _EPOCH_ORDINAL) * SECONDS_PER_DAY
    if not isinstance(timestamp, datetime):
        return seconds, 0
    seconds += timestamp.hour * 3600 + timestamp.minute * 60 + timestamp.second
    if offset := timestamp.utcoffset():
        seconds -= offset // _ONE_SECOND
    return seconds, timestamp.microsecond * 1000 + getattr(timestamp, "nanosecond", 0)  # pandas has these


def get_utc_offset(seconds: int, zone_name: str, is_local: bool) -> int:
    """Return local time minus UTC at the time `seconds`, which is local if `is_local` and otherwise UTC."""
    time_zone = get_time_zone(zone_name)
    seconds = min(max(seconds, _MIN_SECONDS), _MAX_SECONDS)
    timestamp = (_EPOCH + seconds * _ONE_SECOND).replace(tzinfo=time_zone)
    if not is_local:
        timestamp = time_zone.fromutc(timestamp)
    return (timestamp.utcoffset() or timedelta()) // _ONE_SECOND


def get_utc_offsets(seconds: np.ndarray, zone_name: str, is_local: bool) -> np.ndarray:
    """Vectorize `get_utc_offset`: look up each day, and individual times only on days of a transition."""

    def look_up_offsets(times: np.ndarray) -> np.ndarray:
        return np.array([get_utc_offset(time, zone_name, is_local) for time in times.tolist()], np.int64)

    def look_up_day_bounds(days: np.ndarray) -> list[np.ndarray]:
        return [
            look_up_offsets(days * SECONDS_PER_DAY),
            look_up_offsets(days * SECONDS_PER_DAY + SECONDS_PER_DAY - 1),
        ]

    offsets, end_of_day_offsets = _map_distinct_days(seconds // SECONDS_PER_DAY, look_up_day_bounds)
    is_transition_day = offsets != end_of_day_offsets
    times, inverse = np.unique(seconds[is_transition_day], return_inverse=True)
    offsets[is_transition_day] = look_up_offsets(times)[inverse]
    return offsets


def compute_calendar_components(local_seconds: np.ndarray) -> dict[str, np.ndarray]:
    """Return each of `CALENDAR_COMPONENTS` for an array of local times. Monday is weekday 0."""
    days = local_seconds // SECONDS_PER_DAY
    minutes = (local_seconds - days * SECONDS_PER_DAY).astype(np.int32) // 60
    hours = minutes // 60
    components = [*_map_distinct_days(days, _compute_date_components), hours, minutes - hours * 60]
    return dict(zip(CALENDAR_COMPONENTS, components, strict=True))


def compute_scalar_components(local_seconds: int) -> dict[str, int]:
    """Return each of `CALENDAR_COMPONENTS` for one local time."""
    timestamp = _EPOCH + local_seconds % _GREGORIAN_CYCLE_SECONDS * _ONE_SECOND
    components = (timestamp.month, timestamp.day, timestamp.weekday(), timestamp.hour, timestamp.minute)
    return dict(zip(CALENDAR_COMPONENTS, components, strict=True))


def _compute_date_components(days: np.ndarray) -> list[np.ndarray]:
    dates = days.astype("M8[D]")
    month_starts = dates.astype("M8[M]")
    months = month_starts.astype(np.int64) % 12 + 1
    days_of_month = (dates - month_starts).astype(np.int64) + 1
    weekdays = (days + _EPOCH_WEEKDAY) % 7
    return [component.astype(np.uint8) for component in (months, days_of_month, weekdays)]


def _map_distinct_days(
    days: np.ndarray, compute: Callable[[np.ndarray], list[np.ndarray]]
) -> list[np.ndarray]:
    """Return `compute(days)`, evaluating each day only once."""
    first_day = days.min()
    last_day = days.max()
    if last_day - first_day < len(days):  # the full range is cheaper than a sort
        distinct_days = np.arange(first_day, last_day + 1)
        inverse = days - first_day
    else:
        distinct_days, inverse = np.unique(days, return_inverse=True)
    return [result[inverse] for result in compute(distinct_days)]
