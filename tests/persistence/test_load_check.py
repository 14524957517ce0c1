"""A file that was altered and given a new checksum is rejected by `load`, or gives a model that predicts."""

import json
import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.estimators import ESTIMATOR_NAMES, make_estimator, make_table_for, predict_outputs

import bagboost
from bagboost.exceptions import ModelFileError
from bagboost.persistence.container import read_container, write_container

REPLACEMENTS = [None, True, -1, 0, 1, 2, 255, 2**40, 0.5, {"float": "nan"}, "", "hard", [], [0], {"dict": []}]
MAX_LIST_ITEMS = 3


def iterate_locations(value):
    """Yield (container, key) for every value in a JSON document, and the first items of each list."""
    if not isinstance(value, list | dict):
        return
    keys = value if isinstance(value, dict) else range(min(len(value), MAX_LIST_ITEMS))
    for key in keys:
        yield value, key
        yield from iterate_locations(value[key])


def alter_entry(entries, payload, rng):
    """Change one byte or one JSON value of a random entry, in place."""
    entry_index = rng.integers(len(entries))
    entry = entries[entry_index]
    if entry.get("n_bytes") and rng.random() < 0.8:
        entry_offset = sum(earlier.get("n_bytes", 0) for earlier in entries[:entry_index])
        offset = entry_offset + rng.integers(entry["n_bytes"])
        payload[offset] = rng.choice([0, 1, 2, 127, 255, (payload[offset] + 1) % 256])
        return
    locations = list(iterate_locations(entry))
    container, key = locations[rng.integers(len(locations))]
    if key == "ref":
        container[key] = int(rng.integers(entry_index))
    elif rng.random() < 0.2:
        del container[key]
    else:
        container[key] = REPLACEMENTS[rng.integers(len(REPLACEMENTS))]


@cache
def save_fitted_model(name, directory):
    """Return the document as text, the payload and the training table."""
    X, y = make_table_for(name, 300)
    bagboost.save(make_estimator(name, n_estimators=3).fit(X, y), directory / name)
    bagboost.load(directory / name)  # otherwise every altered file would be rejected trivially
    _, document, payload = read_container(directory / name)
    return json.dumps(document), bytes(payload), X


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_altered_file_is_rejected_or_predicts(name, tmp_path_factory, seed):
    directory = tmp_path_factory.getbasetemp()
    document_text, original_payload, X = save_fitted_model(name, directory)
    document = json.loads(document_text)
    payload = bytearray(original_payload)
    alter_entry(document["objects"], payload, np.random.default_rng(seed))
    write_container(directory / "altered", document, [payload])
    try:
        model = bagboost.load(directory / "altered")
    except ModelFileError:
        return
    try:
        assert len(predict_outputs(model, X)) == len(model.predict(X)) == len(X)
        model.predict_one(X.iloc[0].to_dict())
    except ValueError as error:
        # A file with other column names or types is a valid model of another table.
        assert re.search("was fitted with|In fit, column|time zone", str(error))
