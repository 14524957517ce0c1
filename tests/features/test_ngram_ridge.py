"""The conjugate-gradient solution against scikit-learn's ridge regression."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from support.documents import make_reviews

from bagboost.data.text.ngram_model import NgramModel
from bagboost.data.text.ngrams import hash_ngrams
from bagboost.engine.parallel.collective import LocalCollective
from bagboost.features.ngram_ridge import N_FOLDS, RidgeRows, fit_ngram_ridge


def test_fold_scores_match_weighted_ridge_on_the_other_folds():
    X, y = make_reviews(300)
    documents = X.review.tolist()
    target = y - y.mean()
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 300)
    folds = np.arange(300) % N_FOLDS
    result = fit_ngram_ridge(LocalCollective(300), RidgeRows(documents, target[None], weights, folds))
    tfidf = normalize(next(hash_ngrams(documents))[:, result.buckets].toarray() * result.idf)
    for fold in range(N_FOLDS):
        is_train = folds != fold
        ridge = Ridge(fit_intercept=False).fit(tfidf[is_train], target[is_train], weights[is_train])
        model = NgramModel.from_arrays(result.buckets, result.idf, result.weights[fold].T)
        np.testing.assert_allclose(model.compute_scores(documents)[:, 0], ridge.predict(tfidf), atol=0.03)
