"""The call log replays exactly what the stored values depend on, and releases unreferenced values."""

from operator import add, neg

from bagboost.dask.call_log import CallLog

NO_EMPTY_PARTITIONS = frozenset()


def queue_map(log, operation, *arguments):
    return log.queue_map(operation, arguments, NO_EMPTY_PARTITIONS)


def complete_round_trip(log, *arguments):
    log.queue_query(neg, arguments, NO_EMPTY_PARTITIONS, is_update=False)
    calls = log.flush_queue()
    log.commit()
    return calls


def test_unreferenced_value_is_released_by_its_last_user():
    log = CallLog()
    intermediate = queue_map(log, neg, 1)
    result = queue_map(log, add, intermediate, 1)
    intermediate_id = intermediate.value_id
    del intermediate
    assert [call.released_ids for call in complete_round_trip(log, result)] == [(), (intermediate_id,), ()]


def test_replay_has_only_the_dependencies_of_stored_values():
    log = CallLog()
    dependency = queue_map(log, neg, 1)
    unused = queue_map(log, neg, 2)
    result = queue_map(log, neg, dependency)
    expected_ids = [dependency.value_id, result.value_id]
    del dependency, unused
    complete_round_trip(log, result)
    assert [call.result_id for call in log.get_replay_calls()] == expected_ids


def test_replay_includes_an_update_only_after_its_commit():
    log = CallLog()
    handle = queue_map(log, neg, 1)
    complete_round_trip(log, handle)
    log.queue_query(neg, (handle,), NO_EMPTY_PARTITIONS, is_update=True)
    log.flush_queue()
    assert len(log.get_replay_calls()) == 1
    log.commit()
    assert len(log.get_replay_calls()) == 2
