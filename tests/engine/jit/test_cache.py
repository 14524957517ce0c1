"""The kernel cache, tested on a copy of the package in subprocesses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bagboost

SUM_SCRIPT = (
    "from bagboost.engine.numeric.exact_accumulator import accumulate_exact, compute_exact_sum\n"
    "print(compute_exact_sum(accumulate_exact([1.5, 2.0])))"
)
IMPORTS = "from bagboost.engine.jit.decorators import helper, kernel\n"


@pytest.fixture
def package(tmp_path):
    """A directory with a copy of the package and no cached kernels."""
    source = Path(bagboost.__file__).parent
    shutil.copytree(source, tmp_path / "bagboost", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def start_script(package, script=SUM_SCRIPT, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = inherited | {"PYTHONPATH": str(package), **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes)


def wait_for_result(process):
    """Return the number that the process printed, and whether it compiled any kernel."""
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return float(stdout), "compiling" in stderr


def run_script(package, script=SUM_SCRIPT, **variables):
    return wait_for_result(start_script(package, script, **variables))


@pytest.mark.slow
def test_concurrent_processes_write_a_valid_cache(package):
    processes = [start_script(package) for _ in range(3)]
    results = [wait_for_result(process) for process in processes]
    assert [total for total, _ in results] == [3.5] * 3
    assert any(has_compiled for _, has_compiled in results)
    assert run_script(package) == (3.5, False)


@pytest.mark.slow
def test_edit_to_intrinsic_invalidates_cache(package):
    assert run_script(package) == (3.5, True)
    module = package / "bagboost/engine/jit/llvm_types.py"
    bitcast = "builder.bitcast(arguments[0], context.get_value_type(signature.return_type))"
    module.write_text(module.read_text().replace(bitcast, "context.get_constant(signature.return_type, 0)"))
    assert run_script(package) == (0.0, True)


@pytest.mark.slow
def test_edit_beside_external_kernel_invalidates_cache(package):
    directory = package / "extension"
    directory.mkdir()
    (directory / "entry.py").write_text(
        f"{IMPORTS}from extension.scaling import scale\n@kernel\ndef entry(x: float): return scale(x)"
    )
    script = "from extension.entry import entry; print(entry(1.0))"
    for factor in (2, 30):
        (directory / "scaling.py").write_text(f"{IMPORTS}@helper\ndef scale(x): return {factor} * x")
        assert run_script(package, script) == (factor, True)


@pytest.mark.slow
def test_corrupt_cache_is_replaced(package):
    run_script(package)
    cache_files = list(package.rglob("*.nbc"))
    assert cache_files
    for cache_file in cache_files:
        cache_file.write_bytes(cache_file.read_bytes()[:100])
    assert run_script(package) == (3.5, True)
    assert run_script(package) == (3.5, False)


@pytest.mark.slow
def test_kernels_compile_without_writable_cache_directory(package):
    # A file at each directory's path prevents writing, even for root.
    (package / "bagboost/engine/numeric/__pycache__").touch()
    (package / "home").touch()
    variables = {name: str(package / "home") for name in ("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA")}
    assert run_script(package, **variables) == (3.5, True)
    assert not list(package.rglob("*.nbc"))


@pytest.mark.slow
def test_edit_in_engine_subpackage_invalidates_cache(package):
    subpackage = package / "bagboost/engine/extension"
    subpackage.mkdir()
    (package / "bagboost/engine/entry.py").write_text(
        f"{IMPORTS}from bagboost.engine.extension.scaling import scale\n"
        "@kernel\ndef entry(x: float): return scale(x)"
    )
    script = "from bagboost.engine.entry import entry; print(entry(1.0))"
    for factor in (2, 30):
        (subpackage / "scaling.py").write_text(f"{IMPORTS}@helper\ndef scale(x): return {factor} * x")
        assert run_script(package, script) == (factor, True)


@pytest.mark.slow
def test_read_only_cache_is_read(package):
    assert run_script(package) == (3.5, True)
    # File permissions do not restrict root, so the write probe itself is made to fail.
    deny_writes = (
        "import tempfile\n"
        "def deny_write(*args, **kwargs): raise PermissionError\n"
        "tempfile.TemporaryFile = deny_write\n"
    )
    assert run_script(package, deny_writes + SUM_SCRIPT) == (3.5, False)


@pytest.mark.slow
def test_empty_numba_cache_dir_hides_package_cache(package):
    assert run_script(package) == (3.5, True)
    assert run_script(package, NUMBA_CACHE_DIR=str(package / "cache")) == (3.5, True)


@pytest.mark.slow
def test_kernels_compiled_with_boundscheck_setting_have_separate_key(package):
    assert run_script(package, NUMBA_BOUNDSCHECK="1") == (3.5, True)
    assert run_script(package) == (3.5, True)


@pytest.mark.slow
def test_boundscheck_setting_applies_to_user_code_only(package):
    (package / "user_code.py").write_text(
        "import numba, numpy as np, pytest\n"
        "from bagboost.engine.jit.decorators import F64, kernel\n"
        "def read_second(values: F64): return values[1]\n"
        "view = np.array([1.0, 2.0])[:1]\n"
        "print(kernel(read_second)(view))\n"
        "pytest.raises(IndexError, numba.njit(read_second), view)\n"
    )
    assert run_script(package, "import user_code", NUMBA_BOUNDSCHECK="1") == (2.0, True)
