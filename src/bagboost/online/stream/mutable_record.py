"""The base of learning state that kernels update in place."""

from dataclasses import fields

import numpy as np


class MutableRecord:
    """Base of a dataclass that is copied, pickled and loaded through its constructor.

    Kernels do not check bounds, so `__post_init__` must validate every shape and index that they use.
    """

    def __reduce__(self) -> tuple:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]

    def _copy_checked_array(self, name: str, dtype: type, *shape: int) -> None:
        """Validate the array field `name`, and replace it with a writable copy that nothing else shares."""
        array = getattr(self, name)
        is_valid = isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
        self._check_consistency(is_valid, name)
        setattr(self, name, np.array(array, order="C"))

    def _check_consistency(self, is_valid: bool | np.bool_, subject: str) -> None:
        if not is_valid:
            raise ValueError(f"The {type(self).__name__} is inconsistent in its {subject}.")


def pad_array(array: np.ndarray, shape: tuple[int, ...], fill_value: float = 0) -> np.ndarray:
    """Pad the end of each axis up to `shape`. An array of that shape is returned without a copy."""
    if array.shape == shape:
        return array
    padded = np.full(shape, fill_value, array.dtype) if fill_value else np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
