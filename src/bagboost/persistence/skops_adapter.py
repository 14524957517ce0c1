"""Storage of other libraries' objects with skops, which builds only known or trusted types.

A bagboost object inside an external one, such as the last step of a pipeline, is replaced in the archive by a
placeholder string. It is stored through its table instead, so that it is checked on loading.
"""

import io
import pickle
import zipfile
from collections.abc import Callable, Collection, Sequence
from types import ModuleType

from bagboost.optional_dependencies import require_extra

_PLACEHOLDER_PREFIX = "<bagboost embedded object>"  # followed by the index among the embedded objects


def dump_external(value: object, is_builtin: Callable[[object], bool]) -> tuple[bytes, list[object]]:
    """Return the skops archive of `value`, and the objects in it for which `is_builtin` is true."""
    skops = _import_skops(f"Saving a {type(value).__name__}")
    try:
        with_placeholders, embedded = _replace_objects(
            value, is_builtin, lambda index, _: f"{_PLACEHOLDER_PREFIX}{index}"
        )
        return skops.dumps(with_placeholders), embedded
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(f"The {type(value).__name__} in this model cannot be saved: {error}") from error


def load_external(archive: bytes, embedded: Sequence[object], trusted: Collection[str]) -> object:
    """Invert `dump_external`."""
    value = _import_skops("Loading this model").loads(archive, trusted=[*_list_safe_types(), *trusted])
    if not embedded:
        return value

    def get_embedded_object(_: int, placeholder: object) -> object:
        return embedded[int(str(placeholder).removeprefix(_PLACEHOLDER_PREFIX))]

    restored, _ = _replace_objects(value, _is_placeholder, get_embedded_object)
    return restored


def check_uncompressed(archive: bytes) -> None:
    """Raise `ValueError` if `archive` would expand beyond its size. `dump_external` does not compress."""
    with zipfile.ZipFile(io.BytesIO(archive)) as zip_file:
        if sum(entry.file_size for entry in zip_file.infolist()) > len(archive):
            raise ValueError("the skops archive of an external object is compressed")


def find_untrusted_types(archive: bytes, trusted: Collection[str]) -> set[str]:
    """Return the full names of the types in `archive` that are neither known to be safe nor `trusted`."""
    type_names = _import_skops("Loading this model").get_untrusted_types(data=archive)
    return set(type_names) - {*_list_safe_types(), *trusted}


def _is_placeholder(value: object) -> bool:
    return type(value) is str and value.startswith(_PLACEHOLDER_PREFIX)


def _list_safe_types() -> list[str]:
    """Return scikit-learn's splitters, which hold only parameters but are not in skops' default list."""
    from sklearn import model_selection  # slow to import, and most models hold no external object

    names = [name for name in model_selection.__all__ if name.endswith(("Fold", "Split", "Out"))]
    splitters = [getattr(model_selection, name) for name in names]
    return [f"{splitter.__module__}.{splitter.__name__}" for splitter in splitters]


def _replace_objects(
    value: object, is_match: Callable[[object], bool], get_replacement: Callable[[int, object], object]
) -> tuple[object, list[object]]:
    """Return `value` with each match replaced by `get_replacement(index, match)`, and the matches.

    Pickle only traverses the object graph in memory; no pickle is written to a file or read from one.
    """
    matches: list[object] = []

    class MatchCollector(pickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            if not is_match(item):
                return None
            matches.append(item)
            return len(matches) - 1

    class MatchReplacer(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return get_replacement(index, matches[index])

    buffer = io.BytesIO()
    MatchCollector(buffer).dump(value)
    if not matches:
        return value, matches
    buffer.seek(0)
    return MatchReplacer(buffer).load(), matches


def _import_skops(purpose: str) -> ModuleType:
    with require_extra("skops", purpose):
        import skops.io
    return skops.io
