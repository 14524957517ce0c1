"""Other libraries' objects are stored with skops, and load only if their types are safe or trusted."""

import re
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import bagboost

X = np.random.default_rng(0).normal(size=(120, 3))
y = (X[:, 0] > 0).astype(int)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bagboost"


def make_external_classifier(library_name):
    library = pytest.importorskip(library_name)
    match library_name:
        case "catboost":
            return library.CatBoostClassifier(
                iterations=3, verbose=0, thread_count=1, allow_writing_files=False
            )
        case "lightgbm":
            return library.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
        case "xgboost":
            return library.XGBClassifier(n_estimators=3, n_jobs=1)
    return RandomForestClassifier(3)


@pytest.mark.slow
def test_safe_types_load_without_trust(path):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    bagboost.save(model, path, metadata={"cv": StratifiedKFold(3)})
    np.testing.assert_array_equal(bagboost.load(path).predict_proba(X), model.predict_proba(X))


def test_builtin_model_inside_a_pipeline_loads_without_trust(path):
    model = make_pipeline(StandardScaler(), bagboost.GradientBoostingClassifier(n_estimators=5)).fit(X, y)
    bagboost.save(model, path)
    np.testing.assert_array_equal(bagboost.load(path).predict_proba(X), model.predict_proba(X))


def test_archive_names_no_bagboost_module(path):
    model = make_pipeline(StandardScaler(), bagboost.DecisionTreeClassifier()).fit(X, y)
    bagboost.save(model, path)
    assert b"bagboost." not in path.read_bytes()


@pytest.mark.parametrize("library_name", ["catboost", "lightgbm", "sklearn", "xgboost"])
def test_external_model_loads_with_the_types_that_the_error_lists(path, library_name):
    model = make_external_classifier(library_name).fit(X, y)
    bagboost.save(model, path)
    with pytest.raises(ValueError, match="not known to be safe") as error_info:
        bagboost.load(path)
    loaded = bagboost.load(path, trusted=re.findall(r"--trust (\S+)", str(error_info.value)))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_untrusted_function_is_rejected(path):
    bagboost.save(make_pipeline(FunctionTransformer(abs), LogisticRegression()).fit(X, y), path)
    with pytest.raises(ValueError, match=r"--trust builtins\.abs"):
        bagboost.load(path)


def test_missing_skops_error_names_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[skops\]"'):
        bagboost.save(LogisticRegression().fit(X, y), path)
    assert not list(path.parent.iterdir())
