"""A party's persistent record of the parties that its rows were summed with.

The sums of two fits that differ by one party differ by that party's own sums. A party therefore takes part
with one set of datasets, its *cohort*. Datasets are known to each other by random IDs, which reveal nothing
about the rows. The record is a file because a rerun after a dropout usually restarts the parties' processes.
"""

import hashlib
import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.exceptions import FederationError
from bagboost.typing import FilePath

DATASET_ID_BYTES = 16
_LOCK_TIMEOUT_SECONDS = 60
_SCHEMA = """
CREATE TABLE IF NOT EXISTS datasets (fingerprint BLOB PRIMARY KEY, id BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS cohorts (dataset_id BLOB, digest BLOB, PRIMARY KEY (dataset_id, digest));
"""


class CohortHistory:
    """The cohorts of one dataset, in an SQLite file that any number of parties and processes may share."""

    def __init__(self, path: FilePath | None, matrix: FeatureMatrix, allow_other_parties: bool) -> None:
        self._path = Path(get_default_history_path() if path is None else path).absolute()
        self._allow_other_parties = allow_other_parties
        fingerprint = _compute_fingerprint(matrix)
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(mode=0o600)  # a fingerprint can confirm a guess of the rows
            with self._open_transaction() as database:
                new_id = secrets.token_bytes(DATASET_ID_BYTES)
                database.execute("INSERT OR IGNORE INTO datasets VALUES (?, ?)", (fingerprint, new_id))
                cursor = database.execute("SELECT id FROM datasets WHERE fingerprint = ?", (fingerprint,))
                self.dataset_id: bytes = cursor.fetchone()[0]
        except (OSError, sqlite3.Error) as error:
            raise OSError(
                f"The party cannot record its fits in {self._path} ({error}). Set history_path to a writable "
                "file that persists across restarts."
            ) from error

    def check_cohort(self, dataset_ids: Sequence[bytes], *, record: bool) -> None:
        """Raise `FederationError` if only other cohorts are recorded. If `record`, add this one."""
        digest = hashlib.sha256(b"".join(sorted(dataset_ids))).digest()
        with self._open_transaction() as database:
            cursor = database.execute("SELECT digest FROM cohorts WHERE dataset_id = ?", (self.dataset_id,))
            recorded_digests = {row[0] for row in cursor}
            if recorded_digests and digest not in recorded_digests and not self._allow_other_parties:
                raise FederationError(
                    "the party's rows were already in a fit with other parties, or with other rows of these "
                    "parties. The difference between the two fits' sums would reveal the data that was added "
                    "or removed. Use the earlier parties and rows; or, if the owner of that data consents, "
                    "create each party with allow_other_parties=True"
                )
            if record:
                database.execute("INSERT OR IGNORE INTO cohorts VALUES (?, ?)", (self.dataset_id, digest))

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, _LOCK_TIMEOUT_SECONDS)) as database, database:
            # The write lock makes a check and its insert atomic among concurrent fits.
            database.executescript("BEGIN IMMEDIATE;" + _SCHEMA)
            yield database


def get_default_history_path() -> Path:
    state_directory = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state_directory, "bagboost", "federated.sqlite")


def _compute_fingerprint(matrix: FeatureMatrix) -> bytes:
    """Hash each feature's sorted values, ignoring row order, column order, dtypes and unused categories."""
    digests = []
    for feature, n_categories in enumerate(matrix.n_categories):
        values = np.asarray(matrix.get_column(feature), np.float64)
        distinct, counts = np.unique(values + 0.0, return_counts=True)  # adding 0.0 turns -0.0 into 0.0
        digest = hashlib.sha256(counts.astype("<i8").tobytes())
        if not n_categories:  # category codes depend on the agreed list
            digest.update(distinct[~np.isnan(distinct)].astype("<f8").tobytes())
        digests.append(digest.digest())
    return hashlib.sha256(b"".join(sorted(digests))).digest()
