"""A party of a federated fit: it stores rows, and maps request bytes to response bytes."""

import logging
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bagboost import __version__
from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table, count_rows, take_rows
from bagboost.data.sample_weights import read_weights
from bagboost.data.targets import encode_known_classes, encode_numeric_targets
from bagboost.estimators.base.param_validation import BOOLEAN, check_parameters, make_integer_range
from bagboost.exceptions import FederationError, RowError
from bagboost.federated.cohort_history import DATASET_ID_BYTES, CohortHistory
from bagboost.federated.protocol.checked_shard import require
from bagboost.federated.protocol.messages import compute_digest, decode_message, encode_message
from bagboost.federated.protocol.party_session import PartyRows, PartySession
from bagboost.federated.protocol.response_encoding import flatten_result
from bagboost.federated.protocol.secure_aggregation import Masker, append_check_words
from bagboost.federated.shared_schema import ColumnSpecification, build_shared_classes, build_shared_schema
from bagboost.federated.text_formats import Convention, find_conventions
from bagboost.typing import ArrayLike, FilePath, Label, TableLike, TargetLike

_LOGGER = logging.getLogger("bagboost.federated")
_MIN_SECRET_BYTES = 16
_CONSTRAINTS = {"min_parties": make_integer_range(1), "secure": BOOLEAN, "allow_other_parties": BOOLEAN}


class Party:
    """One owner of rows in a federated fit.

    Call it with each request of `federated.fit`, and send back the response. The rows never leave the party;
    it sends only masked sums. It serves one fit at a time, and logs its errors to the logger
    `bagboost.federated`.

    Parameters
    ----------
    X : dense table of shape (n_rows, n_columns)
        The party's rows. There may be none, or only one class. Invalid values raise here, not in the fit.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        Class labels or target values.
    sample_weight : array-like of shape (n_rows,), default=None
        Non-negative row weights. Rows of weight 0 are dropped.
    columns : dict, int or Schema
        The features, the same at every party. A dict maps each column name to "number", "boolean", "date",
        "time", "duration" or a list of categories; other columns are ignored, and other categories count as
        missing. An int is the number of columns of a numeric array. A schema is the `schema_` of a model
        fitted on public rows.
    classes : list, default=None
        All class labels, the same at every party. None means regression.
    min_parties : int, default=2
        The party rejects a fit in which fewer parties have rows, itself included. Set it to the expected
        number.
    secret : bytes, default=None
        At least 16 random bytes that all parties share and the coordinator lacks. They protect the masks from
        a coordinator that replaces public keys or invents parties.
    secure : bool, default=True
        Whether to mask the sums. All parties must agree.
    allow_other_parties : bool, default=False
        Whether these rows may take part in a second fit with other parties. The difference between two such
        fits reveals the sums of a party that is in only one of them.
    history_path : str or path, default=None
        The SQLite file that records the party's fits. It must be writable and persistent. None means
        `bagboost/federated.sqlite` in `$XDG_STATE_HOME`, or else in `~/.local/state`.

    References
    ----------
    Bonawitz et al. (2017). Practical secure aggregation for privacy-preserving machine learning.

    Examples
    --------
    >>> from bagboost import RandomForestClassifier, federated
    >>> settings = {"columns": {"age": "number"}, "classes": ["no", "yes"]}
    >>> north = federated.Party({"age": range(20, 40)}, ["no"] * 20, **settings)
    >>> south = federated.Party({"age": range(50, 70)}, ["yes"] * 20, **settings)
    >>> model = federated.fit(RandomForestClassifier(3, max_depth=2, random_state=0), [north, south])
    >>> model.predict({"age": [25, 65]}).tolist()
    ['no', 'yes']
    """

    _history: CohortHistory  # only if the party has rows

    def __init__(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None = None,
        *,
        columns: ColumnSpecification,
        classes: Iterable[Label] | None = None,
        min_parties: int = 2,
        secret: bytes | None = None,
        secure: bool = True,
        allow_other_parties: bool = False,
        history_path: FilePath | None = None,
    ) -> None:
        params = {"min_parties": min_parties, "secure": secure, "allow_other_parties": allow_other_parties}
        check_parameters("Party", params, _CONSTRAINTS)
        if secret is not None and not (isinstance(secret, bytes) and len(secret) >= _MIN_SECRET_BYTES):
            raise ValueError(
                f"secret must be {_MIN_SECRET_BYTES} or more random bytes, such as secrets.token_bytes(32)."
            )
        self._schema = build_shared_schema(columns)
        self._classes = build_shared_classes(classes)
        self._min_parties = min_parties
        self._secret = secret
        self._secure = secure
        self._lock = threading.Lock()
        self._reset_fit()

        # The rows are validated now, so that their errors are raised here, not at the coordinator.
        self._rows: PartyRows | None = None
        self._conventions: list[Convention] = []
        self._read_rows(X, y, sample_weight)
        if self._rows is not None:
            self._history = CohortHistory(history_path, self._rows.matrix, allow_other_parties)

    def __call__(self, request: bytes) -> bytes:
        """Handle one request of the coordinator.

        Parameters
        ----------
        request : bytes
            The next request of a fit. One that is repeated or out of order is rejected.

        Returns
        -------
        response : bytes
            The response for the coordinator. A rejection or an error is also returned as a response.
        """
        with self._lock:
            try:
                return self._handle_request(request, **decode_message(request))
            except FederationError as error:
                _LOGGER.warning("A request was rejected: %s", error.__cause__ or error)
                return encode_message(rejection=str(error))
            except Exception as error:
                _LOGGER.exception("A request failed.")
                # The message may quote a row, and the type `RowError` shows that it does.
                error_type = ValueError if isinstance(error, RowError) else type(error)
                return encode_message(
                    rejection=f"it failed with {error_type.__name__}, which its own log explains"
                )

    def _read_rows(self, X: TableLike, y: TargetLike, sample_weight: ArrayLike | None) -> None:
        """Set `_rows` and `_conventions`, unless no row has a positive weight."""
        if issparse(X):
            raise ValueError("X of a party cannot be sparse, as masked sums are dense; pass X.toarray().")
        check_row_alignment(X=X, y=y, sample_weight=sample_weight)
        X = as_table(X)
        n_rows = count_rows(X)
        if not n_rows and not len(y):  # type: ignore[arg-type]
            return
        targets = self._read_targets(y, n_rows)
        weights = None if sample_weight is None else read_weights(sample_weight, range(n_rows))
        if weights is not None and not weights.all():
            weighted_rows = np.flatnonzero(weights)
            if not len(weighted_rows):
                return
            X = take_rows(X, weighted_rows)
            targets = targets[weighted_rows]
            weights = weights[weighted_rows]
        self._rows = PartyRows(self._schema, self._schema.encode(X, "the federation"), targets, weights)
        self._conventions = find_conventions(X, self._schema)

    def _read_targets(self, y: TargetLike, n_rows: int) -> np.ndarray:
        if self._classes is not None:
            return self._classes[encode_known_classes(y, self._classes, n_rows, "y")]
        try:
            return encode_numeric_targets(y, n_rows)
        except ValueError as error:
            error.add_note("If y holds labels, list all of them in classes.")
            raise

    def _reset_fit(self) -> None:
        self._masker = Masker()  # a new key pair
        self._session: PartySession | None = None
        self._last_digest: bytes | None = None  # of the last successful request; None outside of a fit

    def _handle_request(self, request: bytes, /, kind: str, previous_digest: bytes, **fields: Any) -> bytes:
        """Run one step of the sequence "hello", "propose", "join", any number of "sum", and "end"."""
        request_digest = compute_digest(request)
        if kind == "hello":
            self._reset_fit()
            self._last_digest = request_digest
            return encode_message(request_digest=request_digest, **self._get_hello_fields())
        if self._last_digest is None or previous_digest != self._last_digest or self._rows is None:
            raise FederationError("it is a repeat, is out of order, or belongs to another fit")
        self._last_digest = None  # a request that fails ends the fit
        if kind == "end":
            self._reset_fit()
            return encode_message(request_digest=request_digest)
        response: dict[str, object] = {}
        if kind == "propose":
            self._check_cohort(fields["dataset_ids"], record=False)
        elif kind == "join" and self._session is None:
            self._session = self._join_fit(self._rows, **fields)
            response = self._mask_result(self._session.get_join_terms(), request)
        elif kind == "sum" and self._session is not None:
            response = self._mask_result(self._session.run_calls(**fields), request)
        else:
            raise FederationError("its kind is unknown, or not valid at this stage of the fit")
        self._last_digest = request_digest
        return encode_message(request_digest=request_digest, **response)

    def _get_hello_fields(self) -> dict[str, object]:
        return {
            "public_key": self._masker.public_key,
            "dataset_id": None if self._rows is None else self._history.dataset_id,
            "target_shape": None if self._rows is None else self._rows.y.shape[1:],
            "conventions": self._conventions,
            "version": __version__,
            "secure": self._secure,
            "schema": self._schema,
            "classes": self._classes,
        }

    def _check_cohort(self, dataset_ids: list[bytes], *, record: bool) -> None:
        require(
            all(len(dataset_id) == DATASET_ID_BYTES for dataset_id in dataset_ids),
            f"a dataset ID does not have {DATASET_ID_BYTES} bytes",
        )
        if len(dataset_ids) < self._min_parties:
            raise FederationError(
                f"only {len(dataset_ids)} parties have rows, and min_parties is {self._min_parties}"
            )
        self._history.check_cohort(dataset_ids, record=record)

    def _join_fit(
        self, rows: PartyRows, /, public_keys: list[bytes], dataset_ids: list[bytes]
    ) -> PartySession:
        party_index = self._masker.exchange_keys(public_keys, self._secret)
        # Masks cancel only if all parties received this same request, so each one verifies only its own ID.
        require(
            len(dataset_ids) == len(public_keys) and dataset_ids[party_index] == self._history.dataset_id,
            "the dataset IDs do not match the keys",
        )
        self._check_cohort(dataset_ids, record=True)
        return PartySession(rows, party_index, len(public_keys))

    def _mask_result(self, result: object, request: bytes) -> dict[str, object]:
        structure, values = flatten_result(result)
        words = self._masker.mask_values(values, request) if self._secure else append_check_words(values)
        return {"structure": structure, "words": words}
