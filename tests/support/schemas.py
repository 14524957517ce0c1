"""Tables, strategies and conversions for the tests of schemas and containers."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from bagboost.data.containers.sparse import to_csr_array
from bagboost.data.schema.schema import Schema
from bagboost.engine.matrix.feature_matrix import CsrArrays

DETERMINISTIC = settings(derandomize=True, deadline=None, max_examples=60)


TEXT_CELLS = st.sampled_from(
    [
        *("", " ", "1", "0", "-3", "007", "1.5", "1,600", "1.600", "1e999", "-inf", "nan", "NA", "-", "(12)"),
        *(
            "$ 5",
            "15%",
            "3 kg",
            "9" * 19,
            "9" * 40,
            "١٢",
            "true",
            "no",
            "Total",
            "Source: us",
            "# a",
            "é",
            "\0",
        ),
        *(
            "2024-02-30",
            "2024-01-31",
            "01/02/03",
            "0001-01-01",
            "0000-01-01",
            "9999-12-31T23:59:59-23:59",
            "Jan-24",
        ),
        *(
            "2024-01-31 10:00+02:00",
            "14:05",
            "13:05 pm",
            '"',
            '"a"',
            '"a\nb"',
            "a,b",
            "a;b",
            "^a$",
            "*",
            "row",
            "{}",
        ),
    ]
)


def to_dense(matrix):
    if isinstance(matrix.storage, CsrArrays):
        return to_csr_array(matrix).toarray()
    columns = [matrix.get_column(index) for index in range(matrix.n_features)]
    return np.array(columns, np.float64).reshape(-1, matrix.n_rows).T


def infer_features(X, **options):
    return to_dense(Schema.infer(X, **options)[1])


def make_mixed_columns(n_rows):
    """Return a dict with a column of each supported type, each with missing values."""
    rng = np.random.default_rng(0)
    start = datetime(2023, 1, 1, tzinfo=UTC)
    generators = {
        "float": lambda value: value / 7,
        "int": lambda value: value,
        "large": lambda value: 2**62 + value,
        "flag": lambda value: value % 2 == 0,
        "text": lambda value: ["b", "a", "é", ""][value % 4],
        "day": lambda value: date(1960, 1, 1) + timedelta(days=value * 40),
        "naive": lambda value: datetime(2020, 1, 1) + timedelta(hours=value * 7, microseconds=value),
        "aware": lambda value: (start + timedelta(minutes=value * 777)).astimezone(ZoneInfo("Europe/Paris")),
        "duration": lambda value: timedelta(seconds=value - 500, microseconds=value),
        "time": lambda value: time(value % 24, value % 60, 1, value),
        "money": lambda value: Decimal(value * 37) / 100,
    }
    return {
        name: [
            None if value % 9 == 0 else generate(value) for value in rng.integers(0, 1000, n_rows).tolist()
        ]
        for name, generate in generators.items()
    }
