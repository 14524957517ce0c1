"""Lazy predictions equal the model's own."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from support.dask_frames import partition_frame
from support.tables import make_mixed_table, make_smooth_table

import bagboost as bb
from bagboost.dask import predict, predict_proba

X, _, LABELS = make_mixed_table(1500)


@pytest.fixture(scope="module")
def model():
    return bb.GradientBoostingClassifier(n_estimators=4, random_state=0).fit(X, LABELS)


def test_frame_predictions_keep_the_index(client, model):
    frame = X.set_axis(X.index * 2)
    actual = predict_proba(model, partition_frame(frame, [700, 700])).compute(scheduler=client)
    expected = pd.DataFrame(model.predict_proba(X), frame.index, ["probability_high", "probability_low"])
    pd.testing.assert_frame_equal(actual, expected, check_column_type=False)


def test_missing_column_raises_only_on_compute(model):
    predictions = predict(model, partition_frame(X.drop(columns="amount"), [700]))
    with pytest.raises(ValueError, match="amount"):
        predictions.compute()


def test_parquet_directory_is_read_as_a_frame(model, tmp_path):
    partition_frame(X.assign(y=LABELS), range(125, 1500, 125)).to_parquet(tmp_path, write_index=False)
    np.testing.assert_array_equal(predict(model, tmp_path).compute(), model.predict(X))


def test_array_chunked_by_columns_gives_the_local_probabilities():
    array, y = make_smooth_table(1500)
    model = bb.GradientBoostingClassifier(n_estimators=4, random_state=0).fit(array, y > 0)
    actual = predict_proba(model, da.from_array(array, (400, 2)))
    np.testing.assert_array_equal(actual, model.predict_proba(array))
