from itertools import pairwise

import numpy as np
import pytest
from support.tables import make_smooth_table

from bagboost import BagBoostRegressor, GradientBoostingRegressor
from bagboost.training.boosting import bagboost
from bagboost.training.boosting.presets import (
    LOW_BIAS_PRESETS,
    LOW_VARIANCE_PRESETS,
    choose_bag_count,
    select_presets,
)

SIGNAL_STRENGTHS = [-5.0, 0.0, 1.0, *np.logspace(2, 4.2, 23), np.inf]


def count_low_bias(presets):
    return sum(preset in LOW_BIAS_PRESETS for preset in presets)


def test_bag_count_falls_with_fourth_root_of_row_count():
    row_counts = [1, 50_000, 1.5**4 * 50_000, 16 * 50_000, 10**10]
    assert list(map(choose_bag_count, row_counts)) == [12, 12, 8, 6, 6]


def test_bag_count_decreases_through_every_value():
    bag_counts = [choose_bag_count(int(n_rows)) for n_rows in np.logspace(0, 7, 200)]
    assert bag_counts == sorted(bag_counts, reverse=True)
    assert set(bag_counts) == set(range(6, 13))


@pytest.mark.parametrize(("signal_strength", "expected_fraction"), [(0, 1 / 4), (10**9, 2 / 3)])
def test_low_bias_fraction_is_bounded(signal_strength, expected_fraction):
    assert count_low_bias(select_presets(12, signal_strength)) == 12 * expected_fraction


@pytest.mark.parametrize("n_bags", [2, 3, 6, 12, 40])
def test_low_bias_count_grows_with_signal_strength(n_bags):
    selections = [select_presets(n_bags, signal_strength) for signal_strength in SIGNAL_STRENGTHS]
    assert {len(presets) for presets in selections} == {n_bags}
    counts = map(count_low_bias, selections)
    assert all(0 < count <= next_count < n_bags for count, next_count in pairwise(counts))


@pytest.mark.parametrize("signal_strength", [0, 1000, 10**9])
@pytest.mark.parametrize("family", [LOW_VARIANCE_PRESETS, LOW_BIAS_PRESETS])
def test_presets_of_each_family_are_cycled(signal_strength, family):
    presets = [preset for preset in select_presets(60, signal_strength) if preset in family]
    assert presets == (family * 60)[: len(presets)]


@pytest.mark.parametrize("signal_strength", [0, 1000, 10**9])
def test_every_prefix_has_the_same_low_bias_fraction(signal_strength):
    # Few groups or timestamps give fewer folds than bags, and then only a prefix is used.
    presets = select_presets(60, signal_strength)
    fraction = count_low_bias(presets) / 60
    assert all(abs(count_low_bias(presets[:length]) - length * fraction) < 1 for length in range(60))


@pytest.fixture
def measure_signal_strength(monkeypatch):
    strengths = []

    def record_strength(n_bags, signal_strength):
        strengths.append(signal_strength)
        return LOW_VARIANCE_PRESETS[:n_bags]

    def measure(n_rows, noise, target_scale=1):
        X, y = make_smooth_table(n_rows, noise=noise)
        BagBoostRegressor(n_bags=2, n_estimators=20, random_state=0).fit(X, y * target_scale)
        return strengths[-1]

    monkeypatch.setattr(bagboost, "select_presets", record_strength)
    return measure


def test_signal_strength_falls_with_noise(measure_signal_strength):
    assert 3 * measure_signal_strength(500, noise=3) < measure_signal_strength(500, noise=0.1)


def test_signal_strength_grows_with_row_count(measure_signal_strength):
    assert 5 * measure_signal_strength(500, noise=0.1) < measure_signal_strength(5000, noise=0.1)


def test_signal_strength_ignores_target_scale(measure_signal_strength):
    assert measure_signal_strength(5000, 0.1, target_scale=1024) == measure_signal_strength(5000, 0.1)


@pytest.mark.slow
def test_total_bin_limit_applies_only_to_auto_max_bins(monkeypatch):
    monkeypatch.setattr("bagboost.engine.binning.bin_mapper._DENSE_BIN_BUDGET", 200)
    X = np.random.default_rng(0).random((10_000, 4))

    def count_distinct_predictions(max_bins):
        model = GradientBoostingRegressor(n_estimators=60, max_bins=max_bins).fit(X, X[:, 0])
        return len(np.unique(model.predict(np.linspace(0, 1, 999)[:, None] * [1, 0, 0, 0])))

    assert count_distinct_predictions("auto") < 64 < count_distinct_predictions(100)
