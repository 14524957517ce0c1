from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    """Examples read `examples/` and write files by relative paths."""
    (tmp_path / "examples").symlink_to(Path(__file__).parents[2] / "examples")
    monkeypatch.chdir(tmp_path)
