"""The public functions that save and load fitted models."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.utils.validation import check_is_fitted

from bagboost import __version__
from bagboost.estimators.base.snapshots import isolate_model
from bagboost.exceptions import ModelFileError
from bagboost.persistence import format_1
from bagboost.persistence.codec import Decoder, Encoder
from bagboost.persistence.container import read_container, write_container
from bagboost.persistence.load_check import check_loaded_model
from bagboost.persistence.object_builder import ObjectBuilder
from bagboost.persistence.skops_adapter import find_untrusted_types
from bagboost.persistence.stored_objects import State, StoredExternal
from bagboost.typing import EstimatorLike, FilePath


class _DecodedFile(NamedTuple):
    """The content of a file in the current format, before any class is built."""

    model: object
    metadata: State
    objects: list[object]


def save(model: EstimatorLike, path: FilePath, *, metadata: Mapping[str, object] | None = None) -> None:
    """Write a fitted model to one file, without pickle.

    The file replaces `path` only when it is complete. A parameter that is code, such as a custom `loss`, is
    stored as the string "custom": the loaded model predicts, but needs that parameter set again to be
    refitted. A `RandomState` or `Generator` is stored as an integer seed drawn from a copy of it.

    Parameters
    ----------
    model : estimator
        The fitted model. Objects from other libraries, such as a pipeline or an XGBoost base estimator,
        require the `skops` extra.
    path : str or path-like
        The destination. The conventional suffix is ".bagboost".
    metadata : mapping, default=None
        Values to store with the model. The `bagboost` command stores the target's name here.

    Raises
    ------
    NotFittedError
        If `model` is not fitted.
    TypeError
        If `model` holds an object that cannot be stored.

    See Also
    --------
    load : Read a model file.

    Examples
    --------
    >>> import bagboost
    >>> model = bagboost.DecisionTreeRegressor().fit([[1], [2]], [4, 5])
    >>> bagboost.save(model, "model.bagboost")
    >>> bagboost.load("model.bagboost").predict([[2]]).tolist()
    [5.0]
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError(f"save takes the model first and the path second; got model={model!r}.")
    check_is_fitted(model)
    encoder = Encoder()
    document = {
        "written_by": __version__,
        "model": encoder.encode(isolate_model(model)),
        "metadata": encoder.encode(metadata or {}),
        "objects": encoder.entries,
    }
    write_container(Path(path).expanduser(), document, encoder.buffers)


def load(path: FilePath, *, trusted: Collection[str] = ()) -> Any:
    """Read a model that `save` wrote, in this or an earlier version.

    No code from the file is run, and every index in the file is checked.

    Parameters
    ----------
    path : str or path-like
        The model file.
    trusted : collection of str, default=()
        Full names of other libraries' types that may be built although they are not known to be safe, such
        as "xgboost.core.Booster". The error for such a file lists the names. These types are not checked, so
        name them only for a file whose source you trust.

    Returns
    -------
    model : estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, in a newer format, or holds an untrusted type. It is a
        `ValueError`.

    See Also
    --------
    save : Write a model file.

    Examples
    --------
    >>> import bagboost
    >>> model = bagboost.DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
    >>> bagboost.save(model, "model.bagboost")
    >>> bagboost.load("model.bagboost").predict([[2]]).tolist()
    ['high']
    """
    model, _ = load_with_metadata(path, trusted=trusted)
    return model


def load_with_metadata(path: FilePath, *, trusted: Collection[str] = ()) -> tuple[Any, State]:
    """Like `load`, but return the model and the `metadata` that was passed to `save`."""
    trusted = [trusted] if isinstance(trusted, str) else list(trusted)
    try:
        decoded = _decode_file(Path(path).expanduser())
        _check_trusted(decoded.objects, trusted, path)
        builder = ObjectBuilder(trusted)
        model = builder.build(decoded.model)
        metadata = builder.build(decoded.metadata)
        check_is_fitted(model)
        if not builder.has_external_estimator:  # which may reject the missing values of the check
            check_loaded_model(model)
        return model, metadata
    except (ModelFileError, OSError, ImportError):
        raise
    except Exception as error:
        # The checksum matched, so the content was written wrong, and any constructor may have raised.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"{path} is not a valid model: {reason}.") from error


def _decode_file(path: Path) -> _DecodedFile:
    """Read and decode a model file, and upgrade it to the current format."""
    version, document, payload = read_container(path)
    entries = document["objects"]
    if version == 1:
        entries = [format_1.upgrade_entry(entry) for entry in entries]
    decoder = Decoder(entries, payload)
    metadata = dict(decoder.decode(document["metadata"]))
    if version == 1:
        format_1.upgrade_objects(decoder.objects)
        metadata = format_1.upgrade_metadata(metadata)
    return _DecodedFile(decoder.decode(document["model"]), metadata, decoder.objects)


def _check_trusted(objects: Iterable[object], trusted: Collection[str], path: FilePath) -> None:
    archives = [stored.archive for stored in objects if isinstance(stored, StoredExternal)]
    type_names = sorted({name for archive in archives for name in find_untrusted_types(archive, trusted)})
    if type_names:
        flags = " ".join(f"--trust {name}" for name in type_names)
        raise ModelFileError(
            f"{path} holds types from other libraries that are not known to be safe. If you trust its "
            f"source, load it with trusted={type_names!r}, or on the command line with {flags}"
        )
