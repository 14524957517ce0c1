"""Standard streams whose failure does not interrupt a command, so that it still writes its files."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO, cast


class _DeferredErrorStream:
    """Records the first failed write of text instead of raising. Writes to `buffer` still raise."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        if self.error is None:
            try:
                self._stream.write(text)
                self._stream.flush()
            except OSError as error:
                self.error = error
        return len(text)

    def flush(self) -> None:
        self.write("")

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


@contextmanager
def defer_stream_errors() -> Iterator[None]:
    """Raise a failure of standard output after the block, unless its reader closed it, as `head` does."""
    stdout = _DeferredErrorStream(sys.stdout)
    stderr = _DeferredErrorStream(sys.stderr)
    with redirect_stdout(cast(TextIO, stdout)), redirect_stderr(cast(TextIO, stderr)):
        yield
    if (error := stdout.error) and error.errno not in (errno.EPIPE, errno.EBADF):
        raise OSError(error.errno, f"Cannot write standard output: {error.strerror}") from error


@contextmanager
def prepare_standard_streams() -> Iterator[None]:
    """Ensure that both output streams exist, and discard their unwritable buffered data on exit."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            # The descriptor is closed. Writes to a read-only replacement fail with the same EBADF.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDONLY), "w"))
        getattr(sys, name).reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # the interpreter would flush again at exit, and print a traceback
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
