"""Pairwise masks, which hide each party's values and cancel in the sum (Bonawitz et al. 2017).

Each pair of parties agrees on a key by X25519 and HKDF. For each request they derive a new ChaCha20 key from
it. One party adds the keystream and the other subtracts it, modulo 2**64.
"""

import hashlib
import hmac
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bagboost.exceptions import FederationError
from bagboost.optional_dependencies import require_extra

_WORD = np.dtype("<u8")
_KEY_BYTES = 32
_KEY_CONTEXT = b"bagboost masks"
_NONCE = bytes(16)  # constant, because each key is used once
_N_CHECK_WORDS = 2  # trailing zeros, whose masked sum is zero only if every mask has canceled


class _PairwiseKey(NamedTuple):
    key: bytes
    apply_mask: np.ufunc  # `np.add` at one party of the pair, `np.subtract` at the other


class Masker:
    """One party's masks for one fit. Its key pair is new, so no mask is reused in another fit."""

    def __init__(self) -> None:
        with require_extra("federated", "A federated fit"):  # imported here, because fusion does not need it
            from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

        self._private_key = X25519PrivateKey.generate()
        self.public_key = self._private_key.public_key().public_bytes_raw()
        self._pairwise_keys: list[_PairwiseKey] = []
        self._transcript_hash = hashlib.sha256()

    def exchange_keys(self, public_keys: Sequence[bytes], secret: bytes | None) -> int:
        """Derive a key shared with each other party, and return this party's index in `public_keys`.

        With a `secret` that only the parties know, replacing a public key in transit reveals no mask.
        """
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        if len(set(public_keys)) != len(public_keys) or self.public_key not in public_keys:
            raise FederationError("public_keys must contain each party's key exactly once")
        party_index = public_keys.index(self.public_key)
        salt = hashlib.sha256(b"".join(public_keys)).digest()
        for peer_index, peer_key in enumerate(public_keys):
            if peer_index == party_index:
                continue
            try:
                shared_secret = self._private_key.exchange(X25519PublicKey.from_public_bytes(peer_key))
            except ValueError as error:
                raise FederationError(f"public key {peer_index} is not a valid X25519 key") from error
            key = HKDF(SHA256(), _KEY_BYTES, salt, _KEY_CONTEXT).derive(shared_secret + (secret or b""))
            self._pairwise_keys.append(_PairwiseKey(key, np.add if party_index < peer_index else np.subtract))
        return party_index

    def mask_values(self, values: np.ndarray, request: bytes) -> np.ndarray:
        """Return the int64 `values` that answer `request`, and the check words, as masked uint64 words.

        The masks depend on every request so far. So they are never reused, and they cancel only among parties
        that received identical requests.
        """
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

        self._transcript_hash.update(hashlib.sha256(request).digest())
        words = append_check_words(values)
        zeros = bytes(words.nbytes)
        keystream = np.empty_like(words)
        for pairwise_key, apply_mask in self._pairwise_keys:
            request_key = hmac.digest(pairwise_key, self._transcript_hash.digest(), "sha256")
            encryptor = Cipher(algorithms.ChaCha20(request_key, _NONCE), None).encryptor()
            encryptor.update_into(zeros, keystream.data.cast("B"))
            apply_mask(words, keystream, out=words)
        return words


def append_check_words(values: np.ndarray) -> np.ndarray:
    """Return the flattened int64 `values` as unmasked uint64 words, followed by the check words."""
    words = np.zeros(values.size + _N_CHECK_WORDS, _WORD)
    words[:-_N_CHECK_WORDS] = values.astype(np.int64, casting="safe", copy=False).ravel().view(np.uint64)
    return words


def sum_masked_words(words_by_party: Sequence[np.ndarray]) -> np.ndarray:
    """Return the flat int64 sum of all parties' values, or raise `FederationError` if a mask remains."""
    expected_shape = (words_by_party[0].size,)
    if any(words.dtype != np.uint64 or words.shape != expected_shape for words in words_by_party):
        raise FederationError("The parties' responses differ in size. Install one version of bagboost.")
    total = words_by_party[0].copy()
    for words in words_by_party[1:]:
        total += words
    if len(total) < _N_CHECK_WORDS or total[-_N_CHECK_WORDS:].any():
        raise FederationError(
            "The parties' masks do not cancel, so the sum would be wrong. Check that every party has the "
            "same secret and that requests reach them unchanged."
        )
    return total[:-_N_CHECK_WORDS].view(np.int64)
