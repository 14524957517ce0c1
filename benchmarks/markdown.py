"""Printing results as Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain


def format_table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row)
        yield f"| {' | '.join(cells)} |"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is computed."""
    for line in format_table_lines(header, rows):
        print(line, flush=True)
    print()
