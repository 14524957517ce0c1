"""The on-disk cache of compiled kernels: its key, and the directories that are read and written."""

import hashlib
import pickle
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType

import llvmlite
import numba
from llvmlite import binding
from numba.core import caching
from numba.core.base import BaseContext
from numba.core.compiler import CompileResult

_ENGINE_DIRECTORY = Path(__file__).parents[1]
_PACKAGE_DIRECTORY = _ENGINE_DIRECTORY.parent

# The entries of `numba.config` that change the generated code.
_CODE_GENERATION_SETTINGS = (
    "BOUNDSCHECK",
    "CPU_FEATURES",
    "CPU_NAME",
    "DEBUGINFO_DEFAULT",
    "DEBUG_JIT",
    "ENABLE_AVX",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)


class KernelCache(caching.NullCache):
    """A replacement for a dispatcher's cache that also reads read-only directories.

    Numba ignores a directory that it cannot write to, such as one filled while a container image was built.
    It also ignores edits to a function's callees. Here each file name holds a digest of the sources and has
    one signature, so an entry is never stale and concurrent writers write the same content.
    """

    def __init__(self, function: FunctionType) -> None:
        source_path = Path(function.__code__.co_filename)
        self._key = compute_fingerprint(_find_source_root(source_path))
        file_name = f"{source_path.stem}.{function.__name__}_{self._key}"
        self._readable_files: list[caching.IndexDataCacheFile] = []
        self._writable_file: caching.IndexDataCacheFile | None = None
        locator_classes = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        if numba.config.CACHE_DIR:
            locator_classes.insert(0, caching.UserProvidedCacheLocator)
        if not source_path.is_file():
            return
        for locator_class in locator_classes:
            locator = locator_class(function, str(source_path))
            cache_file = caching.IndexDataCacheFile(locator.get_cache_path(), file_name, self._key)
            self._readable_files.append(cache_file)
            with suppress(OSError):
                locator.ensure_cache_path()
                self._writable_file = cache_file
                break

    def load_overload(self, signature: tuple, target_context: BaseContext) -> CompileResult | None:
        """Return the cached kernel, or None if no directory has an intact copy."""
        target_context.refresh()
        for cache_file in self._readable_files:
            with suppress(OSError, pickle.UnpicklingError, EOFError):
                if (payload := cache_file.load(self._key)) is not None:
                    return CompileResult._rebuild(target_context, *payload)
        return None

    def save_overload(self, signature: tuple, result: CompileResult) -> None:
        """Store the kernel. If that fails, as on a full disk, the next process compiles it again."""
        if self._writable_file is None or result.library.has_dynamic_globals:
            return
        with suppress(OSError):
            self._writable_file.flush()  # the index may be corrupt
            self._writable_file.save(self._key, result._reduce())


def _find_source_root(source_path: Path) -> Path:
    """Return the subpackage of bagboost that contains `source_path`, or else the file's directory."""
    for directory in source_path.parents:
        if directory.parent == _PACKAGE_DIRECTORY:
            return directory
    return source_path.parent


@cache
def compute_fingerprint(source_root: Path) -> str:
    """Return a digest of the compiler, the CPU, and all sources under the engine and `source_root`.

    A kernel may use helpers and constants from those two directory trees only.
    """
    settings = [getattr(numba.config, name) for name in _CODE_GENERATION_SETTINGS]
    host = [binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()]
    versions = [numba.__version__, llvmlite.__version__, sysconfig.get_config_var("EXT_SUFFIX")]
    digest = hashlib.sha256(repr([settings, host, versions]).encode())
    for source_path in sorted({*_ENGINE_DIRECTORY.rglob("*.py"), *source_root.rglob("*.py")}):
        digest.update(source_path.read_bytes())
    return digest.hexdigest()[:16]
