"""The check that workers run the client's version of bagboost."""

import socket
from collections.abc import Callable

from distributed import Client, Worker

import bagboost


def make_version_check() -> Callable[[], None]:
    """Return a function that raises `RuntimeError` in a process with another version of bagboost.

    It is a closure, which is pickled by value, so it runs whichever modules that version has.
    """
    client_version = bagboost.__version__

    def check_version(dask_worker: Worker | None = None) -> None:
        try:
            from bagboost import __version__ as worker_version
        except ImportError as error:
            problem = f"cannot import bagboost ({error})"
        else:
            if worker_version == client_version:
                return
            problem = f"runs bagboost {worker_version}"
        location = f"at {dask_worker.address}" if dask_worker else f"on {socket.gethostname()}"
        raise RuntimeError(
            f"The Dask worker {location} {problem}, but the client runs bagboost {client_version}. "
            "Install the same version on every machine and restart the workers."
        )

    return check_version


def check_worker_versions(client: Client) -> None:
    """Raise `RuntimeError` if a reachable worker has another version of bagboost, or none."""
    for error in client.run(make_version_check(), on_error="return").values():
        if error is not None and not isinstance(error, OSError):
            raise error
