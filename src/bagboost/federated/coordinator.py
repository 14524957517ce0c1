"""The coordinator: it runs an estimator's ordinary `fit` on rows that stay with the parties."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar, cast

import numpy as np
from sklearn.base import is_classifier

from bagboost import __version__
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema.schema import Schema
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.param_validation import NONE, check_parameters, make_real_range
from bagboost.exceptions import FederationError
from bagboost.federated.collective import FederatedCollective
from bagboost.federated.protocol.messages import TARGETS_ID, WEIGHTS_ID, ValueHandle
from bagboost.federated.protocol.party_session import WEIGHTED_PARTIES_INDEX
from bagboost.federated.protocol.transport import PartyConnections, Response, Transport
from bagboost.federated.text_formats import check_conventions

Estimator = TypeVar("Estimator", bound=BaseEnsemble)

# The fields of the "hello" response on which all parties must agree, and their names in errors.
_SHARED_SETTINGS = {
    "version": "version of bagboost",
    "secure": "value of secure",
    "schema": "columns",
    "classes": "classes",
}


class _Handshake(NamedTuple):
    public_keys: list[bytes]  # of the parties that have rows
    dataset_ids: list[bytes]  # in the same order
    schema: Schema
    classes: np.ndarray | None


def fit(
    estimator: Estimator,
    parties: Mapping[str, Transport] | Sequence[Transport],
    *,
    timeout: float | None = 600,
) -> Estimator:
    """Fit an estimator on the rows of all parties, from masked sums.

    The model equals a fit on the concatenated rows with the same columns and bins. The coordinator, which
    calls this function, needs no rows and sees only totals over all parties. This is not differential
    privacy: a total may describe a single row.

    Parameters
    ----------
    estimator : estimator
        A `BagBoost*` or `GradientBoosting*` estimator with a named loss, or a `RandomForest*` or
        `ExtraTrees*` estimator with `max_depth <= 16` or `max_leaf_nodes <= 4096`.
    parties : list or dict of Party or callable
        The parties, optionally by name. A callable delivers a request of bytes to one `Party` and returns its
        response; it must not retry. All are called concurrently, each from its own thread.
    timeout : float or None, default=600
        Seconds to wait for the responses to one request. None waits indefinitely.

    Returns
    -------
    estimator : estimator
        The same estimator, fitted.

    Raises
    ------
    FederationError
        If a party fails, times out or rejects a request, as it does by default in a second fit of its rows
        with other parties. The estimator is then unchanged.

    References
    ----------
    Bonawitz et al. (2017). Practical secure aggregation for privacy-preserving machine learning.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from bagboost import GradientBoostingClassifier
    >>> from bagboost.federated import Party, fit
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> parties = [Party(X[k::4], y[k::4], columns=30, classes=[0, 1]) for k in range(3)]
    >>> model = fit(GradientBoostingClassifier(n_estimators=5, learning_rate=0.5, random_state=0), parties)
    >>> model.score(X[3::4], y[3::4]) > 0.9
    True
    """
    check_parameters("fit", {"timeout": timeout}, {"timeout": make_real_range(0, open_below=True) | NONE})
    _check_estimator(estimator)
    connections = PartyConnections(_label_parties(parties), timeout)
    try:
        handshake = _perform_handshake(connections)
        _check_task(estimator, handshake.classes)
        join_totals = _join_parties(connections, handshake)
        collective = FederatedCollective(connections, join_totals)
        X = PartitionedData(collective, None, handshake.schema)  # a party always uses its own features
        y = PartitionedData(collective, ValueHandle(TARGETS_ID), handshake.classes)
        weights = ValueHandle(WEIGHTS_ID) if join_totals[WEIGHTED_PARTIES_INDEX] else None
        estimator.fit(X, y, weights)
        with suppress(FederationError):  # the model is complete; this only frees the parties' memory
            connections.broadcast_request("end")
    finally:
        connections.close()
    return estimator


def _check_estimator(estimator: object) -> None:
    if not (isinstance(estimator, BaseEnsemble) and estimator.supports_partitioned_data):
        raise ValueError(
            f"{estimator!r} cannot be fitted from sums. Use a BagBoost, GradientBoosting, RandomForest or "
            "ExtraTrees estimator, or let each party fit its own model and fuse them."
        )
    if callable(estimator.get_params(deep=False).get("loss")):
        raise ValueError("A callable loss is code, which is never sent to parties. Choose a loss by name.")


def _check_task(estimator: BaseEnsemble, classes: np.ndarray | None) -> None:
    name = type(estimator).__name__
    if is_classifier(estimator) and classes is None:
        raise ValueError(f"The parties have classes=None, but {name} needs the list of class labels.")
    if not is_classifier(estimator) and classes is not None:
        raise ValueError(
            f"The parties have classes={classes.tolist()}, but {name} predicts numbers; use a classifier."
        )


def _label_parties(parties: Mapping[str, Transport] | Sequence[Transport]) -> dict[str, Transport]:
    """Validate `parties`, and return them by the label that errors use."""
    if isinstance(parties, Mapping):
        transports = {f"Party {name!r}": transport for name, transport in parties.items()}
    elif callable(parties):  # one party instead of a list
        transports = {}
    else:
        transports = {f"Party {index}": transport for index, transport in enumerate(parties)}
    if not transports or not all(map(callable, transports.values())):
        raise ValueError(
            "parties must list Party objects, or functions from request bytes to response bytes."
        )
    if len(set(map(id, transports.values()))) < len(transports):
        raise ValueError("parties lists one party twice.")
    return transports


def _perform_handshake(connections: PartyConnections) -> _Handshake:
    """Check that the parties are compatible, and disconnect those without rows."""
    responses = connections.broadcast_request("hello")
    _check_shared_settings(responses)
    check_conventions({label: response["conventions"] for label, response in responses.items()})
    active = {}
    for label, response in responses.items():
        if response["target_shape"] is None:
            connections.disconnect_party(label)
        else:
            active[label] = response
    if not active:
        raise ValueError("No party has a row of positive weight.")
    shapes = {label: response["target_shape"] for label, response in active.items()}
    if len(set(shapes.values())) > 1:
        raise FederationError(f"The parties' targets differ in shape, for one row: {shapes}. All must agree.")
    settings = next(iter(active.values()))
    return _Handshake(
        public_keys=[response["public_key"] for response in active.values()],
        dataset_ids=[response["dataset_id"] for response in active.values()],
        schema=settings["schema"],
        classes=settings["classes"],
    )


def _check_shared_settings(responses: Mapping[str, Response]) -> None:
    first_label, first_response = next(iter(responses.items()))
    if first_response["version"] != __version__:
        raise FederationError(
            f"{first_label} runs bagboost {first_response['version']}, not {__version__}. "
            "Install the same version everywhere."
        )
    for label, response in responses.items():
        for field, subject in _SHARED_SETTINGS.items():
            if _to_comparable(response[field]) != _to_comparable(first_response[field]):
                raise FederationError(f"{label} and {first_label} differ in their {subject}. All must agree.")


def _to_comparable(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else value


def _join_parties(connections: PartyConnections, handshake: _Handshake) -> np.ndarray:
    """Start secure aggregation, and return the totals that `PartySession.get_join_terms` describes."""
    # Parties record a fit when they join it. Propose it first, so that none records a rejected fit.
    connections.broadcast_request("propose", dataset_ids=handshake.dataset_ids)
    totals = connections.request_sum(
        "join", public_keys=handshake.public_keys, dataset_ids=handshake.dataset_ids
    )
    return cast(np.ndarray, totals)
