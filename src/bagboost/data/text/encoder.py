"""`TextEncoder`: a column of free text as a few numeric features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bagboost.data.containers.column_values import ColumnValues, DictionaryColumn, NumericColumn
from bagboost.data.containers.object_parsing import to_category
from bagboost.data.schema.column_encoders import CategoricalEncoder, ColumnEncoder, UnseenCategories
from bagboost.data.text.ngram_model import NgramModel
from bagboost.data.text.ngrams import compute_checksums, normalize_document

_CHECKSUM_SCALE = 2.0**-33  # maps a CRC-32 to [0, 0.5)


class Documents(NamedTuple):
    """A column of normalized text. A missing cell is the empty document."""

    texts: list[str]
    codes: np.ndarray  # each row's index in `texts`

    @classmethod
    def from_column(cls, values: ColumnValues, label: str) -> "Documents":
        if isinstance(values, NumericColumn):
            values = values.to_dictionary()
        if not isinstance(values, DictionaryColumn):
            raise ValueError(f"Expected text in {label}, but it holds dates; convert it to text.")
        values = values.drop_unused_values()
        texts = [normalize_document(str(to_category(value))) for value in values.distinct_values]
        codes = np.where(values.get_missing_mask(), len(texts), values.codes.astype(np.intp))
        return cls([*texts, ""], codes)

    def get_lengths(self) -> np.ndarray:
        """Return the number of characters in each row."""
        return np.array(list(map(len, self.texts)), np.int64)[self.codes]


@dataclass(frozen=True)
class TextEncoder(ColumnEncoder):
    """The length of a cell, its category code if the cells are labels, and linear scores of its n-grams.

    The length has a checksum of the document as its fraction. Equal features then mean equal documents, as
    the row fingerprint and the tests for constant and duplicate columns assume. A missing or blank cell has
    a missing length, and the scores 0, which stand for the mean target.

    Attributes
    ----------
    category_encoder : CategoricalEncoder or None
        For repeated labels, such as job titles. None for documents, which are never stored.
    model : NgramModel or None
        None until `training.text_features` fits it to the targets.
    """

    category_encoder: CategoricalEncoder | None = None
    model: NgramModel | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.category_encoder, CategoricalEncoder | None):
            raise ValueError("category_encoder must be a CategoricalEncoder or None.")
        if not isinstance(self.model, NgramModel | None):
            raise ValueError("model must be an NgramModel or None.")

    @property
    def kind(self) -> str:
        return "text"

    @property
    def n_categories(self) -> int:
        return self.category_encoder.n_categories if self.category_encoder else 0

    @property
    def feature_category_counts(self) -> tuple[int, ...]:
        code_counts = self.category_encoder.feature_category_counts if self.category_encoder else ()
        return (0, *code_counts, *[0] * self.n_scores)

    @property
    def n_scores(self) -> int:
        return self.model.n_scores if self.model else 0

    def get_feature_names(self, column_name: str) -> list[str]:
        code_names = [column_name] if self.category_encoder else []
        score_names = [f"{column_name}.score_{index}" for index in range(self.n_scores)]
        return [f"{column_name}.length", *code_names, *score_names]

    def encode(self, values: ColumnValues, label: str, unseen: UnseenCategories) -> list[np.ndarray]:
        documents = Documents.from_column(values, label)
        lengths = documents.get_lengths()
        fractions = compute_checksums(documents.texts)[documents.codes] * _CHECKSUM_SCALE
        features = [np.where(lengths, lengths + fractions, np.nan)]
        if self.category_encoder:
            # The scores describe an unseen label, so it is not reported.
            features += self.category_encoder.encode(values, label, {})
        if self.model:
            features += [scores[documents.codes] for scores in self.model.compute_scores(documents.texts).T]
        return features
