"""Fitting on a cluster: on partitions that stay on the workers, or with base estimators as tasks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

import dask
from distributed import Client, LocalCluster, get_client

from bagboost.dask.collective import DaskCollective
from bagboost.dask.executor import DaskRunner
from bagboost.dask.partitions import (
    DaskCollection,
    create_partitions,
    extract_named_columns,
    resolve_column_names,
    to_collection,
)
from bagboost.dask.reservation import Reservation
from bagboost.dask.session import ClusterSession
from bagboost.dask.versions import check_worker_versions
from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table
from bagboost.data.partitioned import PartitionedData
from bagboost.engine.parallel.collective import get_item
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.parallel.fit_scope import enter_fit_scope
from bagboost.typing import ArrayLike, EstimatorLike, FilePath, TableLike, TargetLike

Estimator = TypeVar("Estimator", bound=EstimatorLike)


def fit(
    estimator: Estimator,
    X: DaskCollection | FilePath | TableLike,
    y: DaskCollection | str | TargetLike,
    sample_weight: DaskCollection | str | ArrayLike | None = None,
    *,
    groups: DaskCollection | str | ArrayLike | None = None,
    time: DaskCollection | str | ArrayLike | None = None,
    client: Client | str | None = None,
    **options: object,
) -> Estimator:
    """Fit an estimator on a Dask cluster.

    If `X` is a Dask collection or a path, its rows stay on the workers, which send histograms. Any other `X`
    is sent to the workers once, and the base estimators are fitted as tasks. Either way, the model equals
    that of the estimator's own `fit` to the bit, on the same type of CPU.

    Parameters
    ----------
    estimator : estimator
        With a Dask collection or a path: a `BagBoost*` or `GradientBoosting*` estimator, or a `RandomForest*`
        or `ExtraTrees*` estimator with `max_depth <= 16` or `max_leaf_nodes <= 4096`. With a table in memory:
        any estimator.
    X : Dask DataFrame, dense Dask array, path or table of shape (n_rows, n_columns)
        Training rows. A path names Parquet files that every worker can read.
    y : str, Dask collection or array-like of shape (n_rows,) or (n_rows, n_targets)
        Class labels or target values, matched to `X` by position; or the name of the column of `X` that holds
        them, which is then not a feature.
    sample_weight : str, Dask collection or array-like of shape (n_rows,), default=None
        Non-negative row weights, given like `y`.
    groups : str, Dask collection or array-like of shape (n_rows,), default=None
        Group labels, given like `y`.
    time : str, Dask collection or array-like of shape (n_rows,), default=None
        Timestamps or ranks, given like `y`. A named column remains a feature.
    client : distributed.Client or str, default=None
        A client or a scheduler's address. None means the current client or, without one, a `LocalCluster` on
        the loopback interface that lasts for this call.
    **options
        Further arguments of the estimator's `fit`, such as `X_val`, `y_val` or `checkpoint`.

    Returns
    -------
    estimator : estimator
        The same estimator, fitted.

    Examples
    --------
    >>> import dask.array as da
    >>> import numpy as np
    >>> import bagboost.dask
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = bagboost.RandomForestClassifier(n_estimators=2, max_depth=2, random_state=0)
    >>> bagboost.dask.fit(model, da.from_array(X, chunks=100), X[:, 0] > 0).n_features_in_
    2
    """
    X = to_collection(X)
    optional_arguments = {"sample_weight": sample_weight, "groups": groups, "time": time}
    metadata: dict[str, object] = {"y": y}
    metadata |= {name: value for name, value in optional_arguments.items() if value is not None}
    check_row_alignment(X=X, **metadata)
    with open_client(client) as client, Reservation(client) as reservation:
        check_worker_versions(client)
        if dask.is_dask_collection(X):
            _fit_on_partitions(estimator, X, metadata, options, client, reservation)
        else:
            _fit_with_tasks(estimator, as_table(X), metadata, options, client, reservation)
    return estimator


@contextmanager
def open_client(client: Client | str | None) -> Iterator[Client]:
    """Yield the client that `fit` documents for its `client` argument, and close whatever was started."""
    with ExitStack() as stack:
        if client is None:
            with suppress(ValueError):  # there is no current client
                client = get_client()
        if client is None:
            # The kernels release the GIL, so threads are sufficient, and a script needs no __main__ guard.
            cluster = LocalCluster(
                processes=False,
                protocol="tcp://",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
            client = stack.enter_context(cluster).scheduler_address
        if isinstance(client, Client):
            yield client
        else:
            yield stack.enter_context(Client(client, set_as_default=False))


def _fit_with_tasks(
    estimator: EstimatorLike,
    X: TableLike,
    metadata: dict[str, object],
    options: dict[str, object],
    client: Client,
    reservation: Reservation,
) -> None:
    if options.get("checkpoint") is not None:
        raise ValueError(
            "Base estimators that run as tasks cannot share a checkpoint; pass X as a Dask collection."
        )
    (metadata,) = dask.compute(metadata, scheduler=client)
    arguments = extract_named_columns({"X": X, **metadata}, resolve_column_names(X, metadata))
    X = arguments.pop("X")
    y = arguments.pop("y")
    with enter_fit_scope(remote_runner=DaskRunner(client, X, reservation)):
        estimator.fit(X, y, **arguments, **options)


def _fit_on_partitions(
    estimator: EstimatorLike,
    X: DaskCollection,
    metadata: dict[str, object],
    options: dict[str, object],
    client: Client,
    reservation: Reservation,
) -> None:
    if not (isinstance(estimator, BaseEnsemble) and estimator.supports_partitioned_data):
        raise ValueError(
            f"{type(estimator).__name__} needs all rows on one machine. If they fit in memory, pass one file "
            "or X.compute(), and its base estimators will run as tasks; otherwise use BagBoost, gradient "
            "boosting or a forest."
        )
    if metadata["y"] is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    (options,) = dask.compute(options, scheduler=client)  # validation rows are scored on the client
    column_names = resolve_column_names(X, metadata)
    separate_arguments = {name: value for name, value in metadata.items() if name not in column_names}
    futures, row_counts = create_partitions(client, {"X": X, **separate_arguments})
    reservation.update(client.nthreads())  # an adaptive cluster may have grown to compute X
    with ClusterSession(client, futures, row_counts, reservation) as session:
        collective = DaskCollective(session, dict(enumerate(row_counts)))
        arguments = collective.map(extract_named_columns, session.fit_arguments, column_names)
        handles = {name: collective.map(get_item, arguments, name) for name in ("X", *metadata)}
        partitioned_X = PartitionedData(collective, handles.pop("X"))
        partitioned_y = PartitionedData(collective, handles.pop("y"))
        estimator.fit(partitioned_X, partitioned_y, **handles, **options)
