"""Find the features that measure time, identify a series or give the season."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bagboost.data.containers.datetimes import SECONDS_PER_DAY
from bagboost.data.schema.column_encoders import DatetimeEncoder
from bagboost.data.schema.schema import Schema
from bagboost.engine.binning.bin_mapper import select_sample_rows
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, compute_maximum, partition_op
from bagboost.models.series_model import FeatureBins, TimeBasis

_SAMPLE_ROWS = 2000
_MIN_TIME_STEPS = 4
_MAX_MISSING_FRACTION = 0.5
_MIN_ROWS_PER_SERIES = 8  # with fewer, a series' level would mostly fit the noise of its own rows
_MAX_SEASON_LENGTH = 60
_MIN_TIED_ROWS = 100  # to conclude that a feature is a function of time
_MICROSECONDS_PER_WEEK = 7 * SECONDS_PER_DAY * 1e6
_TWO_YEARS = 730 * SECONDS_PER_DAY * 1e6

_CALENDAR_EDGES = {
    "month": tuple(range(1, 12)),
    "day": tuple(range(1, 31)),
    "weekday": tuple(range(6)),
    "hour": tuple(range(23)),
    "week": (7, 14, 21, 28),
    "weekend": (4,),
}
_CALENDAR_SOURCES = {"week": "day", "weekend": "weekday"}
_SUBWEEKLY_SEASONS = [("weekday",), ("hour",), ("weekday", "hour")]
_HOLIDAYS = [
    ("month", "day", "weekend"),  # holidays on a fixed date
    ("month", "week", "weekday"),  # holidays such as the fourth Thursday of November
]
_WEEKS_OF_YEAR = [("month", "week")]


class DateFeatures(NamedTuple):
    """The features of one date column."""

    column: str  # its name
    timestamp: int  # the feature that holds microseconds
    parts: dict[str, int]  # the feature of each calendar part that varies


@dataclass(frozen=True)
class SeriesLayout:
    time_features: tuple[int, ...]  # those that are monotonic in `time`; the first has the finest resolution
    id_features: tuple[int, ...]
    seasons: tuple[TimeBasis, ...]
    has_covariates: bool  # whether any other feature exists
    ambiguous_seasons: tuple[TimeBasis, ...]  # those with too few cycles to tell them from a trend

    @property
    def numeric_features(self) -> list[int]:
        """The features in which a series model need not be monotonic."""
        return [self.time_features[0], *(bins.feature for season in self.seasons for bins in season.bins)]


def list_date_features(schema: Schema) -> tuple[DateFeatures, ...]:
    dates = []
    if any(isinstance(encoder, DatetimeEncoder) for encoder in schema.encoders):
        for column, first_feature in zip(*np.unique(schema.source_columns, return_index=True), strict=True):
            encoder = schema.encoders[schema.encoder_indices[column]]
            if isinstance(encoder, DatetimeEncoder):
                parts = {
                    part: index for index, part in enumerate(encoder.calendar_components, first_feature + 1)
                }
                dates.append(DateFeatures(schema.feature_names[first_feature], int(first_feature), parts))
    return tuple(dates)


def find_series_layout(
    matrix: PartitionedMatrix, time: Partitioned[np.ndarray], dates: tuple[DateFeatures, ...]
) -> SeriesLayout | None:
    """Return the layout, judged on a sample of the rows; None if no feature increases with `time`."""
    collective, handle, n_categories = matrix
    rows = collective.map(select_sample_rows, collective.row_indices, collective.n_rows, _SAMPLE_ROWS)
    sample = np.hstack(collective.gather(sample_times_and_features, handle, time, rows))
    sample = sample[:, np.argsort(sample[0], kind="stable")]
    ranks = sample[0]
    columns = sample[1:]
    if not len(columns):
        return None

    step_counts = np.array([_count_time_steps(values, ranks) for values in columns])
    step_counts[n_categories > 0] = 0
    timestamps = {date.timestamp: date for date in dates}
    time_features = sorted(
        np.flatnonzero(step_counts >= _MIN_TIME_STEPS).tolist(),
        key=lambda feature: (feature not in timestamps, -step_counts[feature]),
    )
    if not time_features:
        return None

    ambiguous_seasons = []
    if (date := timestamps.get(time_features[0])) is not None:
        timestamp_values = columns[date.timestamp]
        n_times = collective.reduce_max(compute_maximum, time)[0] + 1
        duration = np.nanmax(timestamp_values) - np.nanmin(timestamp_values)
        seasons = _create_seasons(date, _choose_seasons(duration, duration / (n_times - 1)))
        if duration < _TWO_YEARS:
            ambiguous_seasons = _create_seasons(date, [("month",)])
    else:
        seasons = _find_periodic_features(columns, ranks, time_features)
    season_features = {bins.feature for season in seasons for bins in season.bins}
    is_id = (n_categories > 0) & (n_categories * _MIN_ROWS_PER_SERIES <= collective.n_rows)
    # Coarse series come first, so that finer ones are shrunk toward them.
    id_features = sorted(set(np.flatnonzero(is_id).tolist()) - season_features)
    id_features.sort(key=lambda feature: n_categories[feature])
    series_features = {*time_features, *id_features, *season_features, *(date.parts.values() if date else ())}
    has_covariates = len(series_features) < len(columns)
    return SeriesLayout(
        tuple(time_features), tuple(id_features), tuple(seasons), has_covariates, tuple(ambiguous_seasons)
    )


def _count_time_steps(values: np.ndarray, ranks: np.ndarray) -> int:
    """Return the number of increases in `values` if they never decrease as the sorted `ranks` do; else 0."""
    is_known = np.isfinite(values)
    if is_known.mean() < _MAX_MISSING_FRACTION:
        return 0
    values = values[is_known]
    starts = np.flatnonzero(np.diff(ranks[is_known], prepend=-1))
    steps = np.minimum.reduceat(values, starts)[1:] - np.maximum.reduceat(values, starts)[:-1]
    return 0 if (steps < 0).any() else int(np.count_nonzero(steps))


def _choose_seasons(duration: float, mean_step: float) -> list[tuple[str, ...]]:
    """Return the calendar parts of each season that dates with this range and spacing (in µs) resolve."""
    is_subweekly = mean_step < _MICROSECONDS_PER_WEEK / 2
    seasons: list[tuple[str, ...]] = [("month",)]
    if is_subweekly:
        seasons += _SUBWEEKLY_SEASONS
    if duration >= _TWO_YEARS and mean_step < 1.5 * _MICROSECONDS_PER_WEEK:
        seasons += _HOLIDAYS if is_subweekly else _WEEKS_OF_YEAR
    return seasons


def _create_seasons(date: DateFeatures, candidates: list[tuple[str, ...]]) -> list[TimeBasis]:
    """Return a basis for each of `candidates` whose calendar parts all vary."""
    seasons = []
    for names in candidates:
        sources = [_CALENDAR_SOURCES.get(name, name) for name in names]
        if all(source in date.parts for source in sources):
            features = [int(date.parts[source]) for source in sources]
            edges = [_CALENDAR_EDGES[name] for name in names]
            seasons.append(TimeBasis(tuple(map(FeatureBins, features, edges))))
    return seasons


def _find_periodic_features(
    columns: np.ndarray, ranks: np.ndarray, time_features: list[int]
) -> list[TimeBasis]:
    """Return a season for each feature, such as a month number, that has few values and one at each time."""
    is_tied = np.diff(ranks) == 0
    if np.count_nonzero(is_tied) < _MIN_TIED_ROWS:
        return []
    seasons = []
    for feature, values in enumerate(columns):
        if feature not in time_features and not np.diff(values)[is_tied].any():
            distinct_values = np.unique(values[np.isfinite(values)])
            if 1 < len(distinct_values) <= min(_MAX_SEASON_LENGTH, np.count_nonzero(~is_tied) / 2):
                seasons.append(TimeBasis((FeatureBins(feature, tuple(distinct_values[:-1].tolist())),)))
    return seasons


@partition_op
def sample_times_and_features(
    matrix: FeatureMatrix, time: np.ndarray, rows: np.ndarray | slice
) -> np.ndarray:
    """Return [1 + feature, row]: the time ranks of `rows`, then their features unless `matrix` is sparse."""
    if isinstance(matrix.storage, CsrArrays):
        return time[None, rows].astype(np.float64)
    columns = [matrix.get_column(feature)[rows] for feature in range(matrix.n_features)]
    return np.array([time[rows], *columns], np.float64)
