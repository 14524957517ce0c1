import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bagboost.training.splitters import assign_folds, make_folds, make_validation_split

CODES = st.lists(st.integers(0, 12), min_size=1, max_size=80).map(np.array)


@given(CODES, st.integers(2, 9), st.integers(0, 2**40))
def test_folds_are_balanced_within_each_class(y, n_folds, seed):
    fold_indices = assign_folds(len(y), n_folds, seed, y)
    for subset in (fold_indices, *(fold_indices[y == code] for code in np.unique(y))):
        assert np.ptp(np.bincount(subset, minlength=n_folds)) <= 1


@given(CODES, st.integers(2, 9), st.booleans(), st.booleans(), st.integers(0, 99))
def test_folds_do_not_leak(codes, n_folds, has_groups, has_time, seed):
    groups = codes if has_groups else None
    time = np.random.default_rng(seed).integers(9, size=len(codes)) if has_time else None
    folds = make_folds(len(codes), n_folds, seed, None, groups, time)
    assert np.max(sum(fold.validation.astype(int) for fold in folds)) <= 1
    if folds and not has_time:
        assert sum(fold.validation for fold in folds).all()
    validation_split = make_validation_split(len(codes), 0.2, seed, None, groups, time)
    for train, validation in filter(None, [*folds, validation_split]):
        assert train.any()
        assert validation.any()
        assert not (train & validation).any()
        if has_groups:
            assert not set(groups[train]) & set(groups[validation])
        if has_time:
            assert time[train].max() < time[validation].min()


def test_panel_data_yields_all_folds():
    groups, time = np.divmod(np.arange(800), 20)
    assert len(make_folds(800, 5, 0, None, groups, time)) == 5


def test_validation_split_keeps_a_training_row_per_class():
    y = np.array([0] * 90 + [1] * 10 + [2])
    split = make_validation_split(101, 0.6, 0, y)
    assert np.bincount(y[split.validation], minlength=3).tolist() == [54, 6, 0]
