import shutil

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from support.tables import make_mixed_table, make_smooth_table

import bagboost

FAST_PARAMS = {"n_bags": 3, "n_estimators": 12, "learning_rate": 0.4, "max_depth": 3, "random_state": 0}
SCRIPT_MARKUP = "</title><script>document.title='run'</script>{{7*7}}$\\x$"
IMAGE_MARKUP = '"><img src=x onerror=alert(1)>収入'
SECTION_IDS = ["verdict", "scores", "curves", "members", "importance", "calibration", "fairness", "columns"]


@pytest.fixture(scope="module", params=["binary", "multiclass", "regression"])
def saved_report(request, tmp_path_factory):
    X, y, _ = make_mixed_table(400)
    X = X.rename(columns={"amount": SCRIPT_MARKUP, "incomplete": "x" * 150}).replace(
        {"colour": {"blue": IMAGE_MARKUP}}
    )
    if request.param == "regression":
        model = bagboost.BagBoostRegressor(**FAST_PARAMS).fit(X, y)
    else:
        y = np.array([IMAGE_MARKUP, "b", "c"])[np.digitize(y, [0] if request.param == "binary" else [-1, 1])]
        model = (
            bagboost.BagBoostClassifier(**FAST_PARAMS).fit(X, y).decide(IMAGE_MARKUP, cost={"fn": 2, "fp": 1})
        )
    path = tmp_path_factory.mktemp("page") / "report.html"
    return path, bagboost.report(model, X, y, path, protected="colour")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.mark.slow
def test_saved_file_equals_html_with_user_text_escaped(saved_report):
    path, report = saved_report
    assert path.read_text("utf-8") == report.html
    assert "&lt;script&gt;" in report.html
    assert "<script" not in report.html
    assert "<img src=x" not in report.html


@pytest.mark.parametrize("width", [1200, 360])
def test_page_renders_offline_without_scripts_or_horizontal_overflow(browser, saved_report, width):
    path, report = saved_report
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    events = []
    for event_name in ("request", "console", "pageerror", "dialog"):
        page.on(event_name, events.append)
    page.goto(path.as_uri())
    assert [getattr(event, "url", event) for event in events] == [path.as_uri()]
    assert (
        page.eval_on_selector_all("section", "elements => elements.map(element => element.id)") == SECTION_IDS
    )
    assert page.inner_text("h2").startswith(f"Verdict: {report.diagnosis.verdict}")
    assert SCRIPT_MARKUP in page.inner_text("#importance") and SCRIPT_MARKUP in page.inner_text("#columns")
    assert IMAGE_MARKUP in page.inner_text("#fairness") and page.title() == "Model report"
    image_widths = page.eval_on_selector_all(
        "img", "elements => elements.map(element => element.naturalWidth)"
    )
    assert len(image_widths) >= 4
    assert all(image_widths)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [LogisticRegression(), SVC(), bagboost.GradientBoostingClassifier(n_estimators=5)]
)
@pytest.mark.parametrize("unseen_rows", [False, True])
def test_report_has_only_applicable_sections(model, unseen_rows):
    X, y = make_smooth_table(400, 3)
    rows = slice(200, None) if unseen_rows else slice(200)
    html = bagboost.report(
        model.fit(X[:200], y[:200] > 0), X[rows], y[rows] > 0, unseen_rows=unseen_rows
    ).html
    assert 'id="importance"' in html
    assert 'id="members"' not in html
    assert ('id="calibration"' in html) == hasattr(model, "predict_proba")
    assert ("new to it" in html) == unseen_rows == ("More rows" not in html)


@pytest.mark.slow
def test_report_of_unfitted_classifier_shows_class_labels():
    X = pl.DataFrame({"job": ["clerk", "none"] * 60})
    y = np.where((X["job"].to_numpy() == "none") & (np.arange(120) > 20), "bad", "good")
    html = bagboost.report(bagboost.DecisionTreeClassifier(), X, y, positive="bad").html
    assert html.count("chance of &#39;bad&#39;") >= 2 and "chance of 0" not in html
