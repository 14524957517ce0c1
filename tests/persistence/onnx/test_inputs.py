"""Values and names that an ONNX input could confuse are exported correctly, or reported."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import bagboost

INT64 = np.iinfo(np.int64)


def fit_tree(X, y):
    return bagboost.DecisionTreeRegressor().fit(X, y)


def run_onnx(exported, inputs):
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, inputs)[0].tolist()


def test_empty_string_category_is_reported_and_stays_distinct_from_missing():
    model = fit_tree(pd.DataFrame({"note": ["", "a", None] * 20}), [0.0, 5.0, 10.0] * 20)
    with pytest.warns(UserWarning, match="'note' had the category \"\""):
        exported = bagboost.to_onnx(model)
    assert run_onnx(exported, {"note": np.array(["", "a", "unseen"], object)}) == pytest.approx([0, 5, 10])


def test_empty_string_category_is_reported_once_for_a_vote():
    estimators = [(name, bagboost.DecisionTreeRegressor()) for name in ("first", "second")]
    X = pd.DataFrame({"note": ["", "a", None] * 20})
    model = bagboost.VotingRegressor(estimators, cv=None).fit(X, [0.0, 5.0, 10.0] * 20)
    with pytest.warns(UserWarning, match="'note'") as records:
        bagboost.to_onnx(model)
    assert [record.filename for record in records] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("whitespace", [" ", "\t", "\u00a0"])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_empty_string_is_missing_beside_a_whitespace_category(whitespace, is_ordered):
    column = pd.Categorical([whitespace, "a", None] * 20, ordered=is_ordered)
    exported = bagboost.to_onnx(fit_tree(pd.DataFrame({"note": column}), [0.0, 5.0, 10.0] * 20))
    actual = run_onnx(exported, {"note": np.array([whitespace, "a", ""], object)})
    assert actual == pytest.approx([0, 5, 10])


def test_categories_with_equal_text_are_rejected():
    X = pd.DataFrame({"code": pd.Categorical([1, "1", "a"] * 20)})
    with pytest.raises(ValueError, match="column 'code', 1 and '1'"):
        bagboost.to_onnx(fit_tree(X, [0.0, 5.0, 10.0] * 20))


def test_zero_category_matches_negative_zero():
    X = pd.DataFrame({"code": pd.Categorical([0, 3, None] * 20)})
    exported = bagboost.to_onnx(fit_tree(X, [0.0, 5.0, 10.0] * 20))
    assert run_onnx(exported, {"code": np.array([-0.0, 3, np.nan])}) == pytest.approx([0, 5, 10])


@pytest.mark.parametrize("origin", [2**62, -(2**62)])
def test_integers_far_from_the_origin_do_not_overflow(origin):
    values = np.array([INT64.min + 1, origin - 1, origin, origin + 1, INT64.max])
    model = fit_tree(pd.DataFrame({"hash": np.tile(values, 10)}), np.tile(np.arange(5.0), 10))
    assert run_onnx(bagboost.to_onnx(model), {"hash": values}) == pytest.approx([0, 1, 2, 3, 4])


@pytest.mark.parametrize(("names", "message"), [([1, "1"], "columns 1 and '1'"), (["", "b"], "empty name")])
def test_column_names_that_are_not_distinct_input_names_are_rejected(names, message):
    X = pd.DataFrame([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], columns=names)
    with pytest.raises(ValueError, match=message):
        bagboost.to_onnx(fit_tree(X, [0.0, 1.0, 5.0, 6.0]))


@pytest.mark.parametrize("excess_bytes", [1, 2000])
def test_model_over_the_size_limit_is_rejected_before_writing(excess_bytes, monkeypatch, tmp_path):
    model = fit_tree(np.arange(100.0)[:, None], np.arange(100.0))
    byte_count = len(bagboost.to_onnx(model).SerializeToString())
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", byte_count - excess_bytes)
    with pytest.raises(ValueError, match="limit of 2 GB"):
        bagboost.to_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
