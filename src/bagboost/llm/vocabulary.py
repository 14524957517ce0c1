"""Checking that models map token IDs to the same text."""

from collections.abc import Mapping, Sequence


def check_same_vocabulary(vocabularies: Sequence[Mapping[str, int]], names: Sequence[str]) -> None:
    """Compare the complete mappings, because vocabularies of equal size can still differ."""
    first = vocabularies[0]
    for other, name in zip(vocabularies[1:], names[1:], strict=True):
        if other != first:
            differing_tokens = {token for token, _ in first.items() ^ other.items()}
            example = min(differing_tokens, key=lambda token: first.get(token, other.get(token, 0)))
            raise ValueError(
                f"The vocabularies differ in {len(differing_tokens):,} tokens: {example!r} is "
                f"{first.get(example, 'missing')} in {names[0]} and {other.get(example, 'missing')} in "
                f"{name}. Use models that share a tokenizer, or vote on their answers with self_consistency."
            )
