"""Every result prints, converts and plots, without interpreting the user's text as markup."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support.diagnostics_data import LABELS, TRAIN, X, make_classifier

from bagboost import diagnostics

MARKUP = "<b>$\\nope{$\x1b[31m"  # HTML, invalid Matplotlib math and a terminal escape sequence
TABLE = pd.DataFrame(X[TRAIN]).add_prefix("x").assign(**{MARKUP: np.where(X[TRAIN, 0] > 0, MARKUP, "plain")})
OPTIONS_BY_FUNCTION = {
    "bias_variance": {"n_trials": 2, "loss": "log_loss"},
    "calibration": {},
    "combining_gain": {},
    "diagnose": {"quick": True},
    "diversity": {},
    "fairness": {"protected": MARKUP},
    "learning_curve": {},
    "permutation_importance": {},
    "scores": {},
    "size_curve": {},
}


@pytest.fixture(scope="module")
def model():
    return make_classifier().fit(TABLE, LABELS[TRAIN])


@pytest.fixture(scope="module", params=[*OPTIONS_BY_FUNCTION, "partial_dependence"])
def result(request, model):
    if request.param == "partial_dependence":
        return diagnostics.partial_dependence(model, TABLE, MARKUP)
    function = getattr(diagnostics, request.param)
    return function(model, TABLE, LABELS[TRAIN], **OPTIONS_BY_FUNCTION[request.param])


def test_text_has_all_rows_and_no_control_characters(result):
    assert "\x1b" not in str(result)
    assert len(str(result).splitlines()) > len(result.to_frame()) > 1


def test_html_is_an_escaped_table(result):
    assert "<table>" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


def test_plot_renders(result):
    axes = result.plot(Figure((3, 2)).subplots())
    axes.figure.draw_without_rendering()
    assert axes.has_data()
