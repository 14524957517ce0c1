"""The coordinator's connections: each request goes to all parties concurrently, and all must respond."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NoReturn, TypeAlias

from bagboost.exceptions import FederationError
from bagboost.federated.protocol.messages import compute_digest, decode_message, encode_message
from bagboost.federated.protocol.response_encoding import restore_result
from bagboost.federated.protocol.secure_aggregation import sum_masked_words

Transport: TypeAlias = Callable[[bytes], bytes]  # delivers a request to one party, and returns its response
Response: TypeAlias = dict[str, Any]
_RequestQueue: TypeAlias = "SimpleQueue[tuple[bytes, Future[bytes]] | None]"  # None stops the thread

_NONCE_BYTES = 16


class PartyConnections:
    """One thread per party, by the party's label. Call `close` to stop them."""

    def __init__(self, transports: Mapping[str, Transport], timeout: float | None) -> None:
        self._timeout = timeout
        self._last_digest = secrets.token_bytes(_NONCE_BYTES)  # makes the requests of each fit unique
        self._has_requested_sum = False
        self._queues: dict[str, _RequestQueue] = {label: SimpleQueue() for label in transports}
        for label, transport in transports.items():
            # Unlike an executor's threads, a daemon cannot block the interpreter's exit if a party hangs.
            threading.Thread(
                target=_relay_requests, args=(transport, self._queues[label]), daemon=True
            ).start()

    def disconnect_party(self, label: str) -> None:
        self._queues.pop(label).put(None)

    def close(self) -> None:
        for label in list(self._queues):
            self.disconnect_party(label)

    def broadcast_request(self, kind: str, **fields: object) -> dict[str, Response]:
        """Return each party's response.

        A request includes the digest of the previous one, so that none can be repeated or skipped.
        """
        request = encode_message(kind=kind, previous_digest=self._last_digest, **fields)
        self._last_digest = compute_digest(request)
        futures: dict[str, Future[bytes]] = {label: Future() for label in self._queues}
        for label, future in futures.items():
            self._queues[label].put((request, future))
        deadline = None if self._timeout is None else time.monotonic() + self._timeout
        return {
            label: self._decode_response(label, self._wait_for_response(label, future, deadline))
            for label, future in futures.items()
        }

    def request_sum(self, kind: str, **fields: object) -> object:
        """Broadcast a request whose responses are masked, and return the sum of the parties' results."""
        self._has_requested_sum = True
        responses = list(self.broadcast_request(kind, **fields).values())
        structure = responses[0]["structure"]
        if any(response["structure"] != structure for response in responses):
            raise FederationError(
                "The parties' responses differ in structure. Install one version of bagboost."
            )
        return restore_result(structure, sum_masked_words([response["words"] for response in responses]))

    def _wait_for_response(self, label: str, future: Future[bytes], deadline: float | None) -> bytes:
        try:
            error = future.exception(None if deadline is None else max(0, deadline - time.monotonic()))
        except TimeoutError:
            error = TimeoutError(f"no response within timeout={self._timeout} seconds")
        if error is not None:
            self._raise_dropout(label, error)
        return future.result()

    def _raise_dropout(self, label: str, cause: BaseException) -> NoReturn:
        if self._has_requested_sum:
            remedy = (
                "Restore that party and run the fit again with the same parties and rows. Do not omit it: "
                "the difference between the two fits' sums would reveal its row and class counts."
            )
        else:
            remedy = "This fit has not requested any sum. Restore that party and run the fit again."
        raise FederationError(
            f"{label} dropped out ({type(cause).__name__}: {cause}). Without its response no sum can be "
            f"unmasked, so the fit has stopped. {remedy}"
        ) from cause

    def _decode_response(self, label: str, message: bytes) -> Response:
        try:
            response = decode_message(message)
        except FederationError as error:
            raise FederationError(f"The response of {label} cannot be decoded: {error}.") from None
        if "rejection" in response:
            raise FederationError(f"{label} rejected the request: {response['rejection']}.")
        if response.get("request_digest") != self._last_digest:
            raise FederationError(f"{label} responded to another request. Deliver each once, and in order.")
        return response


def _relay_requests(transport: Transport, queue: _RequestQueue) -> None:
    for request, future in iter(queue.get, None):
        try:
            future.set_result(transport(request))
        except BaseException as error:
            future.set_exception(error)
