"""Compiling every kernel ahead of the first fit."""

from importlib import import_module
from pathlib import Path

from bagboost.engine.jit.decorators import compile_all_kernels


def warm_up_kernels() -> None:
    """Fill the kernel cache, for example while building a container image."""
    package_directory = Path(__file__).parent
    # Importing every module instead would require every optional dependency.
    for source_path in sorted(package_directory.rglob("*.py")):
        if "\n@kernel\n" in source_path.read_text("utf-8"):
            import_module(".".join(source_path.relative_to(package_directory.parent).with_suffix("").parts))
    compile_all_kernels()
