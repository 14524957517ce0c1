"""Calendar features in ONNX. It has no date operators, so calendars and time zones become lookup tables."""

from bisect import bisect_left
from functools import cache

import numpy as np

from bagboost.data.containers.datetimes import (
    CALENDAR_COMPONENTS,
    SECONDS_PER_DAY,
    compute_calendar_components,
    get_time_zone,
    get_utc_offset,
)
from bagboost.data.schema.column_encoders import DatetimeEncoder
from bagboost.persistence.onnx.graph import GraphBuilder, Tensor

MICROSECONDS_PER_SECOND = 10**6
_SECONDS_PER_MINUTE = 60
_DAYS_PER_CYCLE = 146_097  # the Gregorian calendar repeats every 400 years
_SECONDS_PER_CYCLE = _DAYS_PER_CYCLE * SECONDS_PER_DAY
# In seconds since 1970. No zone changed its offset before 1840, and from 2100 on all follow a yearly rule.
_TRANSITIONS_START = int(np.datetime64("1840", "s").astype(np.int64))
_PERIODIC_START = int(np.datetime64("2100", "s").astype(np.int64))
_NEVER = 2**62


def add_calendar_features(
    graph: GraphBuilder, encoder: DatetimeEncoder, microseconds: Tensor
) -> list[Tensor]:
    """Return one tensor for each of `encoder.parts`."""
    seconds = _add_floor_division(graph, microseconds, MICROSECONDS_PER_SECOND)
    if encoder.time_zone is not None:
        seconds = _convert_to_local_time(graph, seconds, encoder.time_zone)
    day_of_cycle = graph.add_node(
        "Mod", _add_floor_division(graph, seconds, SECONDS_PER_DAY), _DAYS_PER_CYCLE
    )
    minute_of_day = graph.add_node(
        "Div", graph.add_node("Mod", seconds, SECONDS_PER_DAY), _SECONDS_PER_MINUTE
    )
    features = []
    for part in encoder.calendar_components:
        if CALENDAR_COMPONENTS.index(part) >= CALENDAR_COMPONENTS.index("hour"):
            table = compute_calendar_components(np.arange(0, SECONDS_PER_DAY, _SECONDS_PER_MINUTE))[part]
            indices = minute_of_day
        else:
            table = compute_calendar_components(np.arange(_DAYS_PER_CYCLE) * SECONDS_PER_DAY)[part]
            indices = day_of_cycle
        features.append(graph.add_node("Gather", table.astype(np.uint8), indices))
    return features


def _add_floor_division(graph: GraphBuilder, integers: Tensor, divisor: int) -> Tensor:
    """ONNX's `Div` rounds toward zero, which is wrong for times before 1970."""
    remainder = graph.add_node("Mod", integers, divisor)
    return graph.add_node("Div", graph.add_node("Sub", integers, remainder), divisor)


def _convert_to_local_time(graph: GraphBuilder, utc_seconds: Tensor, zone: str) -> Tensor:
    """Return the wall-clock time in `zone`, as seconds since 1970."""
    fixed_offset = get_time_zone(zone).utcoffset(None)
    if fixed_offset is not None:
        return graph.add_node("Add", utc_seconds, int(fixed_offset.total_seconds()))
    transition_times, offsets = _list_transitions(zone)
    # The table ends one calendar cycle after `_PERIODIC_START`; later times are mapped into that cycle.
    elapsed = graph.add_node("Sub", utc_seconds, _PERIODIC_START)
    wrapped = graph.add_node("Add", graph.add_node("Mod", elapsed, _SECONDS_PER_CYCLE), _PERIODIC_START)
    is_before_cycle = graph.add_node("Less", utc_seconds, _PERIODIC_START)
    lookup_times = graph.add_node("Where", is_before_cycle, utc_seconds, wrapped)
    transition_indices = _add_binary_search(graph, transition_times, lookup_times)
    return graph.add_node("Add", utc_seconds, graph.add_node("Gather", offsets, transition_indices))


def _add_binary_search(graph: GraphBuilder, sorted_times: np.ndarray, times: Tensor) -> Tensor:
    """Return the index of the last of `sorted_times` that is not after each of `times`, or 0 if all are."""
    n_steps = len(sorted_times).bit_length()
    padded_times = np.pad(sorted_times, (0, 2**n_steps - len(sorted_times)), constant_values=_NEVER)
    table = graph.add_node("Identity", padded_times)  # one constant for all steps
    indices = graph.add_node("Mul", times, 0)
    for step in reversed(range(n_steps)):
        candidates = graph.add_node("Add", indices, 2**step)
        is_too_late = graph.add_node("Less", times, graph.add_node("Gather", table, candidates))
        indices = graph.add_node("Where", is_too_late, indices, candidates)
    return indices


@cache
def _list_transitions(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the UTC times at which `zone` changes its offset, and the offset from each of them on."""
    times = [_TRANSITIONS_START]
    offsets = [get_utc_offset(_TRANSITIONS_START, zone, is_local=False)]

    def has_new_offset(second: int) -> bool:
        return get_utc_offset(second, zone, is_local=False) != offsets[-1]

    for day_start in range(_TRANSITIONS_START, _PERIODIC_START + _SECONDS_PER_CYCLE, SECONDS_PER_DAY):
        if has_new_offset(day_start + SECONDS_PER_DAY):
            times.append(
                day_start
                + bisect_left(range(day_start, day_start + SECONDS_PER_DAY), True, key=has_new_offset)
            )
            offsets.append(get_utc_offset(times[-1], zone, is_local=False))
    return np.array(times, np.int64), np.array(offsets, np.int64)
