"""Distinguish free text from categories, identifiers and codes."""

import re
from itertools import chain
from typing import NamedTuple

import numpy as np

from bagboost.data.containers.column_values import DictionaryColumn
from bagboost.data.containers.object_parsing import get_category_sort_key, to_category
from bagboost.data.schema.column_encoders import CategoricalEncoder
from bagboost.data.text.encoder import TextEncoder
from bagboost.data.text.ngrams import compute_checksums
from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op

_SAMPLE_SIZE = 256  # distinct cells whose words are counted
_MAX_COUNTED_LENGTH = 200  # characters of each

# Limits on the mean number of words in a distinct cell.
_MIN_LABEL_WORDS = 2
_MIN_PHRASE_WORDS = 2.5
_MIN_SENTENCE_WORDS = 8
# Limits on the number of distinct cells.
_MIN_LABELS = 100  # n-grams tell little about a label that few others resemble
_MIN_PHRASES = 20
_MIN_REPEATED_SENTENCES = 33  # fewer are the options of a questionnaire

_MAX_LABEL_LENGTH = 100  # a longer cell among labels is a document, and is not stored

# A word is delimited by white space, and has no digit or inner punctuation as codes, addresses and URLs do.
_WORD = re.compile(r"(?<!\S)\W?[^\s\d@/\\_.:=]{2,}\W*(?!\S)")
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and ideographs, which are written without spaces.
_UNSPACED_CHARACTER = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_CHARACTERS_PER_UNSPACED_WORD = 3


class _CellSummary(NamedTuple):
    checksums: np.ndarray  # of the distinct cells
    word_counts: dict[int, float]  # by checksum, for the smallest checksums
    n_present: int


def detect_text_encoder(
    collective: Collective, values: Partitioned[DictionaryColumn], is_identifier: bool, is_declared: bool
) -> TextEncoder | None:
    """Return the encoder of a text column, or None. `is_declared` means that `text_features` lists it."""
    if not is_declared and not any(collective.gather(_may_hold_words, values)):
        return None
    summaries = collective.gather(_summarize_cells, values)
    checksums = np.sort(np.concatenate([summary.checksums for summary in summaries]))
    n_distinct = int(np.count_nonzero(np.diff(checksums, prepend=-1)))
    if not n_distinct:
        return None
    word_counts = dict(chain.from_iterable(summary.word_counts.items() for summary in summaries))
    mean_words = float(np.mean([word_counts[checksum] for checksum in sorted(word_counts)[:_SAMPLE_SIZE]]))
    is_repeated = 2 * n_distinct <= sum(summary.n_present for summary in summaries)

    if is_repeated:
        has_documents = mean_words >= _MIN_SENTENCE_WORDS and n_distinct >= _MIN_REPEATED_SENTENCES
    else:
        min_words = _MIN_PHRASE_WORDS if n_distinct >= _MIN_PHRASES else _MIN_SENTENCE_WORDS
        has_documents = is_declared or mean_words >= min_words
    if has_documents:
        return TextEncoder()
    if is_declared or (mean_words >= _MIN_LABEL_WORDS and n_distinct >= _MIN_LABELS and not is_identifier):
        labels = set().union(*collective.gather(_list_short_labels, values))
        categories = tuple(sorted(labels, key=get_category_sort_key))
        return TextEncoder(CategoricalEncoder(categories) if categories else None)
    return None


def count_words(text: str) -> float:
    """Return the number of words, estimated from the length in a script without spaces."""
    spaced_text, n_unspaced = _UNSPACED_CHARACTER.subn(" ", text)
    return len(_WORD.findall(spaced_text)) + n_unspaced / _CHARACTERS_PER_UNSPACED_WORD


def _list_texts(values: DictionaryColumn) -> list[str]:
    if set(map(type, values.distinct_values)) == {str}:
        return values.distinct_values
    return [str(to_category(value)) for value in values.distinct_values]


@partition_op
def _may_hold_words(values: DictionaryColumn) -> bool:
    """A fast test that rejects most categories and identifiers: a cell has at most one word if it fails."""
    joined = "".join(_list_texts(values))
    return " " in joined or not joined.isascii() or "\n" in joined or "\t" in joined


@partition_op
def _summarize_cells(values: DictionaryColumn) -> _CellSummary:
    texts = _list_texts(values)
    checksums = compute_checksums(texts)
    indices = np.flatnonzero(np.fromiter(map(len, map(str.strip, texts)), np.intp, len(texts)))
    # The smallest checksums of the table are among the smallest of their partitions.
    sample = indices[np.argsort(checksums[indices])[:_SAMPLE_SIZE]].tolist()
    word_counts = {int(checksums[index]): count_words(texts[index][:_MAX_COUNTED_LENGTH]) for index in sample}
    return _CellSummary(checksums[indices], word_counts, int(values.count_occurrences()[indices].sum()))


@partition_op
def _list_short_labels(values: DictionaryColumn) -> list[str | int | float]:
    return [
        label for label in map(to_category, values.distinct_values) if len(str(label)) <= _MAX_LABEL_LENGTH
    ]
