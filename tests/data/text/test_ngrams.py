"""Hashed n-grams, against sets of strings."""

import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import vstack

from bagboost.data.text import ngrams
from bagboost.data.text.ngrams import hash_ngrams, normalize_document


def list_ngrams(document):
    tokens = re.findall(r"[a-z0-9à-ÿа-я]+|\S", document)
    padded_tokens = [f" {token} " for token in tokens]
    return {
        *(("word", token) for token in tokens),
        *(("pair", *pair) for pair in zip([None, *tokens], tokens, strict=False)),
        *(text[i : i + n] for text in padded_tokens for n in (3, 4) for i in range(len(text) - n + 1)),
    }


def hash_documents(documents):
    return vstack(list(hash_ngrams(documents)), format="csr")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab1 é,я好😀", max_size=12), min_size=1, max_size=4))
def test_documents_share_as_many_buckets_as_ngrams(documents):
    matrix = hash_documents(documents)
    expected = [[len(list_ngrams(left) & list_ngrams(right)) for left in documents] for right in documents]
    assert (matrix @ matrix.T).toarray().tolist() == expected


def test_batches_do_not_change_the_buckets(monkeypatch):
    documents = ["", "a fine dress", "", "too small", "lone \ud800 surrogate", ""]
    expected = hash_documents(documents)
    monkeypatch.setattr(ngrams, "_BATCH_LENGTH", 4)
    actual = hash_documents(documents)
    np.testing.assert_array_equal(actual.indices, expected.indices)
    np.testing.assert_array_equal(actual.indptr, expected.indptr)


def test_buckets_are_those_of_saved_models():
    assert hash_documents(["ab"]).indices.tolist() == [504246, 303880, 829079, 567683, 408481]


def test_normalization_ignores_case_width_and_composition():
    assert normalize_document(" Cafe\u0301 \uff33tra\u00dfe\n") == "caf\u00e9 strasse"
