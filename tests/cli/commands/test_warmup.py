import re
import subprocess
import sys
from pathlib import Path

import pytest

import bagboost

PRINT_KERNEL_PATHS_SCRIPT = """
from bagboost.cli.app import run_command
from bagboost.engine.jit.decorators import Kernel

Kernel.compile = lambda self: print(self.function.__code__.co_filename)
raise SystemExit(run_command(["warmup"]))
"""


@pytest.mark.slow
def test_warmup_compiles_every_module_with_kernels():
    process = subprocess.run(
        [sys.executable, "-c", PRINT_KERNEL_PATHS_SCRIPT], capture_output=True, text=True, check=True
    )
    sources = Path(bagboost.__file__).parent.rglob("*.py")
    expected_paths = {
        str(path) for path in sources if re.search(r"^\s*@kernel\b", path.read_text("utf-8"), re.M)
    }
    assert set(process.stdout.splitlines()[:-1]) == expected_paths
