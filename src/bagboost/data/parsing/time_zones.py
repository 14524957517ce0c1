"""Map the UTC offsets of timestamps to a named time zone, because Polars has no fixed-offset type."""

from datetime import MAXYEAR, MINYEAR, timedelta
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

_OFFSET_PATTERN = r"(?i)[0-9][:.][0-9]{2}[0-9:.,]* ?(?:[ap]m)? ?(z|utc|gmt|[-+][0-9]{2}:?(?:[0-9]{2})?)$"
_ETC_GMT_HOURS = range(-12, 15)


def parse_utc_offsets(text: pl.Series) -> pl.Series:
    """Return each value's offset from UTC in minutes; null where it has none."""
    offsets = text.str.extract(_OFFSET_PATTERN)
    hhmm = offsets.str.replace_all("[^0-9]", "").str.pad_end(4, "0").cast(pl.Int64)
    minutes = hhmm // 100 * 60 + hhmm % 100
    return (-minutes).zip_with(offsets.str.starts_with("-").fill_null(False), minutes)


def find_time_zone(timestamps: pl.Series, offsets: pl.Series) -> str:
    """Return a time zone that has the UTC `offsets`, in minutes, at `timestamps`; "UTC" if there is none."""
    pairs = pl.DataFrame({"timestamp": timestamps, "offset": offsets}).drop_nulls()
    pairs = pairs.filter(pl.struct(pl.col("timestamp").dt.date(), "offset").is_first_distinct())
    if pairs["offset"].n_unique() == 1:
        hours, minutes = divmod(pairs["offset"][0], 60)
        if not minutes and hours in _ETC_GMT_HOURS:
            return f"Etc/GMT{-hours:+}" if hours else "UTC"  # these names have the inverted sign of POSIX
    samples = pairs.filter(pl.col("timestamp").dt.year().is_between(MINYEAR + 1, MAXYEAR - 1)).rows()
    if not samples:
        return "UTC"
    for name in sorted(name for name in available_timezones() if "/" in name):
        zone = ZoneInfo(name)
        if all(
            timestamp.astimezone(zone).utcoffset() == timedelta(minutes=offset)
            for timestamp, offset in samples
        ):
            return name
    return "UTC"
