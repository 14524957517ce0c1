"""Which columns are free text."""

import uuid

import numpy as np
import pytest
from support.documents import make_reviews, make_vocabulary

from bagboost.data.schema.schema import Schema

N_ROWS = 600
WORDS = make_vocabulary(N_ROWS).tolist()
REVIEWS = make_reviews(N_ROWS)[0].review.tolist()
IDEOGRAPHS = 0x4E00 + np.random.default_rng(0).integers(500, size=(N_ROWS, 15))
TITLES = [f"{WORDS[row % 10]} {WORDS[row // 10 % 15 + 10]}" for row in range(N_ROWS)]


def infer_column(cells, **parameters):
    return Schema.infer({"cells": cells, "x": np.arange(len(cells))}, **parameters)[0].columns[0]


@pytest.mark.parametrize(
    "cells",
    [
        REVIEWS,
        REVIEWS[:50] * 12,
        REVIEWS[:5] + [None, ""] * 100,
        ["".join(map(chr, row)) for row in IDEOGRAPHS],
        [" ".join(review.split()[:3]) for review in REVIEWS],
    ],
    ids=["reviews", "repeated", "mostly missing", "no spaces", "phrases"],
)
def test_documents_have_no_categories(cells):
    assert infer_column(cells) == ("cells", "text", 0, None)


@pytest.mark.parametrize(
    "cells",
    [
        [str(uuid.UUID(int=row * 7919**9)) for row in range(N_ROWS)],
        [f"{word}@example.com" for word in WORDS],
        [f"https://example.com/{word}/page" for word in WORDS],
        [f"order {row} AB-{row}" for row in range(N_ROWS)],
        [f"{word} {word[::-1]}" for word in WORDS],
    ],
    ids=["uuid", "email", "url", "code", "name"],
)
def test_identifiers_are_still_dropped(cells):
    assert infer_column(cells).set_aside.startswith("identifier")


@pytest.mark.parametrize("cells", [WORDS[:150] * 4, TITLES[:40] * 15, REVIEWS[:5] * 20])
def test_single_words_and_few_labels_are_categories(cells):
    assert infer_column(cells).kind == "category"


def test_repeated_labels_keep_their_categories_except_documents():
    assert infer_column([*TITLES, REVIEWS[0] * 2]) == ("cells", "text", 150, None)


def test_parameters_override_the_detection():
    assert infer_column(WORDS, text_features=["cells"]) == ("cells", "text", 0, None)
    assert infer_column(TITLES, categorical_features=["cells"]).kind == "category"
    assert infer_column([None] * 30, text_features=["cells"]).set_aside == "empty"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"text_features": "cells"}, "text_features must be 'auto' or a list"),
        ({"text_features": ["absent"]}, "text_features"),
        ({"text_features": [0], "categorical_features": [0]}, "Both .* list column 'cells'"),
    ],
)
def test_invalid_text_features_are_rejected(parameters, message):
    with pytest.raises(ValueError, match=message):
        infer_column(WORDS, **parameters)
