"""Hashed word and character n-grams of documents in any script.

Model files store the hash buckets, so a change to the normalization, tokens or hashes needs a new format.
"""

import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from bagboost.engine.jit.decorators import I32, I64, U8, U32, inline, int64, kernel
from bagboost.engine.numeric.random import mix_seed

N_BUCKETS = 1 << 20  # word n-grams have the even buckets, and character n-grams the odd ones
MAX_DOCUMENT_LENGTH = 50_000  # characters; the remainder is ignored

_BATCH_LENGTH = 1 << 21  # characters
_MIN_CHARACTER_NGRAM = 3
_MAX_CHARACTER_NGRAM = 4
# A token of one character has a unigram, a bigram and a character trigram.
_MAX_NGRAMS_PER_CHARACTER = 4
_SPACE = 0x20


def normalize_document(text: str) -> str:
    """Remove the differences of case, of padding and between equivalent Unicode sequences."""
    return unicodedata.normalize("NFKC", text.strip()[:MAX_DOCUMENT_LENGTH]).casefold()


def compute_checksums(texts: Sequence[str]) -> np.ndarray:
    """Return the CRC-32 of each text as int64."""
    encoded = (text.encode("utf-8", "surrogatepass") for text in texts)
    return np.fromiter(map(zlib.crc32, encoded), np.int64, len(texts))


def hash_ngrams(documents: Sequence[str]) -> Iterator[csr_array]:
    """Yield binary matrices [document, bucket] for consecutive batches of normalized documents."""
    offsets = np.cumsum([0, *map(len, documents)], dtype=np.int64)
    boundaries = 1 + np.flatnonzero(np.diff(offsets[:-1] // _BATCH_LENGTH))
    is_seen = np.zeros(N_BUCKETS // 8, np.uint8)
    for start, stop in pairwise([0, *boundaries.tolist(), len(documents)]):
        encoded = bytearray("".join(documents[start:stop]).encode("utf-32-le", "surrogatepass"))
        characters = np.frombuffer(encoded, "<u4")
        buckets = np.empty(_MAX_NGRAMS_PER_CHARACTER * len(characters), np.int32)
        row_offsets = np.zeros(stop - start + 1, np.int32)
        _hash_documents(characters, offsets[start : stop + 1] - offsets[start], is_seen, buckets, row_offsets)
        buckets = buckets[: row_offsets[-1]]
        yield csr_array((np.ones(len(buckets)), buckets, row_offsets), (stop - start, N_BUCKETS))


def index_buckets(buckets: np.ndarray) -> np.ndarray:
    """Return the index in `buckets` of every bucket, or -1."""
    column_by_bucket = np.full(N_BUCKETS, -1, np.int32)
    column_by_bucket[buckets] = np.arange(len(buckets))
    return column_by_bucket


def select_buckets(ngrams: csr_array, column_by_bucket: np.ndarray, n_columns: int) -> csr_array:
    """Renumber the buckets of `ngrams`, omitting those whose column is -1. Each row keeps its order."""
    columns = column_by_bucket[ngrams.indices]
    entries = np.flatnonzero(columns >= 0)
    row_offsets = np.searchsorted(entries, ngrams.indptr).astype(np.int32)
    return csr_array((np.ones(len(entries)), columns[entries], row_offsets), (ngrams.shape[0], n_columns))


@kernel
def _hash_documents(characters: U32, offsets: I64, is_seen: U8, buckets: I32, row_offsets: I32) -> None:
    """Write the distinct buckets of each document in CSR layout. The bit set `is_seen` is left zeroed."""
    n_entries = 0
    for document in range(len(offsets) - 1):
        start = offsets[document]
        end = offsets[document + 1]
        previous_hash = 0
        while start < end:
            if characters[start] <= _SPACE:
                start += 1
                continue
            stop = start + 1
            if _is_word_character(characters[start]):
                while stop < end and _is_word_character(characters[stop]):
                    stop += 1
            token_hash = 0
            for index in range(start, stop):
                token_hash = mix_seed(token_hash, int64(characters[index]))
            n_entries = _add_bucket(2 * (token_hash % N_BUCKETS), is_seen, buckets, n_entries)
            bigram_hash = mix_seed(previous_hash, token_hash)
            n_entries = _add_bucket(2 * (bigram_hash % N_BUCKETS), is_seen, buckets, n_entries)
            previous_hash = token_hash
            # The character n-grams of the token, padded with a space on each side.
            for first in range(start - 1, stop + 2 - _MIN_CHARACTER_NGRAM):
                ngram_hash = 0
                for index in range(first, min(first + _MAX_CHARACTER_NGRAM, stop + 1)):
                    character = int64(characters[index]) if start <= index < stop else _SPACE
                    ngram_hash = mix_seed(ngram_hash, character)
                    if index - first + 1 >= _MIN_CHARACTER_NGRAM:
                        n_entries = _add_bucket(2 * (ngram_hash % N_BUCKETS) + 1, is_seen, buckets, n_entries)
            start = stop
        for entry in range(row_offsets[document], n_entries):
            is_seen[buckets[entry] >> 3] = 0
        row_offsets[document + 1] = n_entries


@inline
def _is_word_character(character: int) -> bool:
    """Any other character is a token by itself: punctuation, symbols, emoji, kana and ideographs."""
    if character < 0xC0:
        return 0x30 <= character <= 0x39 or 0x61 <= character <= 0x7A
    return character < 0x2000 or 0xA000 <= character < 0x1F000


@inline
def _add_bucket(key: int, is_seen: U8, buckets: I32, n_entries: int) -> int:
    """Append the bucket of `key` unless the document already has it; return the new number of entries."""
    bucket = key % N_BUCKETS
    bit = 1 << (bucket & 7)
    if is_seen[bucket >> 3] & bit:
        return n_entries
    is_seen[bucket >> 3] |= bit
    buckets[n_entries] = bucket
    return n_entries + 1
