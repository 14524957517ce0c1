"""Atomic replacement of output files."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


def check_output_path(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise an `OSError` if `path` is not writable or is one of `inputs`. Call it before a long job."""
    if path.is_dir():
        raise IsADirectoryError(f"The output {path} is a directory; pass a file name.")
    if path.is_file() and any(_is_in_source(source, path) for source in inputs):
        raise FileExistsError(f"The output {path} is also an input; choose another name.")
    if _is_device(path):
        return
    directory = path.resolve().parent
    if not directory.is_dir():
        raise FileNotFoundError(f"The directory {directory} for the output does not exist.")
    if not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"The output {path} cannot be written: permission denied.")


def _is_in_source(source: Path, path: Path) -> bool:
    """Whether `path` is the file `source`, or a Parquet file in the directory `source`."""
    if source.is_dir():
        return path.suffix == ".parquet" and path.resolve().is_relative_to(source.resolve())
    return source.exists() and path.samefile(source)


@contextmanager
def annotate_write_errors(destination: Path | str) -> Iterator[None]:
    """Name `destination` in an `OSError`, which otherwise names a temporary file or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"Cannot write {destination}: {error.strerror}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` after it is synced. A device is written directly."""
    check_output_path(path)
    with annotate_write_errors(path):
        if _is_device(path):
            with path.open("wb") as file:
                yield file
            return
        path = path.resolve()
        temporary_path = path.with_name(f".{uuid4().hex}.partial")
        try:
            with temporary_path.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, temporary_path)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()
